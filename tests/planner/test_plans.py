"""Plans as DBMS_XPLAN shows them.

Each file in `plans/` is a list of queries, each followed by its plan. To accept changed plans, run the tests with
PXDB_UPDATE_PLANS=1 and review the difference.
"""

import os
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import pxdb

SALES = 400_000
GOLDEN_FORMAT = "basic +parallel +predicate +note +hint_report"


def load_tables(con):
    sale, customer = np.arange(SALES), np.arange(20_000)
    sales = {"id": sale, "basket": sale // 4, "customer": sale * 7919 % 20_000, "amount": sale * 31 % 1000}
    con.load("sales", pa.table(sales))
    con.load("customers", pa.table({"id": customer, "region": customer % 20, "name": [f"c{n}" for n in customer]}))
    con.load("regions", pa.table({"id": range(20), "name": [f"r{n}" for n in range(20)]}))
    con.cursor().execute("alter system set cpu_count = 4")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("plans") / "db"
    with pxdb.connect(path) as con:
        load_tables(con)
        yield path


@pytest.fixture
def cursor(directory):
    with pxdb.connect(directory) as con:
        yield con.cursor().execute("alter session set parallel_degree_policy = manual")


def shown(cursor, function, format):
    rows = cursor.execute(f"select * from table(dbms_xplan.{function}(format => :f))", {"f": format})
    return "\n".join(line or "" for (line,) in rows.fetchall())


def explained(cursor, sql, format=GOLDEN_FORMAT):
    cursor.execute(f"explain plan for {sql}")
    return shown(cursor, "display", format)


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("plans").glob("*.txt")), ids=lambda path: path.stem)
def test_plans_are_as_recorded(cursor, path):
    recorded, records = path.read_text(), []
    for comment, sql in re.findall(r"^(# [^\n]*)\n(.*?);$", recorded, re.MULTILINE | re.DOTALL):
        plan = [line for line in explained(cursor, sql).splitlines()[1:] if line.strip("-")]
        records.append("\n".join((comment, f"{sql};", *plan, "")))
    if os.environ.get("PXDB_UPDATE_PLANS"):
        path.write_text(recorded := "\n".join(records))
    assert "\n".join(records) == recorded


AUTO = "alter session set parallel_degree_policy = auto"
ASSISTED = "alter session set parallel_degree_policy = assisted"
LIMITED = "alter session set parallel_degree_policy = limited"
FORCED = "alter session force parallel query parallel 6"
DISABLED = "alter session disable parallel query"
EAGER = "alter session set parallel_min_time_threshold = 0"


@pytest.mark.parametrize(
    ("setup", "clause", "hint", "note"),
    [
        ([], "", "", None),
        ([], "parallel 3", "", "is 3 because of table property"),
        ([], "parallel", "", "is 4 because of table property"),
        ([], "parallel (degree 3 instances 2)", "", "is 6 because of table property"),
        ([], "parallel 3", "parallel(t 5)", "is 5 because of hint"),
        ([], "parallel 3", "parallel(t 5) parallel(2)", "is 2 because of hint"),
        ([], "parallel 3", "parallel", "is 3 because of table property"),
        ([], "parallel 3", "no_parallel", "is 1 because of hint"),
        ([], "", "parallel(t)", "is 4 because of hint"),
        ([], "", "parallel", "Computed Degree of Parallelism is 2"),
        ([], "", "parallel(auto)", "is 1 because of parallel threshold"),
        ([FORCED], "parallel 3", "", "is 6 because of session"),
        ([FORCED], "", "no_parallel(t)", "is 1 because of hint"),
        ([DISABLED], "parallel 3", "", None),
        ([DISABLED], "", "parallel(t 2)", "is 2 because of hint"),
        ([AUTO], "parallel 3", "", "is 1 because of parallel threshold"),
        ([AUTO], "parallel 3", "parallel(manual)", "is 3 because of table property"),
        ([AUTO, EAGER], "", "", "is 4 because of degree limit"),
        ([AUTO, EAGER, "alter session set parallel_degree_limit = 3"], "", "", "is 3 because of degree limit"),
        ([LIMITED, EAGER], "parallel 3", "", "is 3 because of table property"),
        ([LIMITED], "parallel", "", "is 1 because of parallel threshold"),
        ([ASSISTED], "", "", None),
        ([ASSISTED, EAGER], "", "", "is 4 because of degree limit"),
        ([ASSISTED, EAGER], "noparallel", "", None),
    ],
)
def test_the_note_says_why_this_dop(con, setup, clause, hint, note):
    cursor = con.cursor()
    con.load("t", pa.table({"n": np.arange(50_000)}))
    clauses = [f"alter table t {clause}"] if clause else []
    for statement in (
        "alter system set cpu_count = 4",
        "alter session set parallel_degree_policy = manual",
        *clauses,
        *setup,
    ):
        cursor.execute(statement)
    plan = explained(cursor, f"select /*+ {hint} */ sum(n) from t")
    assert note in plan if note else "Note" not in plan
    assert ("PX COORDINATOR" in plan) == (note is not None and "is 1" not in note)


def test_allstats_counts_the_rows_of_all_servers(cursor):
    cursor.execute("select /*+ parallel(3) */ count(*) from sales where amount < 100").fetchall()
    table = [
        line.split("|")[1:-1] for line in shown(cursor, "display_cursor", "allstats last").splitlines() if "|" in line
    ]
    lines = [{heading.strip(): cell.strip() for heading, cell in zip(table[0], row, strict=True)} for row in table[1:]]
    assert [(line["Starts"], line["A-Rows"]) for line in lines] == [
        *[("1", "1")] * 2,
        ("1", "3"),
        *[("3", "3")] * 2,
        *[("3", "40000")] * 2,
    ]


def test_formats_add_and_remove_parts(cursor):
    sql = "select /*+ parallel(2) */ amount from sales s where id < 5"
    assert "PQ Distrib" in explained(cursor, sql, "typical") and "PQ Distrib" not in explained(cursor, sql, "serial")
    assert "S@SEL$1" in explained(cursor, sql, "all") and "Projection" not in explained(cursor, sql, "all, -projection")
    with pytest.raises(pxdb.DatabaseError, match="EVERYTHING is unknown"):
        explained(cursor, sql, "everything")


def test_two_scans_for_the_same_few_keys_are_one(con):
    line = np.arange(2_000_000)
    part, quantity = line * 7919 % 100_000, line % 47
    con.load("lines", pa.table({"part": part, "quantity": quantity}))
    con.load("parts", pa.table({"id": np.arange(100_000), "kind": np.arange(100_000) % 5000}))
    sql = """select sum(quantity) from lines, parts
        where part = id and kind = 3 and quantity > (select avg(quantity) from lines where part = id)"""
    means = np.bincount(part, quantity) / np.bincount(part)
    expected = quantity[(part % 5000 == 3) & (quantity > means[part])].sum()
    assert con.cursor().execute(sql).fetchall() == [(expected,)]
    assert explained(con.cursor(), sql, "basic").count("LINES") == 1


def test_a_cached_not_in_sees_the_first_null(con):
    con.load("t", pa.table({"n": [1, 2]}))
    con.load("u", pa.table({"n": [2, 3]}))
    sql = "select n from t where n not in (select n from u)"
    assert con.cursor().execute(sql).fetchall() == [(1,)]
    con.cursor().execute("insert into u values (null)")
    assert con.cursor().execute(sql).fetchall() == []


def test_a_cached_plan_is_dropped_when_its_key_is_no_longer_sorted_or_unique(con):
    ids = np.arange(6000)
    con.load("t", pa.table({"id": ids, "run": ids // 2}))
    queries = [f"select max(n) from (select {key}, count(*) n from t group by {key})" for key in ("id", "run")]
    assert [con.cursor().execute(sql).fetchall() for sql in queries] == [[(1,)], [(2,)]]
    con.load("t", pa.table({"id": [7], "run": [7]}))
    assert [con.cursor().execute(sql).fetchall() for sql in queries] == [[(2,)], [(3,)]]
