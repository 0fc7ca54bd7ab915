"""ORACLE_LOADER external tables. Every field is converted at once, since a bad one rejects its whole row."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pxdb.catalog.objects import External, Table
from pxdb.errors import Error, error, unsupported
from pxdb.runtime.control import Control
from pxdb.runtime.memory import statement_limit
from pxdb.storage.external.batches import BadValues, Batch, Piece, in_parallel
from pxdb.storage.external.conversion import Reading, bad_value, convert
from pxdb.storage.external.csv_layout import Layout, skip_lines
from pxdb.storage.external.csv_scanner import Dialect, Trim
from pxdb.storage.external.csv_source import CsvSource, read_head
from pxdb.storage.external.options import Options, check_delimiter
from pxdb.storage.external.table_contents import ExternalContents, Reader, scratch
from pxdb.storage.relation import Field
from pxdb.storage.segments import Segment
from pxdb.storage.threads import parallel_map
from pxdb.types.datatypes import VARCHAR2
from pxdb.types.encoding import take
from pxdb.types.vectors import Vector

_ENCODINGS = {
    "AL32UTF8": "utf-8",
    "UTF8": "utf-8",
    "US7ASCII": "ascii",
    "UTF16": "utf-16",
    "AL16UTF16": "utf-16-be",
    "WE8ISO8859P1": "latin-1",
    "EE8ISO8859P2": "iso8859-2",
    "WE8ISO8859P15": "iso8859-15",
    "EE8MSWIN1250": "cp1250",
    "CL8MSWIN1251": "cp1251",
    "WE8MSWIN1252": "cp1252",
    "JA16SJIS": "shift_jis",
    "ZHS16GBK": "gbk",
}
_BYTES_PER_THREAD = 100 << 20  # a block of text, and its fields
_TRIMS = {"NOTRIM": Trim.NONE, "LTRIM": Trim.LEFT, "RTRIM": Trim.RIGHT, "LRTRIM": Trim.BOTH}


class _Column(NamedTuple):
    field: Field
    position: int  # in a record
    reading: Reading
    null_texts: tuple[str, ...]


def _access(table: Table) -> External:
    assert table.external is not None
    return table.external


def _columns(table: Table) -> list[_Column]:
    listed = _access(table).fields or tuple((field.name, None, None) for field in table.fields)
    names, columns = [name for name, _, _ in listed], []
    for field in table.fields:
        if field.name not in names:
            raise error(29400, f"data cartridge error: column {field.name} of {table} is not in the list of fields")
        _, mask, null_text = listed[position := names.index(field.name)]
        reading = Reading(field.type, "." if field.type.is_numeric else None, mask=mask)
        columns.append(_Column(field, position, reading, (null_text,) if null_text else ()))
    return columns


def _options(table: Table) -> Options:
    access = _access(table)
    if (encoding := _ENCODINGS.get((access.character_set or "UTF8").upper())) is None:
        raise unsupported(f"the character set {access.character_set} (there are {', '.join(_ENCODINGS)})")
    return Options(encoding=encoding, footer=0, short_rows=access.missing_are_null)


def _dialect(table: Table) -> Dialect:
    access = _access(table)
    if access.record_delimiter not in ("\n", "\r\n", "\r"):
        raise unsupported("a record delimiter other than a line break")
    if len((quote := access.quote or "").encode()) > 1:
        raise unsupported("an enclosure of more than one byte")
    trim = _TRIMS.get(access.trim or "LDRTRIM", Trim.LEFT if quote else Trim.NONE)
    return Dialect(check_delimiter(access.delimiter), quote, trim)


def check_access_parameters(table: Table) -> None:
    for derive in (_columns, _options, _dialect):
        derive(table)


class _Rejects:
    def __init__(self, table: Table) -> None:
        self._table, self._limit, self._count = str(table), _access(table).reject_limit, 0
        self._lock = threading.Lock()

    def add(self, rows: int, cause: Error) -> None:
        with self._lock:
            self._count += rows
        if self._limit is not None and self._count > self._limit:
            reason = cause.message.rsplit("; ", 1)[0]  # without the advice, which is for `load`
            mask = ", give the field a format such as DATE 'DD/MM/YYYY'," * reason.endswith("is not a date")
            advice = f"mend it{mask} or raise REJECT LIMIT"
            raise error(30653, f"reject limit reached for {self._table}: {reason}; {advice}")


def _accepted(batch: Batch, columns: Sequence[_Column], rejects: _Rejects) -> list[Vector]:
    """The converted values of the rows that have no bad one."""
    texts = [batch.vector(column.position) for column in columns]
    rows = np.arange(batch.rows)
    vectors: list[Vector] = []
    while len(vectors) < len(columns):
        text, (field, _, reading, null_texts) = texts[len(vectors)], columns[len(vectors)]
        try:
            vectors.append(convert(text, VARCHAR2, field, reading, null_texts))
        except BadValues as bad:
            place = batch.place(int(rows[bad.first]))
            rejects.add(int(bad.rows.sum()), bad_value(bad, place, text, VARCHAR2, field))
            if not len(kept := np.flatnonzero(~bad.rows)):
                return []
            rows, texts, vectors = rows[kept], [take(v, kept) for v in texts], [take(v, kept) for v in vectors]
    return vectors


def _spread(serve: Callable[[], None]) -> None:
    parallel_map(lambda _: serve(), range(max(min(os.cpu_count() or 1, statement_limit() // _BYTES_PER_THREAD), 1)))


class DelimitedContents(ExternalContents):
    def __init__(self, table: Table, paths: Sequence[str], control: Control) -> None:
        access, columns, options, rejects = _access(table), _columns(table), _options(table), _Rejects(table)
        names = [name for name, _, _ in access.fields] or [field.name for field in table.fields]
        extents: dict[int, tuple[int, list[Segment]]] = {}

        def pieces() -> Iterator[Piece]:
            for path in paths:
                start = skip_lines(read_head(path, options.encoding, access.skip), access.skip)
                layout = Layout(_dialect(table), names, start, access.skip, ignores_extra_fields=True)
                yield from CsvSource(path, layout, options, rejects.add).pieces([each.position for each in columns])

        def parse(order: int, piece: Piece) -> None:
            control.check()
            for batch in piece.read():  # a block of text is one batch at most
                if vectors := _accepted(batch, columns, rejects):
                    pairs = zip(vectors, table.fields, strict=True)
                    extents[order] = len(vectors[0]), [store(each, field.type) for each, field in pairs]

        with scratch() as store:
            in_parallel(pieces(), parse, _spread)
        self._extents = [extents[order][1] for order in sorted(extents)]
        super().__init__(table.fields, [extents[order][0] for order in sorted(extents)], Reader())

    def read(self, position: int) -> Sequence[Segment]:
        return [extent[position] for extent in self._extents]
