"""The kernel protocol: a compiled function that can return to Python with a request, and carry on afterwards.

A kernel takes one argument, its frame. Whatever must outlive a suspension is kept there, and nothing in a register,
so resuming is a jump. The code is a chain of short loops over one batch of rows, called sweeps.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pxdb.errors import Error
from pxdb.immutable import immutable
from pxdb.jit.compiler import Compiled, Effort
from pxdb.jit.emitter import Emitter, Variable
from pxdb.jit.values import I64, Operand, Type, Value

T = TypeVar("T")
Words: TypeAlias = Any  # a ctypes array of int64

LANES = 16
_MOST_TUNED_LINES = 20_000  # past this, LLVM's time grows faster than the code
_MOST_BLOCK_LINES = 200  # and so it does in a long run of code with no branch
_MOST_STACK_BYTES = 1 << 18
_MOST_DETAILS = 4  # a frame starts with the place to resume at, and then a request's details


def words(count: int) -> Words:
    """Zeroed state that both Python and kernels use."""
    return (ctypes.c_int64 * count)()


class Cell:
    """A place in memory. Its address is worked out at each use, so it stays valid across suspensions."""

    def __init__(self, code: Emitter, base: Callable[[], Value], offset: int, type: Type = I64) -> None:
        self._code, self._base, self._offset, self.type = code, base, offset, type

    def get(self) -> Value:
        return self._code.load(self.type, self._base(), self._offset, 1)

    def set(self, value: Operand) -> None:
        self._code.store(self._code.operand(value, self.type), self._base(), self._offset, 1)

    def add(self, amount: Operand) -> None:
        self.set(self.get() + amount)


class Request(NamedTuple):
    """Python work that a kernel asks for: `serve(owner, worker, *details)`. With no owner, `serve(*details)` fails."""

    owner: int | None
    serve: Callable[..., Any]
    details: int


@dataclass
class Sweep:
    """A loop over a batch, with the code that runs once before it."""

    code: KernelEmitter
    preamble: list[str]
    position: Cell
    end: str
    pending: Variable
    index: Value = field(init=False)
    hoisted: dict[Hashable, Any] = field(default_factory=dict)
    carried: list[tuple[Cell, Variable]] = field(default_factory=list)
    suspends: bool = False

    def stop(self) -> None:
        """Leave the loop, with `position` at the current row."""
        self.position.set(self.index)
        self.code.jump(self.end)


@immutable()
class Kernel:
    compiled: Compiled
    effort: Effort
    frame_bytes: int
    header_words: int  # the start of the frame, which holds cells, inputs and state addresses
    requests: list[Request]
    inputs: dict[Hashable, int]  # where each input goes, by word
    constants: dict[int, int]
    states: dict[int, int]  # where the address of each owner's state goes


class KernelEmitter(Emitter):
    def __init__(self, owners: list[Any], effort: Effort, batch_rows: int) -> None:
        super().__init__((I64,), (I64,))
        self.keep_pointer(self.args[0])
        self.effort, self.batch_rows = effort, batch_rows
        self.lanes = LANES if effort is Effort.TUNED else 1
        self._owners = {id(owner): number for number, owner in enumerate(owners)}
        self._words = 1 + _MOST_DETAILS
        self._array_bytes = self._scratch_bytes = 0
        self._requests: list[Request] = []
        self._inputs: dict[Hashable, int] = {}
        self._constants: dict[int, int] = {}
        self._states: dict[int, int] = {}
        self._resumptions: list[str] = []
        self._sweep: Sweep | None = None

    # The frame. Its words lie after the frame's address, and its arrays before it.

    def _new_word(self) -> int:
        self._words += 1
        return self._words - 1

    def _word_cell(self, word: int) -> Cell:
        return Cell(self, lambda: self.args[0], word * 8)

    def cell(self, initial: Operand | None = None) -> Cell:
        cell = self._word_cell(self._new_word())
        if initial is not None:
            cell.set(initial)
        return cell

    def array(self, item_bytes: int) -> Callable[[], Value]:
        """Room for one item for each row of a batch. The result emits its address."""
        self._array_bytes += (self.batch_rows + 64) * item_bytes
        offset = self._array_bytes
        return lambda: self.args[0] - offset

    def scratch(self, size: int) -> Value:
        """A thread's stack is small, so a kernel that builds many texts keeps the rest of them in its frame."""
        self._scratch_bytes += size
        if self._scratch_bytes <= _MOST_STACK_BYTES:
            return super().scratch(size)
        self._array_bytes += size + 127 & -64
        return self.args[0] - self._array_bytes

    def input(self, key: Hashable, constant: int | None = None) -> Value:
        """A word that each execution supplies under `key`, or that is `constant` but must stay out of the code."""
        return self.hoisted(("input", key), self.input_cell(key, constant).get)

    def input_cell(self, key: Hashable, constant: int | None = None) -> Cell:
        if key not in self._inputs:
            self._inputs[key] = self._new_word()
            if constant is not None:
                self._constants[self._inputs[key]] = constant
        return self._word_cell(self._inputs[key])

    def state(self, owner: object) -> Value:
        """The address of the words that `owner` keeps for the running server."""
        number = self._owners[id(owner)]
        if number not in self._states:
            self._states[number] = self._new_word()
        return self.hoisted(("state", number), self._word_cell(self._states[number]).get)

    def word(self, owner: object, index: int) -> Cell:
        return Cell(self, lambda: self.state(owner), index * 8)

    def setting(self, owner: object, index: int) -> Value:
        """A word of state that only Python changes."""
        return self.hoisted(("setting", id(owner), index), self.word(owner, index).get)

    # Sweeps

    @contextmanager
    def sweep(self, count: Cell, lanes: int = 1, position: Cell | None = None) -> Iterator[Sweep]:
        """Loop over rows, from `position` if it is given, which is then left at the first row not done."""
        restart, preamble = self.fresh("b"), self._lines
        start = position or self.cell(0)
        self.label(restart)
        self._sweep = sweep = Sweep(self, preamble, start, self.fresh("b"), self.variable(I64, 0))
        first, stop = start.get(), count.get()
        self._lines = []
        try:
            with self.count(first, stop, lanes) as sweep.index:
                yield sweep
            if position:
                position.set(stop)
            self.label(sweep.end)
        finally:
            preamble += self._lines
            self._lines, self._sweep, self.active = preamble, None, None
        for cell, variable in sweep.carried:
            cell.set(variable.get())
        if sweep.suspends:
            with self.when((pending := sweep.pending.get()) != 0):
                self._suspend(pending)
                self.jump(restart)

    @contextmanager
    def discarded(self) -> Iterator[None]:
        """Emit code only to learn something about it."""
        lines, self._lines = self._lines, []
        try:
            yield
        finally:
            self._lines = lines

    def hoisted(self, key: Hashable, build: Callable[[], T]) -> T:
        """Emit branch-free code once, before the current sweep."""
        sweep = self._sweep
        if sweep is None:
            return build()
        if key not in sweep.hoisted:
            saved = self._lines, self.is_straight
            self._lines, self.is_straight = sweep.preamble, False
            try:
                sweep.hoisted[key] = build()
            finally:
                self._lines, self.is_straight = saved
        return sweep.hoisted[key]  # type: ignore[no-any-return]

    def carried(self, cell: Cell) -> Variable:
        """A cell that stays in a register during the current sweep."""
        assert self._sweep is not None
        variable = self.hoisted(cell, lambda: self.variable(cell.type, cell.get()))
        self._sweep.carried.append((cell, variable))
        return variable

    # Suspending

    def _request(self, owner: object, serve: Callable[..., Any], details: tuple[Value, ...]) -> int:
        assert len(details) <= _MOST_DETAILS
        for word, detail in enumerate(details, 1):
            self._word_cell(word).set(detail.to(I64))
        self._requests.append(Request(None if owner is None else self._owners[id(owner)], serve, len(details)))
        return len(self._requests)

    def _suspend(self, request: Operand) -> None:
        self._resumptions.append(self.fresh("b"))
        self._word_cell(0).set(len(self._resumptions))
        self.finish(request)
        self.label(self._resumptions[-1])

    def ask(self, owner: object, serve: Callable[..., Any], *details: Value) -> None:
        """Between sweeps, have Python serve a request. Every Value emitted so far is then void."""
        assert self._sweep is None
        self._suspend(self._request(owner, serve, details))

    def ask_if(self, condition: Value, owner: object, serve: Callable[..., Any], *details: Value) -> None:
        """Within a sweep, have Python serve a request, and then start the current row again."""
        assert self._sweep is not None
        self._sweep.suspends = True
        with self.when(condition, rarely=True):
            self._sweep.pending.set(self._request(owner, serve, details))
            self._sweep.stop()

    def fail_if(self, condition: Value, failure: Callable[..., Error], *details: Value) -> None:
        with self.when(condition, rarely=True):
            self.finish(self._request(None, failure, details))

    def build(self) -> Kernel:
        self._word_cell(0).set(0)
        self.finish(0)
        body, self._lines = self._lines, []
        if len(body) > (_MOST_TUNED_LINES if self.effort is Effort.TUNED else 4 * _MOST_BLOCK_LINES):
            for at in range(0, len(body), _MOST_BLOCK_LINES):
                if not body[at].endswith(":"):
                    body[at] = f"br label %cut{at}\ncut{at}:\n{body[at]}"
        cases = " ".join(f"i64 {number}, label %{label}" for number, label in enumerate(self._resumptions, 1))
        self._lines += (f"switch {self._word_cell(0).get()}, label %start [{cases}]", "start:", *body)
        inputs = {key: word for key, word in self._inputs.items() if word not in self._constants}
        size = self._array_bytes + self._words * 8
        compiled = self.compile(self.effort if len(body) <= _MOST_TUNED_LINES else Effort.QUICK)
        return Kernel(compiled, self.effort, size, self._words, self._requests, inputs, self._constants, self._states)
