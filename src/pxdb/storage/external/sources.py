"""Turning what a user passes to `load` into sources, and matching their columns to a table's."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from pxdb.errors import error
from pxdb.storage.external.batches import Source, reading, unreadable
from pxdb.storage.external.csv_source import CsvSource
from pxdb.storage.external.options import Options

_PLAIN_NAME = re.compile(r"[^\W\d][\w$#]*")
_NOT_TEXT = {
    b"PK\x03\x04": "a ZIP archive or an Excel workbook; extract it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"ARROW1\0\0": "an Arrow file; pass pyarrow.ipc.open_file(path).read_all()",
}


def are_paths(given: object) -> bool:
    several = given if isinstance(given, list | tuple) else [given]
    return all(isinstance(each, str | os.PathLike) for each in several)


def open_sources(given: Any, options: Options, columns: Sequence[str] | None) -> list[Source]:
    """`columns` are the names in the table, if it exists."""
    if not are_paths(given):
        from pxdb.storage.external.arrow_sources import ObjectSource

        return [ObjectSource(given)]
    if not (patterns := given if isinstance(given, list | tuple) else [given]):
        raise error(29913, "error in reading: the list of files is empty")
    is_column = None if columns is None else lambda name: find_column(name, columns) is not None
    return [_open_file(path, options, is_column) for pattern in patterns for path in _paths(os.fsdecode(pattern))]


def _paths(pattern: str) -> list[str]:
    pattern = os.path.expanduser(pattern)
    if os.path.exists(pattern) or not glob.has_magic(pattern):
        return [pattern]
    if not (paths := list(filter(os.path.isfile, glob.glob(pattern, recursive=True)))):
        raise unreadable(pattern, "no file matches")
    # part-2 comes before part-10.
    return sorted(paths, key=lambda path: [(len(n), n) if n.isdigit() else (0, n) for n in re.split(r"(\d+)", path)])


def first_bytes(path: str) -> bytes:
    if os.path.isdir(path):
        raise unreadable(path, f"it is a directory; pass a pattern such as {os.path.join(path, '*.parquet')}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise unreadable(path, "it is a pipe or a device, which cannot be read twice; save it to a file first")
    with reading(path, ValueError), open(path, "rb") as file:
        return file.read(8)


def _open_file(path: str, options: Options, is_column: Callable[[str], bool] | None) -> Source:
    magic = first_bytes(path)
    if path.lower().endswith((".parquet", ".pq")) or magic.startswith(b"PAR1\x15"):
        from pxdb.storage.external.arrow_sources import ParquetSource

        return ParquetSource(path)
    if kind := next((kind for start, kind in _NOT_TEXT.items() if magic.startswith(start)), None):
        raise unreadable(path, f"it is {kind}")
    return CsvSource.detect(path, options, is_column)


def column_name(name: str, position: int) -> str:
    """The name that a source's column gets in a new table. A plain one can then be written without quotes."""
    name = name.strip() or f"COLUMN{position + 1}"
    return name.upper() if _PLAIN_NAME.fullmatch(name) else name


@lru_cache(1 << 14)
def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def find_column(name: str, columns: Sequence[str]) -> int | None:
    """The column of that name, or else the only one that differs just in case, spaces and underscores."""
    for spelling in (name, name.strip().upper()):
        if spelling in columns:
            return columns.index(spelling)
    alike = [position for position, column in enumerate(columns) if _loosely(column) == _loosely(name)]
    return alike[0] if len(alike) == 1 else None


def chosen_columns(source: Source, options: Options) -> dict[int, str]:
    """The positions and names of the columns that are to be loaded."""
    named = {place: column_name(name, place) for place, name in enumerate(source.names) if name is not None}
    if options.columns is None:
        return named
    places, names = list(named), list(named.values())
    chosen = {}
    for wanted in options.columns:
        if (found := find_column(wanted, names)) is None:
            raise error(904, f"{source.name} has no column {wanted}; it has {', '.join(names)}")
        chosen[places[found]] = names[found]
    return chosen


def match_columns(source: Source, options: Options, table: str, columns: Sequence[str]) -> dict[int, int]:
    """For each of the table's columns that the source has, its position there."""
    if isinstance(source, CsvSource) and not source.layout.has_header and options.columns is None:
        if len(source.names) > len(columns):
            raise error(
                913, f"too many values: {source.name} has {len(source.names)} fields, and {table} {len(columns)}"
            )
        return {position: position for position in range(len(source.names))}
    matched: dict[int, int] = {}
    for position, name in chosen_columns(source, options).items():
        if (target := find_column(name, columns)) is None:
            advice = "add it to the table, or pass columns=[...] to load only some"
            raise error(904, f"{source.name} has a column {name}, which {table} lacks; {advice}")
        if matched.setdefault(target, position) != position:
            raise error(957, f"duplicate column name: {source.name} has two columns named {name}; rename one")
    if not matched:
        raise error(931, f"missing identifier: {source.name} has no columns")
    return matched
