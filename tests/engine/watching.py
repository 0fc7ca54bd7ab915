"""Helpers for tests that run statements in one session and watch them from another."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from support import one, rows, wait_for

ROWS = 200_000
GROUPED = "select /*+ parallel({}) */ dim, count(*) from t group by dim"


def endless(hints="parallel(2)"):
    return f"select /*+ {hints} */ count(*) from t a, t b where mod(a.id * 7 + b.id * 13, 1000003) = 5"


def last_query(con, name):
    return one(con, "select last_query from v$pq_sesstat where statistic = :1", name)


@contextmanager
def started(con, sql):
    """The future of a statement that runs in another thread. It is cancelled at the end if it is still running."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(rows, con, sql)
        try:
            yield future
        finally:
            wait_for(lambda: con.cancel() or future.done())


@contextmanager
def running(con, hints="parallel(2)"):
    """An endless query, from the moment that it is reading its second table."""
    with started(con, endless(hints)) as future:
        wait_for(lambda: future.done() or _is_joining(con.session.monitor))
        assert not future.done(), future.exception()
        yield future


def _is_joining(monitor):
    runs = list(monitor.pipelines) if monitor else []
    return any(not run.ended and "Join" in {type(node).__name__ for node in run.nodes} for run in runs)
