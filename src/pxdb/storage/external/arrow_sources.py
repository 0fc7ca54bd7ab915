"""Sources that Arrow reads: Parquet files, and tables and streams in memory."""

import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa

from pxdb.errors import Error, error, unsupported
from pxdb.running import check_stop
from pxdb.storage.external.batches import BATCH_BYTES, BATCH_ROWS, Batch, Piece, reading, unreadable
from pxdb.storage.external.parquet_footer import Footer
from pxdb.storage.external.parquet_pages import Allocate, ChunkReader, OpenFile, time_unit
from pxdb.storage.external.text_groups import coded_if_repetitive
from pxdb.types import datatypes
from pxdb.types.arrow import from_arrow, is_binary, is_string, type_of
from pxdb.types.datatypes import DataType, Kind
from pxdb.types.encoding_numbers import joined
from pxdb.types.forms import DAY, SECOND, Scalar
from pxdb.types.vectors import Vector, padded

_TICKS = {"milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}  # in a second
_DAMAGE = pa.ArrowException, ValueError
_PANDAS_INDEX = "__index_level_"


class _Types(Sequence[DataType]):
    """A column of an unsupported type is an error only if it is asked for."""

    def __init__(self, schema: Any, source: str, *, is_declared: bool) -> None:
        self._fields, self._source, self._is_declared = list(schema), source, is_declared
        self._known: dict[int, DataType] = {}

    def __len__(self) -> int:
        return len(self._fields)

    def __getitem__(self, position: Any) -> Any:
        if position not in self._known:
            self._known[position] = self._type_of(self._fields[position])
        return self._known[position]

    def _type_of(self, field: Any) -> DataType:
        try:
            type = datatypes.NULL if pa.types.is_null(field.type) else type_of(field.type)
        except Error:
            advice = "pass columns=[...] to leave it out"
            raise unsupported(f"the type {field.type} of column {field.name} in {self._source} ({advice})") from None
        # In memory, the digits of a decimal are usually just those that its first values happened to need.
        return datatypes.NUMBER if type.kind is Kind.NUMBER and not self._is_declared else type


def _names(schema: Any) -> list[str | None]:
    return [None if name.startswith(_PANDAS_INDEX) else name for name in schema.names]


def _batch(name: str, rows: int, first_row: int, column: Callable[[int], Any]) -> Batch:
    """`column` gives a Vector or an Arrow array."""

    def vector(position: int) -> Vector:
        with reading(name, pa.ArrowException):
            values = column(position)
            return values if isinstance(values, Vector) else coded_if_repetitive(from_arrow(values))

    return Batch(rows, vector, lambda row: f"{name}, row {first_row + row + 1}")


def _batch_rows(rows: int, size: int) -> int:
    """Cut rows that take `size` bytes into equal batches."""
    return -(-rows // max(-(-rows // BATCH_ROWS), -(-size // BATCH_BYTES), 1)) or 1


class ParquetSource:
    def __init__(self, path: str, allocate: Allocate | None = None) -> None:
        """A caller that keeps all that it reads may `allocate` it. For others, a large row group is streamed."""
        import pyarrow.parquet as pq

        self.name, self.size = path, os.path.getsize(path)
        self._open = partial(pq.ParquetFile, pre_buffer=False, coerce_int96_timestamp_unit="us")
        with reading(path, *_DAMAGE), pa.OSFile(os.fsencode(path)) as file:
            parquet = self._open(file)
            self.metadata, self._schema = parquet.metadata, parquet.schema_arrow
            self.names, self.types = _names(self._schema), _Types(self._schema, path, is_declared=True)
            self.groups = [self.metadata.row_group(group) for group in range(self.metadata.num_row_groups)]
            self._footer = Footer(file, self.metadata, self.groups)
            leaves = {path: leaf for leaf, path in enumerate(self._footer.paths)}
            self.leaves = [leaves.get(name) for name in self._schema.names]  # None for a nested column
            for leaf in [leaf for leaf in self.leaves if leaf is not None][:1]:  # COUNT(*) reads nothing else
                if not all(
                    0 <= each.num_rows == self._footer.chunk(n, leaf).values for n, each in enumerate(self.groups)
                ):
                    raise unreadable(path, "its footer gives two counts of the rows in one row group")
        self._starts = [0, *accumulate(group.num_rows for group in self.groups)]
        self._readers: dict[int, ChunkReader | None] = {}
        self._allocate = allocate
        self._file: Callable[[], OpenFile | None] = lambda: None

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        """Small row groups are read together."""
        starts, first, total = self._starts, 0, max(self._starts[-1], 1)
        sizes = [0, *accumulate(group.total_byte_size for group in self.groups)]
        for stop in range(1, len(starts)):
            if (
                stop == len(self.groups)
                or starts[stop + 1] - starts[first] > BATCH_ROWS // 2
                or sizes[stop + 1] - sizes[first] > BATCH_BYTES // 2
            ):
                share = self.size * starts[stop] // total - self.size * starts[first] // total
                yield Piece(share, partial(self.read, range(first, stop), wanted))
                first = stop

    def batch_rows(self, run: range) -> int:
        """How many rows each batch but the last has."""
        size = sum(self.groups[group].total_byte_size for group in run)
        return _batch_rows(self._starts[run.stop] - self._starts[run.start], size)

    def footer_bounds(self, group: int, position: int) -> tuple[Scalar, Scalar, int] | None:
        """Values that none in a column chunk lies outside of, and its count of NULLs, if the footer has them."""
        if (leaf := self.leaves[position]) is None or (chunk := self._footer.chunk(group, leaf)).nulls is None:
            return None
        if chunk.nulls == chunk.values:
            return None, None, chunk.nulls
        if chunk.bounds is None:
            return None
        type, (low, high) = self._schema.field(position).type, chunk.bounds
        if is_string(type):
            try:
                return low.decode(), high.decode(), chunk.nulls
            except UnicodeDecodeError:  # a long text, cut within a character
                return None
        if pa.types.is_decimal(type) and self.types[position].precision:
            integers = (each if isinstance(each, int) else int.from_bytes(each, signed=True) for each in (low, high))
            low, high = (joined(each, -type.scale) for each in integers)
        elif not isinstance(low, int):
            return None
        elif pa.types.is_date32(type):
            low, high = low * DAY, high * DAY
        elif pa.types.is_timestamp(type) and not type.tz:
            ticks = _TICKS[time_unit(self.metadata.schema.column(leaf))]
            low, high = low * SECOND // ticks, high * SECOND // ticks
        elif pa.types.is_unsigned_integer(type):
            low, high = low % (1 << type.bit_width), high % (1 << type.bit_width)
        elif not pa.types.is_integer(type):
            return None
        return low, high, chunk.nulls

    def _has_small_dictionary(self, group: int, position: int) -> bool:
        """A writer gives up on a dictionary that grows large, and reading that as one would hash every value."""
        type, leaf = self._schema.field(position).type, self.leaves[position]
        if leaf is None or not (is_string(type) or is_binary(type)):
            return False
        chunk = self._footer.chunk(group, leaf)
        return chunk.has_dictionary and chunk.full_bytes < 3 * chunk.values

    def read(self, run: range, wanted: Sequence[int]) -> Iterator[Batch]:
        first_row, step = self._starts[run.start], self.batch_rows(run)
        rows, size = self._starts[run.stop] - first_row, self.groups[run.start].total_byte_size
        is_held_whole = len(run) == 1 and (self._allocate is not None or size <= 2 * BATCH_BYTES)
        with reading(self.name, *_DAMAGE):
            self._file = weakref.ref(file := self._file() or OpenFile(self.name, self._allocate or padded))
            decoded = self._decoded(file, run.start, wanted) if is_held_whole else {}
            rest = [position for position in wanted if position not in decoded]
            batches = self._by_arrow(run, rest)
            for start in range(0, rows, step):
                check_stop()
                count = min(step, rows - start)
                columns = next(batches, {}) if rest else {}
                if [len(array) for array in columns.values()] != [count] * len(rest):
                    raise unreadable(self.name, f"row group {run.start} does not have the rows that the footer says")
                columns |= {position: vector.slice(start, start + count) for position, vector in decoded.items()}
                yield _batch(self.name, count, first_row + start, columns.__getitem__)

    def _decoded(self, file: OpenFile, group: int, wanted: Sequence[int]) -> dict[int, Vector]:
        """Those of the columns that pxdb can read by itself."""
        rows, chunks = self.groups[group].num_rows, {}
        for position in wanted:
            if (leaf := self.leaves[position]) is None:
                continue
            if position not in self._readers:
                column, type = self.metadata.schema.column(leaf), self._schema.field(position).type
                self._readers[position] = ChunkReader.of(column, type)
            if (reader := self._readers[position]) and (chunk := self._footer.chunk(group, leaf)).values == rows:
                chunks[position] = reader, chunk
        vectors = zip(chunks, file.read(list(chunks.values())), strict=True)
        return {position: vector for position, vector in vectors if vector is not None}

    def _by_arrow(self, run: range, wanted: Sequence[int]) -> Iterator[dict[int, Any]]:
        names = [self._schema.names[position] for position in wanted]
        coded = [self.leaves[position] for position in wanted if self._has_small_dictionary(run.start, position)]
        parquet = self._open(
            pa.OSFile(os.fsencode(self.name)),
            metadata=self.metadata,
            read_dictionary=coded if len(run) == 1 else None,  # Arrow ends a batch where a dictionary does
            buffer_size=1 << 20,
            page_checksum_verification=True,
        )
        batches = parquet.iter_batches(step := self.batch_rows(run), list(run), names, use_threads=False)
        held = []
        for batch in batches:  # a column that was written as a dictionary comes in shorter batches
            for column in batch.columns:
                column.validate(full=pa.types.is_dictionary(column.type))
            held.append(batch)
            if (table := pa.Table.from_batches(held)).num_rows >= step:
                yield dict(zip(wanted, map(table.slice(0, step).column, names), strict=True))
                held = table.slice(step).to_batches()
        if held:
            yield dict(zip(wanted, map(pa.Table.from_batches(held).column, names), strict=True))


class ObjectSource:
    """Anything with the Arrow stream or array interface, or a mapping of columns. It can be read once."""

    def __init__(self, value: Any) -> None:
        self.name = f"the {type(value).__name__}"
        self.size = len(value) if hasattr(value, "shape") else 0
        with reading(self.name, pa.ArrowException, TypeError, ValueError, OverflowError):
            if isinstance(value, Mapping):
                value = pa.table(dict(value))
            elif not hasattr(value, "__arrow_c_stream__") and hasattr(value, "__arrow_c_array__"):
                value = pa.table(value)
            if not hasattr(value, "__arrow_c_stream__"):
                expected = "a path, a list of paths, a dict of columns, or an Arrow, pandas or Polars table or stream"
                raise error(932, f"inconsistent datatypes: cannot load {self.name}; expected {expected}")
            is_native = isinstance(value, pa.RecordBatchReader)
            self._reader = value if is_native else pa.RecordBatchReader.from_stream(value)
        schema = self._reader.schema
        self.names, self.types = _names(schema), _Types(schema, self.name, is_declared=False)

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        first_row = 0
        for table in self._tables():
            step = _batch_rows(table.num_rows, table.nbytes)
            for start in range(0, table.num_rows, step):
                part = table.slice(start, step)
                batch = _batch(self.name, part.num_rows, first_row, part.column)
                yield Piece(part.num_rows, [batch].copy)
                first_row += part.num_rows

    def _tables(self) -> Iterator[Any]:
        """The stream's batches, with small ones joined."""
        held: list[Any] = []
        rows = size = 0
        with reading(self.name, pa.ArrowException):
            for batch in self._reader:
                held.append(batch)
                rows, size = rows + batch.num_rows, size + batch.nbytes
                if 2 * rows >= BATCH_ROWS or 2 * size >= BATCH_BYTES:
                    yield self._joined(held)
                    held, rows, size = [], 0, 0
            yield self._joined(held)

    def _joined(self, batches: list[Any]) -> Any:
        table = pa.Table.from_batches(batches, self._reader.schema)
        return table.combine_chunks() if len(batches) > 8 else table
