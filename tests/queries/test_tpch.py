"""The 22 TPC-H queries give DuckDB's answers at every DOP."""

import pytest

from bench import tpch
from bench.engines import DuckDB, Pxdb, difference

SCALE = 0.01
QUERIES = tpch.queries(SCALE)


@pytest.fixture(scope="module", params=[False, True], ids=["generated", "shuffled"])
def engines(request, tmp_path_factory):
    dataset = tpch.Dataset(tmp_path_factory.mktemp("tpch"), SCALE, shuffled=request.param)
    with Pxdb(Pxdb.loaded(dataset, 2), 2) as ours, DuckDB(DuckDB.loaded(dataset, 2), 2) as theirs:
        ours.execute("alter system set parallel_max_servers = 64")
        yield ours, theirs, (3,) if dataset.shuffled else (1, 2, 3, 8)


@pytest.mark.parametrize("number", tpch.NUMBERS)
def test_the_answer_equals_duckdbs(engines, number):
    ours, theirs, degrees = engines
    expected = theirs.query(QUERIES[number])
    for degree in degrees:
        ours.set_degree(degree)
        assert difference(ours.query(QUERIES[number]), expected) is None, f"at DOP {degree}"
