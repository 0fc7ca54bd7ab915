"""External tables on Parquet files. Only the columns and row groups that a query needs are read."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from pxdb.catalog.objects import Table
from pxdb.errors import error
from pxdb.storage.external.arrow_sources import ParquetSource
from pxdb.storage.external.batches import BadValues, Batch, unreadable
from pxdb.storage.external.conversion import Reading, bad_value, check_convertible, convert
from pxdb.storage.external.sources import find_column
from pxdb.storage.external.table_contents import Arena, ExternalContents, Ranges, Reader
from pxdb.storage.images import column_statistics
from pxdb.storage.relation import ROWID_POSITION, ColumnStatistics, Field
from pxdb.storage.segments import Segment
from pxdb.storage.threads import parallel_map
from pxdb.types.datatypes import DataType, Kind
from pxdb.types.encoding_numbers import joined
from pxdb.types.forms import Coded, Fixed
from pxdb.types.vectors import Vector

_MOST_PARTS = 64  # choices of row groups that are remembered


def _keeps_values(source: DataType, target: DataType) -> bool:
    """Whether the footer's bounds still hold once the values are converted."""
    if target.kind is Kind.NUMBER and source.kind is Kind.NUMBER:
        return target.scale is None or target.scale >= (source.scale or 0)
    if source.kind in (Kind.DATE, Kind.TIMESTAMP):
        return target.kind is Kind.DATE is source.kind or (target.kind is Kind.TIMESTAMP and target.scale in (6, 9))
    return source.is_text and target.kind in (Kind.VARCHAR2, Kind.CLOB)


def _contradicts(vector: Vector, type: DataType, low: Any, high: Any, nulls: int) -> bool:
    """Whether values belie the statistics by which plans are made and row groups skipped."""
    form = vector.form
    if low is None:
        return Segment(vector, type).summary.nulls < len(vector)
    if form.nullable and not nulls and low != "":
        return True
    if isinstance(form, Fixed):
        least, greatest = (joined(n * form.step, -form.scale) for n in (form.low, form.high))
        is_outside = least < low or greatest > high
        return is_outside and Segment(vector, type).summary.low is not None
    if isinstance(form, Coded):
        texts = form.dictionary.texts
        first, last = form.dictionary.position(low.encode()), bisect_right(texts, high.encode(), 1) - 1
        is_loose = first > 1 or last < len(texts) - 1
        return is_loose and bool(((vector.codes > last) | (vector.codes != 0) & (vector.codes < first)).any())
    return False  # plain text would take another pass over every byte


class _Group:
    """One row group, with the columns that have been read from it."""

    def __init__(
        self, source: ParquetSource, number: int, positions: Sequence[int], first_rowid: int, arena: Arena
    ) -> None:
        self._source, self._number, self._positions, self._arena = source, number, positions, arena
        self._run = range(number, number + 1)
        self.rows, step = source.groups[number].num_rows, source.batch_rows(self._run)
        self.extent_rows = [min(step, self.rows - start) for start in range(0, self.rows, step)]
        self.rowids = range(first_rowid, first_rowid + self.rows, step)
        self.segments: dict[int, list[Segment]] = {}
        self._bounds: dict[int, Any] = {}

    def bounds(self, column: int, field: Field) -> tuple[Any, Any, int] | None:
        if column not in self._bounds:
            position = self._positions[column]
            holds = _keeps_values(self._source.types[position], field.type)
            self._bounds[column] = self._source.footer_bounds(self._number, position) if holds else None
        return self._bounds[column]  # type: ignore[no-any-return]

    def may_hold(self, column: int, field: Field, low: Any, high: Any) -> bool:
        if column == ROWID_POSITION or (bounds := self.bounds(column, field)) is None:
            return True
        least, greatest, _ = bounds
        return least is not None and (low is None or greatest >= low) and (high is None or least <= high)

    def read(self, fields: Mapping[int, Field]) -> None:
        """Add the segments of these columns, if they are missing."""
        segments: dict[int, list[Segment]] = {column: [] for column in fields if column not in self.segments}
        for batch in self._source.read(self._run, sorted({self._positions[column] for column in segments})):
            for column, read in segments.items():
                read.append(self._segment(batch, column, fields[column]))
        for column, read in segments.items():
            self.segments.setdefault(column, read)

    def _segment(self, batch: Batch, column: int, field: Field) -> Segment:
        vector, type = batch.vector(self._positions[column]), self._source.types[self._positions[column]]
        try:
            vector = convert(vector, type, field, Reading(field.type, "." if field.type.is_numeric else None))
        except BadValues as bad:
            raise bad_value(bad, batch.place(bad.first), vector, type, field) from None
        if (bounds := self.bounds(column, field)) and _contradicts(vector, field.type, *bounds):
            problem = f"column {field.name} in row group {self._number} does not match the footer's statistics"
            raise unreadable(self._source.name, f"{problem}; write the file again")
        return Segment(self._arena.keep(vector), field.type)


def _positions(source: ParquetSource, table: Table) -> list[int]:
    """Where each of the table's columns is in a file."""
    names, positions = [name or "" for name in source.names], []
    for field in table.fields:
        if (position := find_column(field.name, names)) is None:
            raise error(904, f"{source.name} has no column {field.name} for {table}; it has {', '.join(names)}")
        check_convertible(source.types[position], field, source.name)
        positions.append(position)
    return positions


class ParquetContents(ExternalContents):
    def __init__(self, fields: Sequence[Field], groups: Sequence[_Group], reader: Reader) -> None:
        super().__init__(fields, [rows for group in groups for rows in group.extent_rows], reader)
        self._groups = groups
        self._parts: dict[tuple[_Group, ...], ParquetContents] = {}

    @classmethod
    def of(cls, table: Table, paths: Sequence[str]) -> ParquetContents:
        groups, rowid, arena = [], 1, Arena()
        for source in (ParquetSource(path, arena.allocate) for path in paths):
            positions = _positions(source, table)
            for number, group in enumerate(source.groups):
                if group.num_rows:
                    groups.append(_Group(source, number, positions, rowid, arena))
                    rowid += group.num_rows
        return cls(table.fields, groups, Reader())

    def within(self, ranges: Ranges) -> ParquetContents:
        groups = tuple(
            group
            for group in self._groups
            if all(group.may_hold(column, self.fields[column], *ends) for column, ends in ranges.items())
        )
        return self._part(groups)

    def share(self, first: int, stop: int, whole: int) -> ParquetContents:
        """The row groups that fall to some of a set's servers, so that their instance need not decode the rest."""
        ends = accumulate(group.rows for group in self._groups)
        servers = (
            (2 * end - group.rows) * whole // (2 * self.row_count)
            for group, end in zip(self._groups, ends, strict=True)
        )
        return self._part(
            tuple(group for group, server in zip(self._groups, servers, strict=True) if first <= server < stop)
        )

    def _part(self, groups: tuple[_Group, ...]) -> ParquetContents:
        if len(groups) == len(self._groups):
            return self
        if (part := self._parts.get(groups)) is None:
            if len(self._parts) >= _MOST_PARTS:
                self._parts.clear()
            part = self._parts[groups] = ParquetContents(self.fields, groups, self.reader)
        return part

    def first_rowids(self) -> Iterable[int]:
        return (rowid for group in self._groups for rowid in group.rowids)

    def preload(self, positions: Iterable[int]) -> None:
        self._read(self._groups, [each for each in positions if each != ROWID_POSITION and each not in self._images])

    def read(self, position: int) -> Sequence[Segment]:
        self._read(self._groups, [position])
        return [segment for group in self._groups for segment in group.segments[position]]

    def _read(self, groups: Sequence[_Group], columns: Sequence[int]) -> None:
        control, fields = self.reader.control, {column: self.fields[column] for column in columns}

        def read(group: _Group) -> None:
            control.check()
            group.read(fields)

        parallel_map(read, [group for group in groups if not fields.keys() <= group.segments.keys()])

    def statistics(self, position: int) -> ColumnStatistics:
        """From the footers and one row group, if they will do, so that planning does not read the whole column."""
        if position in self._statistics or position == ROWID_POSITION or len(self._groups) < 2:
            return super().statistics(position)
        field, first = self.fields[position], self._groups[0]
        footers = (group.bounds(position, field) for group in self._groups)
        known = [bounds for bounds in footers if bounds and bounds[0] not in (None, "")]  # "" is an uncounted NULL
        if len(known) < len(self._groups):
            return super().statistics(position)
        self._read([first], [position])
        sample = column_statistics(first.segments[position], first.extent_rows, first.rows)
        low, high, nulls = (
            min(each[0] for each in known),
            max(each[1] for each in known),
            sum(each[2] for each in known),
        )
        is_clustered = all(before[1] <= after[0] for before, after in pairwise(known)) and low != high
        grows = is_clustered or 2 * sample.distinct > first.rows
        distinct = sample.distinct * (self.row_count / first.rows if grows else 1)
        self._statistics[position] = ColumnStatistics(low, high, nulls, distinct, sample.average_bytes, False)
        return self._statistics[position]
