"""Seeded random INSERT, UPDATE, DELETE and MERGE statements, in the notation of `dialects`."""

from fuzz.queries import Generator
from fuzz.tables import COLUMNS, TABLE_ROWS
from fuzz.values import Column

# How any value is made to fit each column that a statement may set
_FITTED = {
    "k": "mod(round({}), 20)",
    "r": "abs(mod(round(coalesce({}, 0)), 3000))",
    "x": "round(mod({}, 4000000000))",
    "m": "round(mod({}, 1000), 2)",
    "s": "substr({}, 1, 2)",
    "u": "substr({}, 1, 30)",
    "d": "{}",
    "t": "{}",
    "v": "substr({}, 1, 300)",
}


def _scope(alias: str) -> list[Column]:
    return [Column(f"{alias}.{name}", kind, 3) for name, kind in COLUMNS.items()]


def _values(generator: Generator, scope: list[Column]) -> dict[str, str]:
    names = generator.rng.sample(list(_FITTED), generator.pick(1, 2, 7))
    return {name: _FITTED[name].format(generator.value(COLUMNS[name], scope)) for name in names}


def _assignments(generator: Generator, scope: list[Column]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in _values(generator, scope).items())


def _new_rows(generator: Generator, step: int) -> tuple[str, str]:
    """Columns, and their values for a row of `b`. Each step has ids of its own, so that they stay unique."""
    values = {"id": f"b.id + {10_000 << step}", "r": "b.r", **_values(generator, _scope("b"))}
    return ", ".join(values), ", ".join(values.values())


def _some_rows(generator: Generator, alias: str) -> str:
    """Seldom all of them, so that a table stays varied through many changes."""
    share = generator.pick(1, 2, 3, 3, 7, 40)
    return f"mod({alias}.id, {share}) = {1 % share} and {generator.condition(_scope(alias))}"


def random_change(seed: int, table: str, step: int) -> str:
    """`step` counts the changes that the table has had."""
    generator = Generator(seed)
    source = generator.pick(*[name for name, rows in TABLE_ROWS.items() if rows <= max(TABLE_ROWS[table], 9)][-3:])
    kind = generator.pick("insert", "update", "update", "delete", "merge")
    if kind == "update":
        return f"update {table} a set {_assignments(generator, _scope('a'))} where {_some_rows(generator, 'a')}"
    if kind == "delete":
        return f"delete from {table} a where {_some_rows(generator, 'a')}"
    originals = f"(select * from {source} where id < 10000) b"
    if kind == "insert":
        columns, values = _new_rows(generator, step)
        return f"insert into {table} ({columns}) select {values} from {originals} where {_some_rows(generator, 'b')}"
    generator.budget = 0  # DuckDB has no subqueries here
    columns, values = _new_rows(generator, step)
    return (
        f"merge into {table} a using {originals} on (a.id = b.id + {generator.pick(0, 3, 50)}) "
        f"when matched then update set {_assignments(generator, _scope('a') + _scope('b'))} "
        f"when not matched then insert ({columns}) values ({values})"
    )
