"""The operators that start a pipeline: scans of relations, of stored rows and of integers."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from pxdb.jit.values import I32, I64, Value, integer
from pxdb.operators.batch import Batch, Reader, Row, Steps
from pxdb.operators.dispatch import Needed, operator
from pxdb.operators.evaluation import truth
from pxdb.operators.extent_loading import ColumnTable, load_extent
from pxdb.operators.filter import keep_where
from pxdb.operators.granules import EXTENT, LOADED, GranuleSource, VectorSource, descriptions, granule_rows, split
from pxdb.operators.output import read_result
from pxdb.operators.pruning import narrowed
from pxdb.operators.run import Run, Worker
from pxdb.operators.scalar import whole_number
from pxdb.operators.specials import InRange
from pxdb.operators.stream import MOST_ROWS, Branch, Stream
from pxdb.planner.expressions import Column, Expr, columns_of
from pxdb.planner.plan import FilterUse, Scan, Series, TempScan
from pxdb.runtime.datum import Datum
from pxdb.runtime.kernel import Cell, KernelEmitter
from pxdb.storage.direct import DIRECT_SCANS, RESIDENT_SCANS, DirectRead, bytes_of
from pxdb.storage.images import read_all
from pxdb.storage.relation import Contents
from pxdb.storage.segments import Segment
from pxdb.storage.snapshot import TableContents
from pxdb.storage.stretches import within
from pxdb.types.datatypes import BOOLEAN
from pxdb.types.forms import Fixed, Form, Text, Truth
from pxdb.types.vectors import Array, Vector, padded

_LIVE = Column("not deleted", BOOLEAN)
_MOST_SERIES_GRANULES = 1 << 14
_WEAK = 0.3  # predicates that pass more than this share save a join filter little
_MOST_DERIVED = 256

# What has been worked out about a snapshot's rows. It goes when they do.
_derived: WeakKeyDictionary[Contents, dict[object, Any]] = WeakKeyDictionary()


class _TableSource(VectorSource):
    _unloaded: Sequence[ColumnTable] = ()
    _extents: Sequence[int] = ()

    def load_on_arrival(self, columns: Iterable[ColumnTable], extents: Array) -> None:
        """`extents` are those that the granules lie in, ascending."""
        if unloaded := [column for column in columns if column.unloaded]:
            self._extents = extents.tolist()
            self._unloaded = [column for column in unloaded if not column.unloaded.keys().isdisjoint(self._extents)]
        for state in self._states if self._unloaded else ():
            state[LOADED] = -1

    def emit_arrival(self, code: KernelEmitter, extent: Cell) -> None:
        loaded = code.word(self, LOADED).get()
        with code.when((loaded != 0) & (loaded != extent.get() + 1), rarely=True):
            code.ask(self, _TableSource._load, extent.get())

    def _load(self, worker: Worker, extent: int) -> None:
        after = bisect_right(self._extents, extent)
        load_extent(self._unloaded, extent, self._extents[after : after + len(self._states) - 1])
        self.state(worker)[LOADED] = extent + 1

    def keep_sample(self, count: int, rows: int) -> None:
        """One thread reads a sample, so the extents are loaded beforehand, by several."""
        super().keep_sample(count, rows)
        read_all([each.segments[extent] for each in self._unloaded for extent in set(self._granules[:, EXTENT])])

    def reader(self, number: int, word: Callable[[int], Value]) -> Reader:
        if self._columns[number][0] is not _LIVE:
            return super().reader(number, word)

        def is_live(row: Row) -> Datum:
            place = row.place(self)
            return truth(row.code.load(I32, word(0), place >> 5) >> (place & 31) & 1 == 0)

        return is_live


def _deletions(contents: Contents) -> tuple[Array, Array] | tuple[()]:
    """A description of each extent's bitmap, and the empty one that stands in where there is none."""
    bitmaps = contents.deleted()
    if all(bitmap is None for bitmap in bitmaps):
        return ()
    empty = padded(max(contents.extent_rows) // 8 + 1, np.uint8)
    empty[:] = 0
    return descriptions([Vector(Truth(), empty if bitmap is None else bitmap) for bitmap in bitmaps]), empty


def _bounds(segments: Sequence[Segment]) -> tuple[Array, Array]:
    forms: list[Any] = [segment.outline.form for segment in segments]
    return np.array([form.low for form in forms], np.int64), np.array([form.high for form in forms], np.int64)


def _cluster(granules: Array, segments: Sequence[Segment]) -> Array:
    """Move the start of each granule past the run of equal keys that it would split."""
    read_all([segments[extent] for extent in set(granules[:, EXTENT])])
    listed: list[tuple[int, int, int, int]] = []
    last_key = None
    for start, rows, extent, _ in granules.tolist():
        keys, base = segments[extent].vector.codes[start : start + rows], segments[extent].vector.base
        carried = int(np.searchsorted(keys, keys[0], "right")) if base + int(keys[0]) == last_key else 0
        listed += [(start, carried, extent, 1)] * (carried > 0)
        listed += [(start + carried, rows - carried, extent, 0)] * (carried < rows)
        last_key = base + int(keys[-1])
    return np.array(listed, np.int64).reshape(-1, 4)


@operator(Scan)
def open_scan(run: Run, scan: Scan, needed: Needed) -> Stream:
    contents = narrowed(run, scan, run.execution.contents(scan.relation))
    run.pinned.append(contents)
    if scan.stretch:
        run.pinned.append(contents := within(contents, scan.stretch))
    span = None if scan.on_each_instance else run.span
    if span and not scan.replicated and (share := getattr(contents, "share", None)):  # of a file's row groups
        contents, span = share(span.first, span.first + run.degree, span.degree), None
        run.pinned.append(contents)
    known = _derived.setdefault(contents, {})

    def derived(key: object, make: Callable[..., Any], *args: Any) -> Any:
        if (found := known.get(key)) is None:
            if len(known) > _MOST_DERIVED + 2 * len(scan.relation.fields):
                known.clear()
            found = known[key] = make(*args)
        return found

    uses = [(run.filters[use.id], use) for use in scan.join_filters if use.id in run.filters]
    needed |= columns_of((*scan.predicates, *(key for _, use in uses for key in use.keys)))
    positions: dict[Expr, int] = {column: position for column, position in scan.reads if column in needed}
    direct = _direct_read(run, contents, tuple(positions.values()), derived)
    if preload := getattr(contents, "preload", None):  # files are quicker to read for all the columns at once
        preload(positions.values())
    images = {column: contents.column(position) for column, position in positions.items()}
    columns: list[tuple[Expr, Form, int]] = [(column, image.form, image.code_bytes) for column, image in images.items()]
    stored = [derived(positions[column], ColumnTable, image.segments) for column, image in images.items()]
    tables = [each.words for each in stored]
    if deletions := derived("deleted", _deletions, contents):
        columns.append((_LIVE, Truth(), 0))
        tables.append(deletions[0])
    run.pinned.append((stored, deletions))

    forms = {column: form for column, form, _ in columns}
    lasting: set[Expr] = {column for column, image in images.items() if isinstance(image.form, Text)}
    branch = Branch(GranuleSource(run), forms, sum(contents.extent_rows), set() if direct else lasting)
    early = int(bool(uses) and _goes_first(scan, contents, uses[0][1]))
    _apply(run, branch, uses[:early])
    predicates = (_LIVE,) * bool(deletions) + scan.predicates
    tests = keep_where(run, branch, predicates, lambda: _apply(run, branch, uses[early:]))

    extents = np.arange(len(contents.extent_rows))
    for test in tests if len(extents) > 1 else ():
        if isinstance(test, InRange) and test.operand in images and isinstance(forms[test.operand], Fixed):
            lows, highs = derived(("bounds", positions[test.operand]), _bounds, images[test.operand].segments)
            extents = extents[test.may_hold(branch.inputs, lows[extents], highs[extents])]
    for key_filter, use in uses if len(extents) > 1 and not span else ():  # instances must list the same granules
        if use.keys[0] in images and isinstance(form := forms[use.keys[0]], Fixed) and form.bits <= 64:
            lows, highs = derived(("bounds", positions[use.keys[0]]), _bounds, images[use.keys[0]].segments)
            if lows.max() > highs.min():  # some extents lie apart
                extents = extents[key_filter.may_hold(form, lows[extents], highs[extents])]
    first, servers = (span.first, span.degree) if span else (0, run.degree)
    by_partition = scan.by_partition and servers > 1
    degree = 1 if scan.replicated or by_partition else servers
    cluster = dict(scan.reads)[scan.clustered_on] if scan.clustered_on and degree > 1 else None

    def make_granules() -> tuple[Array, int]:
        granules = split([(extent, contents.extent_rows[extent]) for extent in extents.tolist()], degree)
        granules = granules if cluster is None else _cluster(granules, contents.column(cluster).segments)
        return granules, int(granules[:, 1].sum())

    granules, rows = derived((degree, cluster, extents.tobytes()), make_granules)
    branch.source = _TableSource(run, tuple(columns), tables, granules, chained=cluster is not None)
    branch.source.load_on_arrival(stored, extents)
    if scan.replicated:
        branch.source.shares = [granules] * run.degree
    if by_partition:
        owners = np.array(contents.extent_places, np.int64)[granules[:, EXTENT]] % servers  # type: ignore[attr-defined]
        branch.source.shares = [granules[owners == first + worker.index] for worker in run.workers]
    elif span and not scan.replicated:
        branch.source.stretches = span.share(run, granules)
    if direct:
        from pxdb.operators.direct_scan import Stretches, by_extent

        own: list[Any] = [Stretches(share, direct, 1) for share in branch.source.shares or ()]
        own = own or [by_extent(granules, direct, pieces) for pieces in branch.source.stretches]
        branch.source.stretches = own or [Stretches(granules, direct, run.degree)] * run.degree
    copies = run.degree if scan.replicated else 1
    branch.work = branch.source_rows = rows * copies
    branch.most_rows *= copies
    return [branch]


def _direct_read(run: Run, contents: Any, positions: tuple[int, ...], derived: Callable[..., Any]) -> DirectRead | None:
    """Decide, and count, how a stored table is read."""
    if not isinstance(contents, TableContents):
        return None
    execution, size = run.execution, derived(("bytes", positions), bytes_of, contents, positions)
    if size <= execution.cache_bytes or contents.table.is_cached:
        execution.statistics[RESIDENT_SCANS] += 1
        return None
    execution.statistics[DIRECT_SCANS] += 1
    return DirectRead(contents, positions)


def _goes_first(scan: Scan, contents: Contents, use: FilterUse) -> bool:
    """Whether a join filter drops enough more rows than the predicates to be worth testing before them."""
    positions: dict[Expr, int] = dict(scan.reads)
    if not scan.predicates or not all(key in positions for key in use.keys):
        return False
    passing = scan.rows / max(contents.row_count * prod(each.selectivity for each in scan.join_filters), 1)
    is_cheap = len(use.keys) == 1 and contents.statistics(positions[use.keys[0]]).is_sorted
    return use.selectivity < passing if is_cheap else passing > _WEAK and use.selectivity < passing / 4


def _apply(run: Run, branch: Branch, uses: Sequence[tuple[Any, Any]]) -> None:
    for key_filter, use in uses:
        key_filter.apply(run, branch, use.keys)
        branch.applied.add((use.id, use.keys))


@operator(TempScan)
def open_temp_scan(run: Run, scan: TempScan, needed: Needed) -> Stream:
    stored, result = run.stored[scan.name]
    return [read_result(run, result, {column: stored.index(read) for column, read in scan.reads if column in needed})]


class _SeriesSource(GranuleSource):
    in_granule_order = True

    def __init__(self, run: Run, column: Column, form: Fixed, count: int) -> None:
        super().__init__(run)
        self.shape = self._column, self._form = column, form
        size = max(granule_rows(count, run.whole_degree), count // _MOST_SERIES_GRANULES)
        self._granules = np.zeros((-(-count // size), 4), np.int64)
        self._granules[:, 0] = starts = np.arange(1, count + 1, size)
        self._granules[:, 1] = np.minimum(size, count + 1 - starts)
        if run.span:
            self.stretches = run.span.share(run, self._granules)

    def parcels(self, worker: Worker) -> Iterator[object]:
        return self.read_all(worker, self._granules, shared=True)

    @contextmanager
    def emit(self, code: KernelEmitter) -> Iterator[Batch]:
        with self.batches(code, 1) as (batch, start, _):
            batch = batch.tracking(self, Steps(integer(min(self._form.bits, I64.bits)), start))
            yield batch.binding({self._column: lambda row: Datum(self._form, row.place(self))})


@operator(Series)
def open_series(run: Run, series: Series, needed: Needed) -> Stream:
    count = min(whole_number(run, series.count), MOST_ROWS)
    form = Fixed(1, max(count, 1)).rounded()
    return [Branch(_SeriesSource(run, series.column, form, count), {series.column: form}, count)]
