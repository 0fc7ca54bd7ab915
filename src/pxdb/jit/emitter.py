"""Builds the text of one LLVM function.

Text is several times quicker to build than llvmlite's object model, and it is the kernel cache's key.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple, TypeVar

from pxdb.errors import Error, error
from pxdb.immutable import immutable
from pxdb.jit.compiler import Compiled, Effort, compile_function, has_avx512
from pxdb.jit.values import F64, I1, I8, I32, I64, NotLanewise, Operand, Type, Value

T = TypeVar("T")
_FLAGGED_INTRINSICS = ("abs", "ctlz", "cttz")  # these take a flag that makes an edge case undefined


class Variable:
    """A value that can change. It becomes a register."""

    def __init__(self, code: Emitter, type: Type, lanes: int) -> None:
        self._code, self.type, self._lanes = code, type, lanes
        self._place = code.reserve(type.spelt(lanes))

    def get(self) -> Value:
        return self._code.emit(self.type, f"load {self.type.spelt(self._lanes)}, ptr {self._place}", self._lanes)

    def set(self, value: Operand) -> None:
        value = self._code.repeated(self._code.operand(value, self.type), self._lanes)
        if value.lanes != self._lanes:
            raise NotLanewise
        self._code.line(f"store {value}, ptr {self._place}")

    def add(self, amount: Operand) -> None:
        self.set(self.get() + amount)


class Loop(NamedTuple):
    code: Emitter
    start: str
    end: str

    def leave_if(self, condition: Value) -> None:
        self.code.jump_if(condition, self.end)

    def repeat_if(self, condition: Value) -> None:
        self.code.jump_if(condition, self.start)

    def leave(self) -> None:
        self.code.jump(self.end)


class Emitter:
    def __init__(self, takes: tuple[Type, ...], returns: tuple[Type, ...]) -> None:
        self.args = tuple(Value(self, type, f"%a{i}") for i, type in enumerate(takes))
        self.active: Value | None = None  # in SIMD code, the lanes that hold a row
        self.is_straight = False  # whether the code must run for every row, whatever a condition says
        self.imports: dict[str, Routine] = {}
        self._returns = returns
        self._count = 0
        self._globals: dict[str, str] = {}
        self._unreachable = ""  # the label of the latest block that nothing leads to
        self._pointers: dict[str, str] = {}
        self._entry: list[str] = []
        self._lines: list[str] = []

    # Instructions and constants

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, type: Type, instruction: str, lanes: int = 1) -> Value:
        self._count += 1
        ref = f"%v{self._count}"
        self._lines.append(f"{ref} = {instruction}")
        return Value(self, type, ref, lanes)

    def const(self, type: Type, number: float) -> Value:
        if type.is_float:
            return Value(self, type, "0x" + struct.pack(">d", number).hex(), 1, number)
        number, half = int(number), 1 << type.bits - 1
        if type is I1:
            number &= 1
        elif not -half <= number < half:
            number = (number + half) % (2 * half) - half
        return Value(self, type, str(number), 1, number)

    def operand(self, value: Operand, type: Type) -> Value:
        if not isinstance(value, Value):
            return self.const(type, value)
        assert value.type is type, f"expected {type.name}, got {value}"
        return value

    def repeated(self, value: Value, lanes: int) -> Value:
        if value.lanes >= lanes:
            return value
        if value.constant is not None:
            return Value(self, value.type, f"splat ({value})", lanes, value.constant)
        spelt = value.type.spelt(lanes)
        first = self.emit(value.type, f"insertelement {spelt} poison, {value}, i32 0", lanes)
        return self.emit(value.type, f"shufflevector {first}, {spelt} poison, <{lanes} x i32> zeroinitializer", lanes)

    def matched(self, a: Value, b: Operand) -> tuple[Value, Value]:
        b = self.operand(b, a.type)
        return (a, b) if a.lanes == b.lanes else (self.repeated(a, b.lanes), self.repeated(b, a.lanes))

    def lane_numbers(self, type: Type, lanes: int) -> Value:
        return Value(self, type, "<" + ", ".join(f"{type.name} {i}" for i in range(lanes)) + ">", lanes)

    def select(self, condition: Value, yes: Operand, no: Operand, type: Type = I64) -> Value:
        """`type` matters only if both choices are Python numbers."""
        type = next((choice.type for choice in (yes, no) if isinstance(choice, Value)), type)
        a, b = self.matched(self.repeated(self.operand(yes, type), condition.lanes), no)
        return self.emit(type, f"select {condition}, {a}, {b}", a.lanes)

    def call_named(self, name: str, type: Type, *args: Value, lanes: int = 1) -> Value:
        return self.emit(type, self._call(name, type.spelt(lanes), *map(str, args)), lanes)

    def _call(self, name: str, result: str, *args: str) -> str:
        types = (arg[: arg.index(">") + 1] if arg[0] == "<" else arg.split()[0] for arg in args)
        self._globals[name] = f"declare {result} @{name}({', '.join(types)})"
        return f"call {result} @{name}({', '.join(args)})"

    def intrinsic(self, name: str, first: Value, *others: Operand) -> Value:
        """An LLVM intrinsic whose operands and result share a type: smin, umax, abs, ctpop, cttz, bswap, floor..."""
        lanes = max(arg.lanes for arg in (first, *others) if isinstance(arg, Value))
        args = [self.repeated(self.operand(arg, first.type), lanes) for arg in (first, *others)]
        if name in _FLAGGED_INTRINSICS:
            args.append(self.const(I1, 0))
        return self.call_named(f"llvm.{name}.{first.type.mangled(lanes)}", first.type, *args, lanes=lanes)

    def reduce(self, operation: str, value: Value) -> Value:
        """Combine the lanes with add, or, smin, smax, umin or umax."""
        if value.lanes == 1:
            return value
        return self.call_named(f"llvm.vector.reduce.{operation}.{value.type.mangled(value.lanes)}", value.type, value)

    def call(self, routine: Routine, *args: Operand) -> tuple[Value, ...]:
        values = [self.operand(arg, type) for arg, type in zip(args, routine.takes, strict=True)]
        self.require_one_lane(*values)
        self.imports[routine.name] = routine
        spelt = _result_type(routine.returns)
        result = self.emit(I64, self._call(routine.name, spelt, *map(str, values))).ref
        return tuple(self.emit(type, f"extractvalue {spelt} {result}, {i}") for i, type in enumerate(routine.returns))

    def call_address(self, function: Value, *args: Value) -> Value:
        """Call compiled code that returns one I64."""
        result = self.emit(
            I64, f"call {{i64}} {self._pointer(function).removeprefix('ptr ')}({', '.join(map(str, args))})"
        )
        return self.emit(I64, f"extractvalue {{i64}} {result.ref}, 0")

    # Memory. An address is an I64, and an element lies `index * stride` bytes past it.

    def reserve(self, spelt: str) -> str:
        place = self.fresh()
        self._entry.append(f"{place} = alloca {spelt}")
        return place

    def variable(self, type: Type, initial: Operand | None = None, lanes: int = 1) -> Variable:
        variable = Variable(self, type, lanes)
        if initial is not None:
            variable.set(initial)
        return variable

    def scratch(self, size: int) -> Value:
        """The address of uninitialised bytes that belong to this place in the code."""
        return self.emit(I64, f"ptrtoint ptr {self.reserve(f'[{size + 64} x i8], align 16')} to i64")

    def constant_bytes(self, data: bytes) -> Value:
        name = f"@data{len(self._globals)}"
        escaped = "\\" + (data + bytes(64)).hex("\\")
        self._globals[name] = f'{name} = private constant [{len(data) + 64} x i8] c"{escaped}", align 16'
        return Value(self, I64, f"ptrtoint (ptr {name} to i64)")

    def _pointer(self, address: Value, index: Operand = 0, stride: int = 1) -> str:
        """As an instruction takes it, with its type. Most of a kernel's lines come from here."""
        spelt, lines = "ptr" if address.lanes == 1 else f"<{address.lanes} x ptr>", self._lines
        self._count = count = self._count + 1
        if (pointer := self._pointers.get(address.ref)) is None:
            lines.append(f"{(pointer := f'%p{count}')} = inttoptr {address} to {spelt}")
        if isinstance(index, Value):
            lines.append(f"%q{count} = getelementptr [{stride} x i8], {spelt} {pointer}, {index}")
            return f"{spelt} %q{count}" if index.lanes == 1 else f"<{index.lanes} x ptr> %q{count}"
        if not index:
            return f"{spelt} {pointer}"
        lines.append(f"%q{count} = getelementptr i8, {spelt} {pointer}, i64 {index * stride}")
        return f"{spelt} %q{count}"

    def keep_pointer(self, argument: Value) -> None:
        """For an argument that is an address in constant use."""
        self._pointers[argument.ref] = pointer = self.fresh()
        self._entry.append(f"{pointer} = inttoptr {argument} to ptr")

    def load(self, type: Type, address: Value, index: Operand = 0, stride: int = 0, lanes: int = 1) -> Value:
        """Read an element, or `lanes` adjacent ones. An address or index of several lanes gathers the active ones."""
        pointer = self._pointer(address, index, stride or type.bits // 8)
        if pointer[0] != "<":
            return self.emit(type, f"load {type.spelt(lanes)}, {pointer}, align 1", lanes)
        if type.bits > 64:
            raise NotLanewise
        lanes = max(address.lanes, index.lanes if isinstance(index, Value) else 1)
        fetched = type if type.bits >= 32 else I32  # there are no narrower gathers
        active = self.repeated(self.const(I1, 1) if self.active is None else self.active, lanes)
        name, spelt = f"llvm.masked.gather.{fetched.mangled(lanes)}.v{lanes}p0", fetched.spelt(lanes)
        args = pointer, "i32 1", str(active), f"{spelt} zeroinitializer"
        return self.emit(fetched, self._call(name, spelt, *args), lanes).to(type)

    def load_near(self, address: Value, index: Value) -> Value:
        """Gather I32s whose indexes often lie just past the first lane's, as those of sorted keys do."""
        if index.lanes != 16 or self.active is None or not has_avx512():
            return self.load(I32, address, index)
        offsets, loaded = index - index.lane(0), self.variable(I32, lanes=16)
        was_straight, self.is_straight = self.is_straight, False  # both ways are safe for every row
        with self.block() as block:
            with self.when((~offsets.below(16) & self.active).lane_bits() != 0):
                loaded.set(self.load(I32, address, index))
                block.leave()
            window = self.load(I32, address, index.lane(0), lanes=16)
            loaded.set(self.call_named("llvm.x86.avx512.permvar.si.512", I32, window, offsets, lanes=16))
        self.is_straight = was_straight
        return loaded.get()

    def store(self, value: Value, address: Value, index: Operand = 0, stride: int = 0) -> None:
        pointer = self._pointer(address, index, stride or value.type.bits // 8)
        if self.is_straight or pointer[0] == "<":
            raise NotLanewise
        self._lines.append(f"store {value}, {pointer}, align 1")

    def store_selected(self, value: Value, keep: Value, address: Value, index: Value) -> None:
        """Store the kept lanes side by side. The elements after them, up to a whole word, may be overwritten."""
        if value.lanes == 1:
            self.store(value, address, index)
        elif value.lanes * value.type.bits > 512:
            # Left to split a wide compress itself, LLVM emits an aligned store to an unaligned address.
            first, second = keep.halves()
            self.store_selected(value.halves()[0], first, address, index)
            index = index + self.intrinsic("ctpop", first.lane_bits()).to(index.type)
            self.store_selected(value.halves()[1], second, address, index)
        elif has_avx512():
            name = f"llvm.experimental.vector.compress.{value.type.mangled(value.lanes)}"
            rest = Value(self, value.type, "zeroinitializer", value.lanes)
            self.store(self.call_named(name, value.type, value, keep, rest, lanes=value.lanes), address, index)
        else:
            bits = keep.lane_bits().to(index.type)
            for lane in range(value.lanes):
                self.store(value.lane(lane), address, index)
                index = index + (bits >> lane & 1)

    def atomic(self, operation: str, address: Value, value: Value) -> Value:
        """Apply add, or or xchg to an aligned word, and return what it held."""
        pointer = self._pointer(address)
        return self.emit(value.type, f"atomicrmw {operation} {pointer}, {value} monotonic")

    def load_fresh(self, address: Value) -> Value:
        """Read an I64 that another thread may write."""
        return self.emit(I64, f"load atomic i64, {self._pointer(address)} monotonic, align 8")

    def prefetch(self, address: Value) -> None:
        self.require_one_lane(address)
        self.line(self._call("llvm.prefetch.p0", "void", self._pointer(address), "i32 0", "i32 3", "i32 1"))

    def copy(self, target: Value, source: Value, size: Operand) -> None:
        """memcpy: exact, and a library call unless the size is a small constant."""
        size = self.operand(size, I64)
        self.require_one_lane(target, source, size)
        pointers = self._pointer(target), self._pointer(source)
        self.line(self._call("llvm.memcpy.p0.p0.i64", "void", *pointers, str(size), "i1 false"))

    def fill(self, target: Value, byte: Operand, size: Operand) -> None:
        byte, size = self.operand(byte, I8), self.operand(size, I64)
        self.require_one_lane(target, byte, size)
        pointer = self._pointer(target)
        self.line(self._call("llvm.memset.p0.i64", "void", pointer, str(byte), str(size), "i1 false"))

    # Control flow

    def require_one_lane(self, *values: Value) -> None:
        if self.is_straight:
            raise NotLanewise
        for value in values:
            if value.lanes > 1:
                raise NotLanewise

    def attempt(self, build: Callable[[], T]) -> T | None:
        """Emit code that has no branch, call, store or error. If it needs one, emit nothing and return None."""
        was_straight, self.is_straight, mark = self.is_straight, True, len(self._lines)
        try:
            return build()
        except NotLanewise:
            if was_straight:
                raise
            del self._lines[mark:]
            return None
        finally:
            self.is_straight = was_straight

    def label(self, name: str) -> None:
        """Start a block, which the code before it falls into."""
        self.require_one_lane()
        if self._lines and self._lines[-1] is self._unreachable:
            self._lines[-1] = f"{name}:"
        else:
            self._lines += (f"br label %{name}", f"{name}:")

    def _end_block(self, terminator: str) -> None:
        self._unreachable = f"{self.fresh('b')}:"
        self._lines += (terminator, self._unreachable)

    def jump(self, label: str) -> None:
        self._end_block(f"br label %{label}")

    def jump_if(self, condition: Value, label: str, *, likely: bool | None = None) -> None:
        self.require_one_lane(condition)
        rest = self.fresh("b")
        weights = "" if likely is None else f", !prof !{int(likely)}"
        self._lines += (f"br {condition}, label %{label}, label %{rest}{weights}", f"{rest}:")

    @contextmanager
    def when(self, condition: Value, *, rarely: bool = False) -> Iterator[None]:
        self.require_one_lane(condition)
        body, end = self.fresh("b"), self.fresh("b")
        self._lines += (f"br {condition}, label %{body}, label %{end}{', !prof !0' * rarely}", f"{body}:")
        yield
        self.label(end)

    @contextmanager
    def loop(self) -> Iterator[Loop]:
        """Repeat the body until it leaves."""
        loop = Loop(self, self.fresh("b"), self.fresh("b"))
        self.label(loop.start)
        yield loop
        self.jump(loop.start)
        self.label(loop.end)

    @contextmanager
    def block(self) -> Iterator[Loop]:
        """Run the body once. It may leave early, which makes if-else chains."""
        with self.loop() as loop:
            yield loop
            loop.leave()

    @contextmanager
    def count(self, start: Operand, stop: Value, step: int = 1) -> Iterator[Value]:
        """Run the body for start, start + step and so on, below `stop`."""
        counter = self.variable(stop.type, start)
        with self.loop() as loop:
            index = counter.get()
            loop.leave_if(index >= stop)
            yield index
            counter.set(index + step)

    def fail_if(self, condition: Value, failure: Callable[..., Error], *details: Value) -> None:
        """Stop the statement with `failure(*details)`. A routine cannot: it returns a flag for its caller to test."""
        raise NotImplementedError

    def raise_if(self, condition: Value, code: int, message: str) -> None:
        self.fail_if(condition, lambda: error(code, message))

    def finish(self, *results: Operand) -> None:
        """Return from the function."""
        spelt, packed = _result_type(self._returns), "poison"
        for i, (result, type) in enumerate(zip(results, self._returns, strict=True)):
            packed = self.emit(type, f"insertvalue {spelt} {packed}, {self.operand(result, type)}, {i}").ref
        self._end_block(f"ret {spelt} {packed}")

    def text(self) -> str:
        header = f"define {_result_type(self._returns)} @main({', '.join(map(str, self.args))}) #0 {{"
        footer = (
            "unreachable\n}",
            'attributes #0 = { nounwind "min-legal-vector-width"="512" "probe-stack"="inline-asm" }',
            '!0 = !{!"branch_weights", i32 1, i32 2000}',
            '!1 = !{!"branch_weights", i32 2000, i32 1}',
        )
        return "\n".join((*self._globals.values(), header, *self._entry, *self._lines, *footer))

    def compile(self, effort: Effort) -> Compiled:
        return compile_function(self.text(), effort, {name: each.compiled for name, each in self.imports.items()})


def _result_type(types: tuple[Type, ...]) -> str:
    return "{" + ", ".join(type.name for type in types) + "}"


@immutable()
class Routine:
    """A function that is compiled once, when first needed, and that any kernel may call."""

    name: str
    takes: tuple[Type, ...]
    returns: tuple[Type, ...]
    body: Callable[..., None]

    @cached_property
    def compiled(self) -> Compiled:
        code = Emitter(self.takes, self.returns)
        self.body(code, *code.args)
        return code.compile(Effort.TUNED)

    def __call__(self, *args: int) -> int:
        """Call from Python, without the GIL, a routine that takes I64s and returns one."""
        assert F64 not in self.takes and self.returns == (I64,)
        return self.compiled.call(*args)


def routine(takes: tuple[Type, ...], returns: tuple[Type, ...]) -> Callable[[Callable[..., None]], Routine]:
    """Declare a routine. Its body gets an emitter and the arguments, and ends each path with `finish`."""
    return lambda body: Routine(f"{body.__module__}.{body.__name__}", takes, returns, body)
