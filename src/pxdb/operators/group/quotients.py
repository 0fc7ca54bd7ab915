"""Aggregates of a / b, without a 38-digit division for each row.

SUM works each quotient out in limbs of 15 digits at a fixed scale, which gives even the smallest one 38 digits. The
limbs are summed as integers, and the total is rounded once. MIN and MAX keep the best fraction, and divide at the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from math import prod
from operator import mul

from pxdb.functions import arithmetic
from pxdb.functions.nulls import any_null, nulled, unless_null
from pxdb.functions.resolution import function_named
from pxdb.immutable import immutable
from pxdb.jit.emitter import Emitter
from pxdb.jit.values import F64, I1, I8, I32, I64, I128, Value
from pxdb.operators.group.accumulators import Accumulator, KeepText, accumulator
from pxdb.planner.expressions import Aggregate, Call, Case, Expr, Literal
from pxdb.planner.plan import Group
from pxdb.runtime import decimals
from pxdb.runtime.bounded import Rounding
from pxdb.runtime.datum import Datum
from pxdb.runtime.kernel import KernelEmitter
from pxdb.types.datatypes import BOOLEAN, NUMBER
from pxdb.types.forms import Fixed, Form, Wide

_LIMB_DIGITS, _SHORT_DIGITS = 15, 18
_GUARD_DIGITS = 5  # these take up the errors of the last limbs, and are dropped from the total


def arguments_of(aggregate: Aggregate, node: Group) -> tuple[Expr, ...]:
    """What the accumulator is given: for a quotient, the dividend, the divisor and any factors; for LN(x), x."""
    name, args = aggregate.function.name, aggregate.args
    if name in ("MIN", "MAX"):
        return args[0].children if arithmetic.is_quotient(args[0]) else args
    if name not in ("SUM", "COUNT") or not args:
        return args
    if not (parts := args[0].children if is_logarithm(args[0]) else _as_fraction(args[0])):
        return args
    if name == "SUM":
        return parts
    if not any(other.function.name == "SUM" and other.args == args for _, other in node.aggregates):
        return args
    # The COUNT in an AVG needs only the NULLs, since its SUM reports any error.
    missing = (Call(function_named("IS NULL", NUMBER), (part,), BOOLEAN) for part in parts[1:])
    branches = tuple((test, Literal(None, NUMBER)) for test in missing)
    return (Case(branches, parts[0], NUMBER),) if branches else parts


def is_logarithm(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function.name == "LN" and expr.type == NUMBER


def _as_fraction(expr: Expr) -> tuple[Expr, ...] | None:
    """The parts of a / b * c."""
    if not isinstance(expr, Call) or expr.type != NUMBER:
        return None
    if arithmetic.is_quotient(expr):
        return expr.args
    if expr.function.name == "*":
        for part, factor in (expr.args, expr.args[::-1]):
            if fraction := _as_fraction(part):
                return *fraction, factor
    return None


def quotient_accumulator(name: str, parts: Sequence[Form], may_be_empty: bool) -> Accumulator:
    form = Wide(any(part.nullable for part in parts) or may_be_empty)
    if len(fixed := [part for part in parts if isinstance(part, Fixed)]) == len(parts):
        divisor = fixed.pop(1)
        above, below = (len(str(prod(max(each.high, -each.low) for each in side))) for side in (fixed, [divisor]))
        scale = sum(each.scale for each in fixed)
        if name == "SUM" and above <= _LIMB_DIGITS and below <= _SHORT_DIGITS:
            limbs = (above + below + decimals.DIGITS + _GUARD_DIGITS) // _LIMB_DIGITS + 1
            return _LimbSum(form, limbs=limbs, places=_LIMB_DIGITS - above, scale=scale - divisor.scale)
        if name != "SUM" and max(above, below) <= _SHORT_DIGITS:
            return _BestFraction(form, is_least=name == "MIN", scales=(scale, divisor.scale))
    return _OfWideQuotients(form, name=name)


@immutable()
class _OfWideQuotients(Accumulator):
    name: str = "SUM"

    def update(self, code: KernelEmitter, record: Value, keep_text: KeepText, *args: Datum) -> None:
        dividend, divisor, *factors = args
        arithmetic.check_divisor(code, dividend, divisor)
        quotient = decimals.divide(code, dividend, divisor)
        quotient = nulled(code, reduce(partial(decimals.multiply, code), factors, quotient), any_null(*args))
        plain = accumulator(self.name, quotient.form, 0, self.form.nullable)
        replace(plain, offset=self.offset).update(code, record, keep_text, quotient)


@immutable()
class _BestFraction(Accumulator):
    """A dividend and a positive divisor, or zeros."""

    is_least: bool = False
    scales: tuple[int, int] = (0, 0)
    size = 16

    def _held(self, code: Emitter, record: Value) -> list[Value]:
        return [code.load(I64, record + self.offset, word) for word in (0, 1)]

    def update(self, code: KernelEmitter, record: Value, keep_text: KeepText, *args: Datum) -> None:
        arithmetic.check_divisor(code, *args)
        dividend, divisor = (arg.value.to(I64) for arg in args)
        dividend, divisor = code.select(divisor < 0, -dividend, dividend), code.intrinsic("abs", divisor)
        held_dividend, held_divisor = self._held(code, record)
        new, old = dividend.to(I128) * held_divisor.to(I128), held_dividend.to(I128) * divisor.to(I128)
        with code.when(unless_null(new <= old if self.is_least else new >= old, *args)):
            code.store(dividend, record + self.offset)
            code.store(divisor, record + self.offset, 1)

    def read(self, code: Emitter, record: Value) -> Datum:
        held, most = self._held(code, record), 10**_SHORT_DIGITS - 1
        parts = (Datum(Fixed(-most, most, scale), value) for value, scale in zip(held, self.scales, strict=True))
        return nulled(code, decimals.divide(code, *parts), held[1] == 0 if self.form.nullable else None)


@immutable()
class _LimbSum(Accumulator):
    """An I128 for each limb, then a byte that says whether there has been a value."""

    limbs: int = 0
    places: int = 0  # of the two integers' quotient, in the first limb
    scale: int = 0  # of that quotient
    is_lanewise = True

    @property
    def size(self) -> int:
        return 16 * self.limbs + 8

    def update(self, code: KernelEmitter, record: Value, keep_text: KeepText, *args: Datum) -> None:
        null = any_null(*args)
        present = code.const(I1, 1) if null is None else ~null
        present = present if code.active is None else present & code.active
        # In a sum, whose last digit is not defined anyway, a / b * c may be (a * c) / b.
        dividend, divisor, *factors = (arg.value.to(I64) for arg in args)
        rest, divisor = code.select(present, reduce(mul, factors, dividend), 0), code.select(present, divisor, 1)
        arithmetic.fail_on_zero(code, code.reduce("or", divisor == 0))
        inverse = code.const(F64, 1) / divisor.to(F64)
        for limb in range(self.limbs):
            factor = code.const(I64, 10 ** (_LIMB_DIGITS if limb else self.places))
            digits, rest = decimals.next_digits(code, rest, factor, divisor, inverse)
            place = record + (self.offset + 16 * limb)
            code.store(code.load(I128, place) + code.reduce("add", digits).to(I128), place)
        flag = record + (self.offset + 16 * self.limbs)
        code.store(code.load(I8, flag) | code.reduce("or", present).to(I8), flag)

    def read(self, code: Emitter, record: Value) -> Datum:
        scales = [self.scale + self.places + _LIMB_DIGITS * limb for limb in range(self.limbs)]
        first, second, *rest = (
            decimals.wide(code.load(I128, record + (self.offset + 16 * limb)), code.const(I32, -scale))
            for limb, scale in enumerate(scales)
        )
        tail = reduce(lambda total, limb: decimals.add(code, total, limb), reversed(rest))
        tail = decimals.rounded(code, tail, scales[-1] - _GUARD_DIGITS, Rounding.NEAREST)
        total = decimals.stripped(code, decimals.add(code, decimals.add(code, first, second), tail))
        null = code.load(I8, record + (self.offset + 16 * self.limbs)) == 0 if self.form.nullable else None
        return nulled(code, total, null)
