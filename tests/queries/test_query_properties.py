"""Random correlated subqueries, windows, grouping sets and recursions give DuckDB's answers.

For a longer run, give a range of seeds: PXDB_SEEDS=1000:2000 pytest tests/queries/test_query_properties.py
"""

import os
import random
from itertools import count

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import pxdb

SEEDS = range(*map(int, os.environ.get("PXDB_SEEDS", "0:12").split(":")))
TABLE_ROWS = {"t": 30, "u": 9, "nothing": 0}


def make_table(rows):
    draw = random.Random(rows)
    columns = {
        name: [draw.choice([None, *range(top)]) for _ in range(rows)] for name, top in {"a": 3, "b": 5, "c": 9}.items()
    }
    return pa.table({name: pa.array(values, pa.int64()) for name, values in {"id": range(rows), **columns}.items()})


@pytest.fixture(scope="module")
def both():
    with pxdb.connect() as con, duckdb.connect(config={"threads": 1}) as duck:
        duck.execute("set default_null_order = 'nulls_last_on_asc_first_on_desc'")
        for name, rows in TABLE_ROWS.items():
            con.load(name, make_table(rows))
            duck.from_arrow(make_table(rows)).create(name)
        yield con, duck


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.aliases = (f"q{number}" for number in count())

    def pick(self, *choices):
        return self.random.choice(choices)

    def table(self):
        return self.pick("t", "t", "t", "u", "u", "u", "u", "nothing")

    def column(self, aliases):
        return f"{self.pick(*aliases)}.{self.pick(*'abc')}"

    def value(self, own, outer, depth):
        if depth and self.random.random() < 0.3:
            alias, rows = self.rows([*outer, *own], depth - 1)
            value = self.pick("count(*)", f"sum({alias}.b)", f"coalesce(max({alias}.c), 7) + count({alias}.a)")
            return f"(select {value} from {rows})"
        column = self.column(own)
        return self.pick(column, column, f"coalesce({column}, 1)", f"{column} + {self.column([*outer, *own])}")

    def condition(self, own, outer, depth):
        operator = self.pick("=", "=", "=", "<", ">=", "<>")
        if not depth or self.random.random() < 0.5:
            return f"{self.value(own, [], depth)} {operator} {self.column(outer or own)}"
        alias, rows = self.rows(self.pick([*outer, *own], [*outer, *own], []), depth - 1)
        left, query = self.column(own), f"(select {self.column([alias])} from {rows})"
        test = self.pick(
            f"exists {query}", f"{left} in {query}", f"{left} {operator} {self.pick('any', 'all')} {query}"
        )
        return self.pick(test, f"not ({test})", f"(not ({test}) or {self.column(own)} = 1)")

    def rows(self, outer, depth):
        """An alias, and a FROM and WHERE clause that give it the columns id, a, b and c."""
        alias = next(self.aliases)
        source = f"({self.view(outer, depth - 1)})" if depth and self.random.random() < 0.5 else self.table()
        conditions = [self.condition([alias], outer, depth) for _ in range(self.pick(1, 1, 2))]
        return alias, f"{source} {alias} where {' and '.join(conditions)}"

    def view(self, outer, depth):
        alias, rows = self.rows(outer, depth)
        plain = f"select id, {self.value([alias], outer, depth)} a, b, c from {rows}"
        match self.random.randrange(6):
            case 0:
                return f"select min(id) id, a, count(*) b, max(c) c from {rows} group by a"
            case 1:
                return f"{plain} {self.pick('union', 'union all', 'intersect', 'except')} ({self.view(outer, 0)})"
            case 2:
                fetch = f"offset {self.pick(0, 1)} rows fetch next 2 rows only"
                return f"select * from ({plain} order by 1, 2, 3, 4 {fetch}) x"
            case 3:
                return f"select id, a, rank() over (partition by a order by b) b, c from {rows}"
            case 4:
                kind = self.pick("inner", "left", "right")
                right = self.view(outer, 0)
                return f"select x.id, y.a, x.b, y.c from ({plain}) x {kind} join ({right}) y on x.a = y.b"
        return plain

    def subqueries(self):
        if self.random.random() < 0.3:
            return f"select o.id, v.a, v.b from u o, lateral ({self.view(['o'], 1)}) v"
        return f"select id, {self.value(['o'], [], 2)} from t o where {self.condition(['o'], [], 2)}"

    def window(self):
        partition = self.pick("", "partition by a", "partition by a, b")
        key = f"{self.pick(*'bc')} {self.pick('asc', 'desc')} {self.pick('', 'nulls first', 'nulls last')}"
        edges = [
            "unbounded preceding",
            "3 preceding",
            "1 preceding",
            "current row",
            "2 following",
            "unbounded following",
        ]
        start = self.random.randrange(len(edges) - 1)
        frame = f"between {edges[start]} and {self.pick(*edges[max(start, 1) :])}"
        nulls = self.pick("", "ignore nulls")
        aggregate = self.pick("count(*)", "count(b)", "sum(c)", "min(c)", "max(b)", "avg(c)", "var_pop(c)")
        placed = self.pick(f"first_value(b {nulls})", f"last_value(c {nulls})", "nth_value(c, 2)", aggregate)
        shifted = self.pick("row_number()", "ntile(4)", "lag(b, 2, -1)", "lead(c)", f"lag(c {nulls})")
        ranked = self.pick("rank()", "dense_rank()", "percent_rank()", "cume_dist()", aggregate)
        return self.pick(
            f"{self.pick(aggregate, 'count(distinct c)', 'median(c)', 'sum(distinct b)')} over ({partition})",
            f"{ranked} over ({partition} order by {key})",
            f"{shifted} over ({partition} order by {key}, id)",
            f"{placed} over ({partition} order by {key}, id rows {frame})",
            f"{aggregate} over ({partition} order by {key} range {frame})",
        )

    def windows(self):
        return f"select id, {self.window()}, {self.window()} from {self.table()}"

    def grouping_sets(self):
        sets = self.pick("rollup (a, b)", "cube (b, a)", "a, rollup (b)", "grouping sets ((a, b), a, b, b, ())")
        totals = ["count(*)", "sum(a)", "avg(c)", "min(b)", "count(distinct c)", "median(c)", "stddev_samp(c)"]
        return f"select a, b, grouping_id(a, b), {', '.join(self.random.sample(totals, 2))} from t group by {sets}"


def comparable(rows):
    return sorted(([None if value is None else round(float(value), 9) for value in row] for row in rows), key=str)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["subqueries", "windows", "grouping_sets"])
def test_the_answer_is_duckdbs(both, kind, seed):
    con, duck = both
    query = getattr(Writer(seed), kind)()
    try:
        expected = duck.execute(query).fetchall()
    except duckdb.NotImplementedException:
        pytest.skip("DuckDB cannot unnest this query")
    hint = "parallel(3)" if seed % 2 else "no_parallel"
    found = con.cursor().execute(query.replace("select", f"select /*+ {hint} */", 1)).fetchall()
    assert comparable(found) == comparable(expected), query


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_connect_by_walks_a_graph_depth_first(con, seed):
    draw = random.Random(seed)
    edges = sorted({(draw.randrange(9), draw.randrange(9)) for _ in range(16)})
    con.load("edges", pa.table({"tail": [tail for tail, _ in edges], "head": [head for _, head in edges]}))

    def walk(edge, heads):
        heads = [*heads, edge[1]]
        children = [other for other in edges if other[0] == edge[1]]
        fresh = [child for child in children if child[1] not in heads]
        yield *edge, len(heads), int(not fresh), int(fresh != children)
        for child in fresh:
            yield from walk(child, heads)

    found = con.cursor().execute(
        "select tail, head, level, connect_by_isleaf, connect_by_iscycle from edges"
        " start with tail < 3 connect by nocycle prior head = tail order siblings by tail, head"
    )
    assert found.fetchall() == [row for edge in edges if edge[0] < 3 for row in walk(edge, [])]


LARGE_QUERIES = [
    *(
        f"select {key} median({value}), count(*), max(id), percentile_cont(0.9) within group (order by {value} desc),"
        f" percentile_disc(0) within group (order by {value}) from large {'group by g' if key else ''}"
        for key in ("", "g,")
        for value in ("few", "many", "skewed")  # counted, and through a histogram
    ),
    "select sum(m) from (select median(many) m from large group by few, g)",
    "select id, rank() over (order by few), dense_rank() over (order by few), sum(id) over (order by few) from large",
    "select id, lag(many, 7000) over (order by few, id), max(id) over (order by many, id rows 9 preceding) from large",
    "select id, count(many) over (), sum(few) over (order by many range 500 preceding) from large",
]


@pytest.fixture(scope="module")
def large(both):
    draw, rows = np.random.default_rng(1), 30_000
    columns = {"g": draw.integers(2, size=rows), "few": draw.integers(40, size=rows)}
    columns |= {"many": draw.integers(-(10**6), 10**6, rows), "skewed": draw.integers(-9, 9999, rows) ** 3 / 8}
    nullable = {name: pa.array(values, mask=draw.random(rows) < 0.1) for name, values in columns.items()}
    table = pa.table({"id": np.arange(rows), **nullable})
    both[0].load("large", table)
    both[1].from_arrow(table).create("large")
    return both


@pytest.mark.parametrize("hint", ["no_parallel", "parallel(3)"])
@pytest.mark.parametrize("query", LARGE_QUERIES)
def test_percentiles_and_windows_of_many_rows(large, query, hint):
    con, duck = large
    found = con.cursor().execute(query.replace("select", f"select /*+ {hint} */", 1)).fetchall()
    ours, theirs = (np.array(rows, float) for rows in (found, duck.execute(query).fetchall()))
    np.testing.assert_allclose(ours[np.argsort(ours[:, 0])], theirs[np.argsort(theirs[:, 0])], rtol=1e-12)
