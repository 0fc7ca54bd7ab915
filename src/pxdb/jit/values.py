"""Machine types, and values whose Python operators emit instructions."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from pxdb.jit.emitter import Emitter


class Type:
    """There is one object for each type, so types compare by identity."""

    def __init__(self, name: str, bits: int) -> None:
        self.name, self.bits, self.is_float = name, bits, name == "double"

    def spelt(self, lanes: int) -> str:
        return self.name if lanes == 1 else f"<{lanes} x {self.name}>"

    def mangled(self, lanes: int) -> str:
        """As it appears in the name of an intrinsic."""
        return (f"v{lanes}" if lanes > 1 else "") + ("f64" if self.is_float else self.name)


@cache
def integer(bits: int) -> Type:
    return Type(f"i{bits}", bits)


I1, I8, I16, I32, I64, I128, I256 = map(integer, (1, 8, 16, 32, 64, 128, 256))
F64 = Type("double", 64)

Operand: TypeAlias = "Value | int | float"


class NotLanewise(Exception):
    """The code needs a branch, a call or an error check, so it must take one row at a time."""


class Value:
    """An integer, address (I64) or float, in one lane or several.

    Operators are signed and wrap around. Both sides have one type; a Python number takes the other side's, and a
    single lane is repeated to match. Float comparisons are false for NaN, except `!=`.
    """

    __slots__ = ("code", "constant", "lanes", "ref", "type")

    def __init__(self, code: Emitter, type: Type, ref: str, lanes: int = 1, constant: float | None = None) -> None:
        self.code = code
        self.type = type
        self.ref = ref
        self.lanes = lanes
        self.constant = constant  # the number, if it is known while emitting

    def __str__(self) -> str:
        return f"{self.type.name} {self.ref}" if self.lanes == 1 else f"<{self.lanes} x {self.type.name}> {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a kernel value is not known while emitting; use Emitter.when or Emitter.select")

    def _apply(self, operation: str, other: Operand, on_floats: str = "", result: Type | None = None) -> Value:
        is_alike = isinstance(other, Value) and other.type is self.type and other.lanes == self.lanes
        a, b = (self, other) if is_alike else self.code.matched(self, other)
        assert isinstance(b, Value)
        return self.code.emit(result or a.type, f"{on_floats if a.type.is_float else operation} {a}, {b.ref}", a.lanes)

    def _is_integer(self, other: Operand, number: int) -> bool:
        return isinstance(other, int) and other == number and not self.type.is_float

    def __add__(self, other: Operand) -> Value:
        return self if self._is_integer(other, 0) else self._apply("add", other, "fadd")

    def __sub__(self, other: Operand) -> Value:
        return self if self._is_integer(other, 0) else self._apply("sub", other, "fsub")

    def __rsub__(self, other: float) -> Value:
        return self.code.const(self.type, other) - self

    def __mul__(self, other: Operand) -> Value:
        return self if self._is_integer(other, 1) else self._apply("mul", other, "fmul")

    def __neg__(self) -> Value:
        return self.code.emit(self.type, f"fneg {self}", self.lanes) if self.type.is_float else 0 - self

    def __truediv__(self, other: Operand) -> Value:
        assert self.type.is_float
        return self._apply("", other, "fdiv")

    def _divide(self, operation: str, other: Operand) -> Value:
        assert self.type.bits <= 64, "LLVM would call a library routine that is not linked"
        if self.lanes > 1 and not isinstance(other, int) and getattr(other, "constant", None) is None:
            raise NotLanewise
        return self._apply(operation, other)

    def quotient(self, other: Operand, *, signed: bool = True) -> Value:
        """Rounds toward zero. A zero divisor, or the lowest integer over -1, kills the process."""
        return self._divide("sdiv" if signed else "udiv", other)

    def remainder(self, other: Operand, *, signed: bool = True) -> Value:
        return self._divide("srem" if signed else "urem", other)

    def __and__(self, other: Operand) -> Value:
        return self._apply("and", other)

    def __or__(self, other: Operand) -> Value:
        return self._apply("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self._apply("xor", other)

    def __invert__(self) -> Value:
        return self._apply("xor", -1)

    def __lshift__(self, other: Operand) -> Value:
        return self._apply("shl", other)

    def __rlshift__(self, other: int) -> Value:
        return self.code.const(self.type, other) << self

    def __rshift__(self, other: Operand) -> Value:
        return self._apply("ashr", other)

    def shift_right(self, other: Operand) -> Value:
        """Fills with zeros, where `>>` copies the sign."""
        return self._apply("lshr", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._apply("icmp eq", other, "fcmp oeq", I1)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._apply("icmp ne", other, "fcmp une", I1)

    def __lt__(self, other: Operand) -> Value:
        return self._apply("icmp slt", other, "fcmp olt", I1)

    def __le__(self, other: Operand) -> Value:
        return self._apply("icmp sle", other, "fcmp ole", I1)

    def __gt__(self, other: Operand) -> Value:
        return self._apply("icmp sgt", other, "fcmp ogt", I1)

    def __ge__(self, other: Operand) -> Value:
        return self._apply("icmp sge", other, "fcmp oge", I1)

    def below(self, other: Operand) -> Value:
        """Unsigned less-than."""
        return self._apply("icmp ult", other, result=I1)

    def _convert(self, operation: str, type: Type) -> Value:
        return self.code.emit(type, f"{operation} {self} to {type.spelt(self.lanes)}", self.lanes)

    def to(self, type: Type, *, signed: bool = True) -> Value:
        """The same number in another type. Narrowing drops high bits, and an I1 widens to 0 or 1."""
        if type == self.type:
            return self
        signed = signed and self.type != I1
        if type.is_float or self.type.is_float:
            assert type.bits <= 64 and self.type.bits <= 64, "LLVM would call a library routine that is not linked"
            if type.is_float:
                return self._convert("sitofp" if signed else "uitofp", type)
            name = f"fpto{'s' if signed else 'u'}i.sat.{type.mangled(self.lanes)}.{F64.mangled(self.lanes)}"
            return self.code.call_named(f"llvm.{name}", type, self, lanes=self.lanes)
        if self.constant is not None and signed and self.lanes == 1:
            return self.code.const(type, self.constant)
        return self._convert("trunc" if type.bits < self.type.bits else "sext" if signed else "zext", type)

    def bits_as(self, type: Type) -> Value:
        """The same bits in a type of the same width."""
        return self._convert("bitcast", type)

    def lane_bits(self) -> Value:
        """An I64 whose bit i is lane i of this I1."""
        packed = integer(self.lanes)
        return self.code.emit(packed, f"bitcast {self} to {packed.name}").to(I64, signed=False)

    def count_true(self) -> Value:
        """An I64 that says how many lanes of this I1 are set."""
        return self.to(I64) if self.lanes == 1 else self.code.intrinsic("ctpop", self.lane_bits())

    def lane(self, index: int) -> Value:
        return self.code.emit(self.type, f"extractelement {self}, i32 {index}")

    def halves(self) -> list[Value]:
        half, spelt = self.lanes // 2, self.type.spelt(self.lanes)
        picks = (", ".join(f"i32 {start + lane}" for lane in range(half)) for start in (0, half))
        shuffles = (f"shufflevector {self}, {spelt} poison, <{half} x i32> <{pick}>" for pick in picks)
        return [self.code.emit(self.type, shuffle, half) for shuffle in shuffles]
