"""SUM(LN(x)), which is how SQL spells a product, as the logarithm of a product: one multiplication for each row."""

from pxdb.functions.nulls import nulled, unless_null
from pxdb.functions.powers import check_logarithm
from pxdb.jit.emitter import Emitter
from pxdb.jit.values import I1, I64, I128, I256, Value, integer
from pxdb.operators.group.accumulators import Accumulator, KeepText, add_to
from pxdb.runtime import decimals, decimals_powers
from pxdb.runtime.datum import Datum
from pxdb.runtime.kernel import KernelEmitter

_TOP, _TWOS, _TENS = 24, 32, 40


def _fraction(code: Emitter, place: Value) -> Value:
    """The top limb is read alone, or LLVM would set its bit in SIMD, and stall on the last row's narrower stores."""
    top = code.load(I64, place + _TOP) | 1 << 63
    return top.to(I256, signed=False) << 192 | code.load(integer(192), place).to(I256, signed=False)


class LogarithmSum(Accumulator):
    """The product is twice a fraction of 256 bits, from a half to 1, times powers of 2 and 10. All zeros stand for 1.

    Cutting the fraction short loses less than rounding even the smallest logarithm to 38 digits would.
    """

    size = 48

    def update(self, code: KernelEmitter, record: Value, keep_text: KeepText, *args: Datum) -> None:
        (number,), place = args, record + self.offset
        check_logarithm(code, number)
        coefficient, exponent = decimals.parts(code, number)
        factor = coefficient.to(I128 if number.value.type == I128 else I64)
        bits, whole = factor.type.bits, integer(256 + factor.type.bits)
        with code.when(unless_null(code.const(I1, 1), number)):
            zeros, held = code.intrinsic("ctlz", factor), _fraction(code, place)
            product = (held.to(whole, signed=False) * (factor << zeros).to(whole, signed=False)).shift_right(bits)
            shift = (~product.shift_right(192).to(I64)).shift_right(63)
            code.store(product.to(I256) << shift.to(I256, signed=False), place)
            add_to(code, place, _TWOS, bits - zeros.to(I64) - shift)
            add_to(code, place, _TENS, exponent.to(I64))

    def read(self, code: Emitter, record: Value) -> Datum:
        place = record + self.offset
        twos, tens = code.load(I64, place + _TWOS), code.load(I64, place + _TENS)
        total = decimals.wide(*code.call(decimals_powers.ln_of_product, _fraction(code, place), twos + 1, tens))
        return nulled(code, total, code.load(I64, place + _TOP) == 0 if self.form.nullable else None)
