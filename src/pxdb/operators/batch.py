"""A batch of rows inside a kernel, as the emitting code sees it.

A batch holds no values. It holds *tracks*: for each row, its place in the scanned extent, the address of its match in
each join, and so on. A column is read through its track only when an expression needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field, replace
from typing import Any, TypeAlias

from pxdb.immutable import immutable
from pxdb.jit.values import I1, I32, Type, Value
from pxdb.operators.evaluation import evaluate
from pxdb.planner.expressions import Expr
from pxdb.running import check_stop
from pxdb.runtime.datum import Datum
from pxdb.runtime.kernel import Cell, KernelEmitter, Sweep

Reader: TypeAlias = "Callable[[Row], Datum]"


@immutable()
class Steps:
    """A track whose entry i is start + i * stride."""

    type: Type
    start: Cell
    stride: int = 1


@immutable()
class Listed:
    """A track that is stored in the frame."""

    type: Type
    address: Callable[[], Value]

    @staticmethod
    def new(code: KernelEmitter, type: Type) -> Listed:
        return Listed(type, code.array(type.bits // 8))


@immutable()
class Batch:
    code: KernelEmitter
    count: Cell
    tracks: dict[object, Steps | Listed]
    bindings: dict[Expr, Reader | Expr]  # how to get a column, or a quicker way to get an expression
    granule: Cell  # which of the source's granules the rows come from
    fetch_ahead: Callable[[Row], None] | None = None  # for the first filter to call, while it has time to spare
    filtered_from: tuple[Batch, Batch, Callable[[Row], Value]] | None = None  # before and after a SIMD filter
    notes: dict[object, object] = field(default_factory=dict)  # from one step to a later one

    @property
    def is_dense(self) -> bool:
        """Whether the rows are adjacent in their columns, so that SIMD needs no gathers."""
        return all(isinstance(track, Steps) and track.stride == 1 for track in self.tracks.values())

    def unfiltered(self) -> tuple[Batch, Callable[[Row], Value]]:
        """The adjacent rows that one SIMD filter picked these from, with its test. Failing that, these rows."""
        if self.filtered_from is not None:
            before, after, condition = self.filtered_from
            if after.count is self.count and after.tracks is self.tracks:
                return replace(self, count=before.count, tracks=before.tracks), condition
        return self, lambda _: self.code.const(I1, 1)

    def binding(self, more: Mapping[Any, Reader | Expr]) -> Batch:
        return replace(self, bindings={**self.bindings, **more})

    def tracking(self, origin: object, track: Steps | Listed) -> Batch:
        return replace(self, tracks={**self.tracks, origin: track})

    def emptied(self, *, in_place: bool) -> Batch:
        """A batch with no rows yet, to which rows of this one can be copied."""
        tracks: dict[object, Steps | Listed] = {
            origin: track if in_place and isinstance(track, Listed) else Listed.new(self.code, track.type)
            for origin, track in self.tracks.items()
        }
        return replace(self, count=self.code.cell(0), tracks=tracks, fetch_ahead=None)

    @contextmanager
    def rows(self, lanes: int = 1, position: Cell | None = None) -> Iterator[Row]:
        code = self.code
        with code.sweep(self.count, lanes, position) as sweep:
            if lanes > 1:
                left = code.hoisted(self.count, self.count.get) - sweep.index
                code.active = code.lane_numbers(I32, lanes) < left.to(I32)
            yield Row(self, sweep, lanes)

    def is_lanewise(self, build: Callable[[Row], object]) -> bool:
        """Whether `build` can emit its code for a SIMD word of rows."""
        code = self.code
        if code.lanes == 1:
            return False
        with code.discarded(), self.rows(code.lanes) as row:
            return code.attempt(lambda: (build(row),)) is not None

    def where(self, condition: Callable[[Row], Value], lanes: int = 1) -> Batch:
        """The rows that meet a condition, picked out with no branch. This batch is used up."""
        code, kept = self.code, self.emptied(in_place=True)
        with self.rows(lanes) as row:
            count = code.carried(kept.count)
            if lanes > 1 and self.fetch_ahead is not None:
                self.fetch_ahead(row)
            keep = condition(row)
            if code.active is not None:
                keep = keep & code.active
            row.copy_to(kept, count.get(), keep)
            count.add(keep.count_true())
        return replace(kept, filtered_from=(self, kept, condition)) if lanes > 1 and self.is_dense else kept


class Row:
    """One row of a batch, or a SIMD word of adjacent ones. It emits each expression once."""

    def __init__(self, batch: Batch, sweep: Sweep, lanes: int) -> None:
        self.code, self.batch, self.sweep, self.lanes = batch.code, batch, sweep, lanes
        self.index = sweep.index
        self.known: dict[object, Datum | Value] = {}

    def span(self, origin: object) -> tuple[Value, int]:
        """An index for `Emitter.load`, and its `lanes`: adjacent rows need no gather."""
        track = self.batch.tracks[origin]
        if isinstance(track, Steps) and track.stride == 1:
            return self.code.hoisted(track.start, track.start.get) + self.index, self.lanes
        return self.place(origin), 1

    def place(self, origin: object) -> Value:
        """This row's entry in a track."""
        if origin not in self.known:
            code, track = self.code, self.batch.tracks[origin]
            if isinstance(track, Listed):
                entry = code.load(track.type, track.address(), self.index, lanes=self.lanes)
            else:
                entry = (code.hoisted(track.start, track.start.get) + self.index * track.stride).to(track.type)
                if self.lanes > 1:
                    entry = code.lane_numbers(track.type, self.lanes) * track.stride + entry
            self.known[origin] = entry
        return self.known[origin]  # type: ignore[return-value]

    def value(self, expr: Expr) -> Datum:
        if expr not in self.known:
            binding = self.batch.bindings.get(expr)
            if binding is None:
                check_stop()
                self.known[expr] = evaluate(self, expr)
            else:
                self.known[expr] = self.value(binding) if isinstance(binding, Expr) else binding(self)
        return self.known[expr]  # type: ignore[return-value]

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Around code that may not run, whose values must not be reused after it."""
        count = len(self.known)
        try:
            yield
        finally:
            self._forget_after(count)

    def _forget_after(self, count: int) -> None:
        while len(self.known) > count:
            self.known.popitem()

    def attempt(self, build: Callable[[], Datum]) -> Datum | None:
        """The value, if it can be computed for every row with no branch and no risk of an error."""
        count = len(self.known)
        if (datum := self.code.attempt(build)) is None:
            self._forget_after(count)
        return datum

    def copy_to(self, target: Batch, position: Value, keep: Value | None = None) -> None:
        code = self.code
        for origin in self.batch.tracks:
            if isinstance(track := target.tracks.get(origin), Listed):
                kept = code.const(I1, 1) if keep is None else keep
                code.store_selected(self.place(origin), kept, track.address(), position)
