"""A stored definition means the same to every user, and a password is not kept."""

import pytest
from support import rows, run

import pxdb


@pytest.fixture
def ann(con):
    run(con, "create user ann identified by pw", "grant resource, create view, create synonym to ann")
    with pxdb.Connection(con.session.instance.connect("ANN")) as connection:
        yield connection


def test_a_default_draws_from_the_sequence_that_it_was_made_with(con, ann):
    run(con, "create sequence s start with 5000", "create sequence hidden start with 70")
    run(con, "grant select on hidden to ann", "create public synonym shared_s for hidden")
    run(ann, "create sequence s", "create table t (k number, n number default s.nextval + shared_s.nextval)")
    run(con, "create sequence shared_s", "insert into ann.t (k) values (1)", "insert into ann.t values (2, default)")
    run(con, "insert into ann.t (k) select 3 from dual", "update ann.t set n = default where k = 1")
    assert rows(con, "select n from ann.t order by k") == [(77,), (73,), (75,)]


def test_dml_through_a_view_finds_its_subqueries_tables_in_the_views_schema(con, ann):
    run(con, "create table ok as select 1 n from dual", "create table fine as select 1 n from dual")
    run(
        ann,
        "create table t as select level n, 0 mark from dual connect by level <= 3",
        "create table ok as select level + 1 n from dual connect by level <= 2",
        "create synonym fine for ok",
        "create view v as select * from t where n in (select ok.n from ok) and exists"
        " (with ok as (select fine.n from fine, dual) select 1 from ok where ok.n = t.n) with check option",
    )
    run(con, "update ann.v set mark = 9", "delete from ann.v where n != 3", "insert into ann.v values (2, 5)")
    assert rows(con, "select * from ann.t order by n") == [(1, 0), (2, 5), (3, 9)]
    with pytest.raises(pxdb.DatabaseError, match="ORA-01402"):
        run(con, "insert into ann.v values (1, 5)")


def test_a_view_has_only_its_owners_rights_even_for_pxdb(con, ann):
    run(con, "create table t (n number)")
    run(ann, "create force view v as select * from pxdb.t")
    for text in "select * from ann.v", "delete from ann.v":
        with pytest.raises(pxdb.DatabaseError, match="ORA-04063"):
            run(con, text)
    run(con, "grant select on t to ann")  # no grant option is needed for a reader who may read the table anyway
    assert rows(con, "select * from ann.v") == []


def test_a_user_sees_only_their_own_transactions(con, ann):
    run(con, "create table t (n number)", "insert into t values (1)")
    assert [rows(each, "select count(*) from v$transaction") for each in (con, ann)] == [[(1,)], [(0,)]]


def test_a_block_that_holds_a_password_is_shown_without_its_text(con):
    block = """begin
        execute immediate 'create user eve identified by Hunter' || :n;
    end;"""
    con.cursor().execute(block, [22])
    assert "Hunter" not in con.session.previous.child.parent.text
    with pytest.raises(pxdb.DatabaseError, match="ORA-03001"):
        run(con, "explain plan for alter user eve identified by Hunter23")
    assert "Hunter" not in str(rows(con, "select sql_fulltext from v$sql"))
    assert rows(con, "select count(*) from all_users where username = 'EVE'") == [(1,)]


def test_an_identity_needs_no_grant_of_its_own(con, ann):
    run(con, "create table t (id number generated always as identity, n number)", "grant select, insert on t to ann")
    run(ann, "insert into pxdb.t (n) values (1)", "insert into pxdb.t values (default, 2)")
    run(ann, "merge into pxdb.t using dual on (n = 3) when not matched then insert values (default, 3)")
    assert rows(ann, "select id from pxdb.t order by n") == [(1,), (2,), (3,)]
