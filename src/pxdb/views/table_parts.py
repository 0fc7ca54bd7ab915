"""The dictionary views of what tables are made of: indexes, constraints, partitions and extents."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from pxdb.catalog.objects import DEFAULT_DEGREE, Table, TableColumn
from pxdb.storage.extents import Extent
from pxdb.storage.files import DataFile
from pxdb.storage.snapshot import Snapshot, TableContents
from pxdb.types.datatypes import NULL, Kind
from pxdb.types.forms import DAY, SECOND, Scalar
from pxdb.types.python import scalar_to_python
from pxdb.views.declare import dictionary

if TYPE_CHECKING:
    from pxdb.state.session import SessionState

BLOCK_BYTES = 8192
_CONSTRAINT_TYPES = {"PRIMARY KEY": "P", "UNIQUE": "U", "FOREIGN KEY": "R", "CHECK": "C", "NOT NULL": "C"}


class Part(NamedTuple):
    """An index, constraint, partition or extent of a table."""

    snapshot: Snapshot
    table: Table
    item: Any
    position: int  # of the item, or of its column, from 1
    inner: Any = None  # a column of the item or, of a partition, an index

    @property
    def contents(self) -> TableContents:
        return self.snapshot.tables[self.table.id]


def _parts(session: SessionState, items: Callable[[TableContents], Sequence[Any]]) -> Iterator[Part]:
    snapshot = session.transaction.snapshot()
    for table in snapshot.all(Table):
        for position, item in enumerate(items(snapshot.tables[table.id]), 1):
            yield Part(snapshot, table, item, position)


def _columns(parts: Iterator[Part]) -> Iterator[Part]:
    for part in parts:
        for position, column in enumerate(part.table.columns(part.item.columns), 1):
            yield part._replace(position=position, inner=column)


def _either(path: Callable[[Part], object], yes: str, no: str | None) -> Callable[[Part], str | None]:
    return lambda part: yes if path(part) else no


def degree_text(value: int | None) -> str:
    return "DEFAULT" if value == DEFAULT_DEGREE else str(value or 1)


def blocks(size: int) -> int:
    return -(-size // BLOCK_BYTES)


def run_bytes(part: Part) -> int:
    return sum(run.size for extent in part.contents.extents if (run := extent.runs.get(part.item.columns)))


def _distinct_keys(part: Part) -> int:
    contents, distinct = part.contents, 1.0
    for column in part.item.columns or part.item.reads:
        distinct *= contents.statistics(part.table.positions[column]).distinct
    return contents.row_count if part.item.unique else round(min(distinct, contents.row_count))


def _index_type(part: Part) -> str:
    return ("FUNCTION-BASED " if part.item.expressions else "") + ("BITMAP" if part.item.bitmap else "NORMAL")


@dictionary(
    "INDEXES",
    {
        "OWNER VARCHAR2(128)": "table.owner",
        "INDEX_NAME VARCHAR2(128)": "item.name",
        "INDEX_TYPE VARCHAR2(27)": _index_type,
        "TABLE_OWNER VARCHAR2(128)": "table.owner",
        "TABLE_NAME VARCHAR2(128)": "table.name",
        "TABLE_TYPE VARCHAR2(11)": lambda part: "TABLE",
        "UNIQUENESS VARCHAR2(9)": _either(lambda part: part.item.unique, "UNIQUE", "NONUNIQUE"),
        "COMPRESSION VARCHAR2(13)": lambda part: "DISABLED",
        "TABLESPACE_NAME VARCHAR2(30)": lambda part: "USERS",
        "LOGGING VARCHAR2(3)": lambda part: "YES",
        **dict.fromkeys(("PREFIX_LENGTH NUMBER", "BLEVEL NUMBER")),
        "LEAF_BLOCKS NUMBER": lambda part: blocks(run_bytes(part)),
        "DISTINCT_KEYS NUMBER": _distinct_keys,
        "CLUSTERING_FACTOR NUMBER": None,
        "STATUS VARCHAR2(8)": _either(lambda part: part.item.usable, "VALID", "UNUSABLE"),
        "NUM_ROWS NUMBER": "contents.row_count",
        "LAST_ANALYZED DATE": "item.created",
        "DEGREE VARCHAR2(40)": lambda part: degree_text(part.item.degree),
        "INSTANCES VARCHAR2(40)": lambda part: degree_text(part.item.instances),
        "PARTITIONED VARCHAR2(3)": _either(lambda part: part.item.local, "YES", "NO"),
        "TEMPORARY VARCHAR2(1)": _either(lambda part: part.table.temporary, "Y", "N"),
        "GENERATED VARCHAR2(1)": _either(lambda part: part.item.name.startswith("SYS_C"), "Y", "N"),
        "VISIBILITY VARCHAR2(9)": _either(lambda part: part.item.visible, "VISIBLE", "INVISIBLE"),
        "CONSTRAINT_INDEX VARCHAR2(3)": _either(lambda part: part.item.implicit, "YES", "NO"),
    },
)
def indexes(session: SessionState) -> Iterator[Part]:
    """One row for each index."""
    return _parts(session, lambda contents: contents.table.indexes)


@dictionary(
    "IND_COLUMNS",
    {
        "INDEX_OWNER VARCHAR2(128)": "table.owner",
        "INDEX_NAME VARCHAR2(128)": "item.name",
        "TABLE_OWNER VARCHAR2(128)": "table.owner",
        "TABLE_NAME VARCHAR2(128)": "table.name",
        "COLUMN_NAME VARCHAR2(4000)": "inner.name",
        "COLUMN_POSITION NUMBER": "position",
        "CHAR_LENGTH NUMBER": lambda part: part.inner.type.length or 0,
        "DESCEND VARCHAR2(4)": _either(lambda part: part.inner.id in part.item.descending, "DESC", "ASC"),
    },
)
def index_columns(session: SessionState) -> Iterator[Part]:
    """One row for each column of each index. As in Oracle, a key that is an expression has a made-up name."""
    yield from _columns(indexes(session))
    for part in _function_keys(session):
        made_up = TableColumn(f"SYS_NC{len(part.table.fields) + part.position:05}$", NULL, id=-1)
        yield part._replace(inner=_plain_column(part) or made_up)


def _function_keys(session: SessionState) -> Iterator[Part]:
    for part in indexes(session):
        yield from (part._replace(position=at, inner=text) for at, text in enumerate(part.item.expressions, 1))


def _plain_column(key: Part) -> TableColumn | None:
    name = key.inner[1:-1] if key.inner.startswith('"') else key.inner.upper()
    return next((column for column in key.table.fields if column.name == name), None)


@dictionary(
    "IND_EXPRESSIONS",
    {
        "INDEX_OWNER VARCHAR2(128)": "table.owner",
        "INDEX_NAME VARCHAR2(128)": "item.name",
        "TABLE_OWNER VARCHAR2(128)": "table.owner",
        "TABLE_NAME VARCHAR2(128)": "table.name",
        "COLUMN_EXPRESSION VARCHAR2(4000)": "inner",
        "COLUMN_POSITION NUMBER": "position",
    },
)
def index_expressions(session: SessionState) -> Iterator[Part]:
    """One row for each key that is an expression, and as in Oracle for each descending column."""
    for part in index_columns(session):
        if part.inner.id in part.item.descending:
            yield part._replace(inner=f'"{part.inner.name}"')
    yield from (part for part in _function_keys(session) if not _plain_column(part))


def _condition(part: Part) -> str | None:
    if part.item.kind == "NOT NULL":
        return f'"{part.table.columns(part.item.columns)[0].name}" IS NOT NULL'
    return part.item.condition  # type: ignore[no-any-return]


def _parent_key(part: Part) -> str | None:
    rules = part.snapshot.tables[part.item.parent].table.constraints if part.item.parent else ()
    return next((rule.name for rule in rules if rule.is_key and rule.columns == part.item.parent_columns), None)


def _index_name(part: Part) -> str | None:
    index = part.table.index_for(part.item.columns) if part.item.is_key and part.item.enabled else None
    return index.name if index else None


@dictionary(
    "CONSTRAINTS",
    {
        "OWNER VARCHAR2(128)": "table.owner",
        "CONSTRAINT_NAME VARCHAR2(128)": "item.name",
        "CONSTRAINT_TYPE VARCHAR2(1)": lambda part: _CONSTRAINT_TYPES[part.item.kind],
        "TABLE_NAME VARCHAR2(128)": "table.name",
        "SEARCH_CONDITION VARCHAR2": _condition,
        "SEARCH_CONDITION_VC VARCHAR2(4000)": _condition,
        "R_OWNER VARCHAR2(128)": lambda part: part.item.parent and part.snapshot.tables[part.item.parent].table.owner,
        "R_CONSTRAINT_NAME VARCHAR2(128)": _parent_key,
        "DELETE_RULE VARCHAR2(9)": lambda part: part.item.parent and (part.item.on_delete or "NO ACTION"),
        "STATUS VARCHAR2(8)": _either(lambda part: part.item.enabled, "ENABLED", "DISABLED"),
        "DEFERRABLE VARCHAR2(14)": _either(lambda part: part.item.deferrable, "DEFERRABLE", "NOT DEFERRABLE"),
        "DEFERRED VARCHAR2(9)": lambda part: "IMMEDIATE",
        "VALIDATED VARCHAR2(13)": _either(lambda part: part.item.validated, "VALIDATED", "NOT VALIDATED"),
        "GENERATED VARCHAR2(14)": _either(lambda part: part.item.generated_name, "GENERATED NAME", "USER NAME"),
        "RELY VARCHAR2(4)": _either(lambda part: part.item.rely, "RELY", None),
        "INDEX_OWNER VARCHAR2(128)": lambda part: _index_name(part) and part.table.owner,
        "INDEX_NAME VARCHAR2(128)": _index_name,
    },
    user_keeps_owner=True,
)
def constraints(session: SessionState) -> Iterator[Part]:
    """One row for each constraint."""
    return _parts(session, lambda contents: contents.table.constraints)


@dictionary(
    "CONS_COLUMNS",
    {
        "OWNER VARCHAR2(128)": "table.owner",
        "CONSTRAINT_NAME VARCHAR2(128)": "item.name",
        "TABLE_NAME VARCHAR2(128)": "table.name",
        "COLUMN_NAME VARCHAR2(4000)": "inner.name",
        "POSITION NUMBER": lambda part: part.position if part.item.is_key or part.item.parent else None,
    },
    user_keeps_owner=True,
)
def constraint_columns(session: SessionState) -> Iterator[Part]:
    """One row for each column of each constraint."""
    return _columns(constraints(session))


def _interval(part: Part) -> str | None:
    width, kind = part.item.interval, part.table.columns(part.item.columns)[0].type.kind
    if width is None or kind is Kind.NUMBER:
        return None if width is None else str(width)
    if part.item.interval_in_months:
        return f"NUMTOYMINTERVAL({width}, 'MONTH')"
    days, rest = divmod(width, DAY)
    return f"NUMTODSINTERVAL({Decimal(width) / SECOND}, 'SECOND')" if rest else f"NUMTODSINTERVAL({days}, 'DAY')"


@dictionary(
    "PART_TABLES",
    {
        "OWNER VARCHAR2(128)": "table.owner",
        "TABLE_NAME VARCHAR2(128)": "table.name",
        "PARTITIONING_TYPE VARCHAR2(9)": "item.method",
        "SUBPARTITIONING_TYPE VARCHAR2(9)": lambda part: "NONE",
        "PARTITION_COUNT NUMBER": lambda part: len(part.item.partitions),
        "PARTITIONING_KEY_COUNT NUMBER": lambda part: len(part.item.columns),
        "STATUS VARCHAR2(8)": lambda part: "VALID",
        "INTERVAL VARCHAR2(1000)": _interval,
        "AUTOLIST VARCHAR2(3)": _either(lambda part: part.item.automatic_list, "YES", "NO"),
    },
)
def partitioned_tables(session: SessionState) -> Iterator[Part]:
    """One row for each partitioned table."""
    return _parts(session, lambda contents: [contents.table.partitioning] if contents.table.partitioning else [])


@dictionary(
    "PART_KEY_COLUMNS",
    {
        "OWNER VARCHAR2(128)": "table.owner",
        "NAME VARCHAR2(128)": "table.name",
        "OBJECT_TYPE VARCHAR2(5)": lambda part: "TABLE",
        "COLUMN_NAME VARCHAR2(4000)": "inner.name",
        "COLUMN_POSITION NUMBER": "position",
    },
)
def partition_keys(session: SessionState) -> Iterator[Part]:
    """One row for each column of each partition key."""
    return _columns(partitioned_tables(session))


def _literal(value: Scalar, column: TableColumn, null: str) -> str:
    if value is None:
        return null
    shown = scalar_to_python(value, column.type)
    if column.type.kind is Kind.DATE:
        return f"TO_DATE(' {shown}', 'SYYYY-MM-DD HH24:MI:SS', 'NLS_CALENDAR=GREGORIAN')"
    if column.type.is_datetime:
        return f"TIMESTAMP' {shown}'"
    text = shown.hex().upper() if isinstance(shown, bytes) else str(shown)
    return text if column.type.is_numeric else "'{}'".format(text.replace("'", "''"))


def _high_value(part: Part) -> str | None:
    partitioning, values = part.table.partitioning, part.item.values
    assert partitioning is not None
    key = part.table.columns(partitioning.columns)
    if partitioning.method == "LIST":
        keys = (", ".join(map(_literal, each, key, repeat("NULL"))) for each in partitioning.listed(part.item))
        return ", ".join(text if len(key) == 1 else f"( {text} )" for text in keys) or "DEFAULT"
    return ", ".join(_literal(value, column, "MAXVALUE") for value, column in zip(values, key, strict=False)) or None


def _extents_of(part: Part) -> list[Extent]:
    return [extent for extent in part.contents.extents if extent.partition == part.item.id]


@dictionary(
    "TAB_PARTITIONS",
    {
        "TABLE_OWNER VARCHAR2(128)": "table.owner",
        "TABLE_NAME VARCHAR2(128)": "table.name",
        "COMPOSITE VARCHAR2(3)": lambda part: "NO",
        "PARTITION_NAME VARCHAR2(128)": "item.name",
        "SUBPARTITION_COUNT NUMBER": lambda part: 0,
        "HIGH_VALUE VARCHAR2": _high_value,
        "HIGH_VALUE_LENGTH NUMBER": lambda part: len(_high_value(part) or ""),
        "PARTITION_POSITION NUMBER": "position",
        "TABLESPACE_NAME VARCHAR2(30)": lambda part: "USERS",
        "COMPRESSION VARCHAR2(8)": lambda part: "DISABLED",
        "NUM_ROWS NUMBER": lambda part: sum(extent.live_rows for extent in _extents_of(part)),
        "BLOCKS NUMBER": lambda part: blocks(sum(extent.size for extent in _extents_of(part))),
        "LAST_ANALYZED DATE": "table.created",
        "INTERVAL VARCHAR2(3)": _either(
            lambda part: part.item.automatic and getattr(part.table.partitioning, "interval", None), "YES", "NO"
        ),
    },
)
def partitions(session: SessionState) -> Iterator[Part]:
    """One row for each partition."""
    return _parts(session, lambda contents: each.partitions if (each := contents.table.partitioning) else ())


@dictionary(
    "IND_PARTITIONS",
    {
        "INDEX_OWNER VARCHAR2(128)": "table.owner",
        "INDEX_NAME VARCHAR2(128)": "inner.name",
        "PARTITION_NAME VARCHAR2(128)": "item.name",
        "HIGH_VALUE VARCHAR2": _high_value,
        "PARTITION_POSITION NUMBER": "position",
        "STATUS VARCHAR2(8)": _either(lambda part: part.inner.usable, "USABLE", "UNUSABLE"),
        "NUM_ROWS NUMBER": lambda part: sum(extent.live_rows for extent in _extents_of(part)),
    },
)
def index_partitions(session: SessionState) -> Iterator[Part]:
    """One row for each partition of each LOCAL index."""
    return (part._replace(inner=index) for part in partitions(session) for index in part.table.indexes if index.local)


def _partition_name(part: Part) -> str | None:
    partitioning = part.table.partitioning
    return partitioning.partitions[part.table.partition_places[part.item.partition]].name if partitioning else None


def _files(part: Part) -> str | None:
    return ", ".join(sorted(store.path for store in part.item.stores() if isinstance(store, DataFile))) or None


@dictionary(
    "EXTENTS",
    {
        "OWNER VARCHAR2(128)": "table.owner",
        "SEGMENT_NAME VARCHAR2(128)": "table.name",
        "PARTITION_NAME VARCHAR2(128)": _partition_name,
        "SEGMENT_TYPE VARCHAR2(18)": _either(lambda part: part.table.partitioning, "TABLE PARTITION", "TABLE"),
        "TABLESPACE_NAME VARCHAR2(30)": lambda part: "USERS",
        "EXTENT_ID NUMBER": lambda part: part.position - 1,
        "BYTES NUMBER": "item.size",
        "BLOCKS NUMBER": lambda part: blocks(part.item.size),
        "NUM_ROWS NUMBER": "item.live_rows",
        "DELETED_ROWS NUMBER": "item.deleted_rows",
        "FILE_NAMES VARCHAR2": _files,
    },
)
def extents(session: SessionState) -> Iterator[Part]:
    """One row for each extent. One that has no files is held in the catalog."""
    return _parts(session, lambda contents: contents.extents)


@dictionary(
    "EXTERNAL_TABLES",
    {
        "OWNER VARCHAR2(128)": "table.owner",
        "TABLE_NAME VARCHAR2(128)": "table.name",
        "TYPE_NAME VARCHAR2(128)": "item.driver",
        "DEFAULT_DIRECTORY_NAME VARCHAR2(128)": "item.directory",
        "REJECT_LIMIT VARCHAR2(40)": lambda part: "UNLIMITED" if (limit := part.item.reject_limit) is None else limit,
    },
)
def external_tables(session: SessionState) -> Iterator[Part]:
    """One row for each external table."""
    return _parts(session, lambda contents: [contents.table.external] if contents.table.external else [])


@dictionary(
    "EXTERNAL_LOCATIONS",
    {
        "OWNER VARCHAR2(128)": "table.owner",
        "TABLE_NAME VARCHAR2(128)": "table.name",
        "LOCATION VARCHAR2(4000)": lambda part: part.item[1],
        "DIRECTORY_NAME VARCHAR2(128)": lambda part: part.item[0] or part.table.external.directory,
    },
)
def external_locations(session: SessionState) -> Iterator[Part]:
    """One row for each file of each external table."""
    return _parts(session, lambda contents: each.locations if (each := contents.table.external) else ())
