"""Work that would take hours, and that gives no rows meanwhile, ends at a timeout. Otherwise these tests hang."""

import os
import signal
import subprocess
import threading

import pyarrow as pa
import pytest

import pxdb
from pxdb.jit import compiler

ENDLESS = {
    "marked chains": """select /*+ ordered */ count(*) from (select * from t where n < 500000) a
                        where exists (select 1 from t b where a.g = b.g and a.n <> b.n)""",
    "cross join": "select count(*) from t a, t b where mod(a.n + b.n, 7) = 9 - a.g * b.n",
    "recursion": "with r (n) as (select 1 from dual union all select n + 1 from r) select count(*) from r",
    "back references": "select count(*) from t where regexp_like(rpad('a', 18, 'a') || n, '^(a+)+\\1b')",
    "trigonometry": "select sum(sin(a.n + b.n / 7)) from t a, t b",
}


@pytest.fixture(scope="module")
def loaded():
    with pxdb.connect() as con:
        con.load("t", pa.table({"n": range(1_000_000), "g": [1] * 1_000_000}))
        yield con


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("name", ENDLESS)
def test_a_timeout_ends_it(loaded, name, degree):
    loaded.call_timeout = 0
    cursor = loaded.cursor().execute(f"alter session force parallel query parallel {degree}")
    loaded.call_timeout = 400
    with pytest.raises(pxdb.Error, match="ORA-03156"):
        cursor.execute(ENDLESS[name])


@pytest.fixture
def stuck_compiler(monkeypatch):
    """An event that is set when a compile has begun, and one that lets it go on."""
    begun, go_on, compiled = threading.Event(), threading.Event(), compiler._compiled

    def held(*args):
        begun.set()
        go_on.wait()
        return compiled(*args)

    monkeypatch.setattr(compiler, "_compiled", held)
    monkeypatch.setattr(compiler, "_BRIEF_TEXT", 0)
    yield begun, go_on
    go_on.set()


def cancel_in_compile(con, begun):
    threading.Thread(target=lambda: begun.wait() and con.cancel()).start()
    with pytest.raises(pxdb.Error, match="ORA-01013"):
        con.cursor().execute("select count(*) from dual")


def test_a_cancel_does_not_wait_for_the_compiler(con, stuck_compiler):
    begun, go_on = stuck_compiler
    cancel_in_compile(con, begun)
    go_on.set()
    assert con.cursor().execute("select count(*) from dual").fetchall() == [(1,)]


def test_a_long_compile_holds_up_no_other_and_ends_with_its_statement(con, monkeypatch):
    children, communicate = [], subprocess.Popen.communicate

    def interrupted(child, timeout):
        assert not compiler._lock.locked()
        children.append(child)
        con.cancel()
        return communicate(child, timeout=0)

    query = "select count(*) + 41 from dual"
    monkeypatch.setattr(compiler, "_LONG_TEXT", 0)
    monkeypatch.setattr(compiler.disk_cache, "read", lambda key: None)
    with monkeypatch.context() as patch, pytest.raises(pxdb.Error, match="ORA-01013"):
        patch.setattr(subprocess.Popen, "communicate", interrupted)
        con.cursor().execute(query)
    assert [child.returncode for child in children] == [-signal.SIGKILL]
    assert con.cursor().execute(query).fetchall() == [(42,)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_compile_can_compile(con, stuck_compiler):
    begun, go_on = stuck_compiler
    cancel_in_compile(con, begun)
    threading.Timer(0.05, go_on.set).start()
    if (child := os.fork()) == 0:
        try:
            with pxdb.connect() as own:
                [(status,)] = own.cursor().execute("select count(*) + 41 from dual")
            os._exit(status)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42
