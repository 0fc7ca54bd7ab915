"""Fixed vectors past 64 bits, worked on as *words* so that no Python int is made for a row.

Words are two arrays: the low halves as uint64, and the high halves as int64. Those of a NULL row are arbitrary.
"""

from typing import Any

import numpy as np

from pxdb.types.encoding_numbers import MOST_DIGITS, fixed_words, null_rows, words_vector
from pxdb.types.forms import FIXED_LIMIT, Fixed, Wide
from pxdb.types.vectors import EXPONENT_BIAS, Array, Vector

_PLACES_AT_ONCE = 9  # so that the factor has 32 bits
_FACTORS = 10 ** np.arange(_PLACES_AT_ONCE + 1, dtype=np.uint64)


def times_ten(low: Array, high: Array, places: Any) -> tuple[Array, Array]:
    """Each times 10**places, which must fit. `places` is one int, or an array of them."""
    high = high.view(np.uint64)
    for done in range(0, int(np.max(places)), _PLACES_AT_ONCE):
        factors = _FACTORS.take(places - done, mode="clip")
        carry = (low >> 32) * factors + ((low & 0xFFFF_FFFF) * factors >> 32) >> 32
        low, high = low * factors, high * factors + carry
    return low, high.view(np.int64)


def _needs_last_place(low: Array, high: Array) -> bool:
    return bool(((high % 10 * (2**64 % 10) + (low % 10).view(np.int64)) % 10).any())


def tight_words(low: Array, high: Array, nulls: Array | None, scale: int) -> Vector | None:
    """The tightest vector of these numbers, unless that would have a lesser scale or could not be Fixed."""
    lows, highs = (low, high) if nulls is None else (low[~nulls], high[~nulls])
    if not len(lows) or scale > MOST_DIGITS or (scale and not _needs_last_place(lows, highs)):
        return None
    least, most = (int(end(highs)) << 64 | int(end(lows[highs == end(highs)])) for end in (np.min, np.max))
    if max(most, -least) > FIXED_LIMIT:
        return None
    return words_vector(low, high, nulls, Fixed(least, most, scale, 1, nulls is not None))


def tightened(vector: Vector) -> Vector | None:
    """`encoding.tighten` of a Wide vector or a Fixed one with step 1, unless it has trailing zeros to drop."""
    codes, nulls = vector.codes, null_rows(vector)
    if isinstance(vector.form, Fixed):
        return tight_words(*fixed_words(vector), nulls, vector.form.scale)
    low, high = np.ascontiguousarray(codes["low"]), np.ascontiguousarray(codes["high"])
    is_present = (low != 0) | (high != 0)
    exponents = (codes["exponent"] - EXPONENT_BIAS) * is_present
    scale = -int(exponents.min(initial=0))
    if scale and not _needs_last_place(low[finest := exponents == -scale], high[finest]):
        return None
    places, signed = (exponents + scale) * is_present, low.view(np.int64)
    with np.errstate(over="ignore"):
        size = np.abs(((high + (signed < 0)) * 2.0**64 + signed) * 10.0**places).max()
    if scale > MOST_DIGITS or size > 1.5 * FIXED_LIMIT:  # anything less still fits the words
        return Vector(Wide(nulls is not None), codes)
    return tight_words(*times_ten(low, high, places), nulls, scale)
