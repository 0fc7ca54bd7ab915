"""The seeded random tables that every statement reads."""

import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from math import inf, nan

import pyarrow as pa

TABLE_ROWS = {"t0": 0, "t1": 1, "t9": 9, "t60": 60, "t300": 300, "t5000": 5000}
COLUMNS = dict(
    zip(["id", "k", "r", "x", "m", "s", "u", "d", "f", "t", "v"], "nnnnnssdfts", strict=True)
)  # with their kinds
EXTREMES = [0, 1, -1, 255, 256, 65535, 2**31 - 1, -(2**31), 2**32, 2**62, 2**63 - 1, -(2**63) + 1]
WORDS = ["a", "b", "ab", "ba", "A", "a b", "é", "abcdefgh", "abcdefghi", "abcdefghijklmnopq", "%", "z_"]
_SECONDS = [0.000001, 0.25, 1, 3600, 86_400]


def make_table(rows: int) -> pa.Table:
    """`id` is dense and sorted, `r` is sorted with runs, `k` repeats, `x` is extreme and `u` is nearly unique.

    `v` is long, and its values differ only near their ends.
    """
    rng = random.Random(rows)

    def column(type, draw):
        return pa.array([None if rng.random() < 0.15 else draw() for _ in range(rows)], type)

    return pa.table(
        {
            "id": pa.array(range(1, rows + 1), pa.int64()),
            "k": column(pa.int64(), lambda: rng.randint(-3, 12)),
            "r": pa.array(sorted(rng.randrange(rows // 3 + 1) for _ in range(rows)), pa.int64()),
            "x": column(pa.int64(), lambda: rng.choice(EXTREMES)),
            "m": column(pa.decimal128(9, 2), lambda: Decimal(rng.randint(-500, 2000)) / rng.choice([1, 4, 100])),
            "f": column(pa.float64(), lambda: rng.choice([0.0, -0.0, 0.5, -2.0, 1e300, inf, -inf, nan])),
            "s": column(pa.string(), lambda: rng.choice(WORDS[: 3 + rows % 11])),
            "u": column(pa.string(), lambda: rng.choice(WORDS) + str(rng.randrange(rows))),
            "d": column(
                pa.date32(), lambda: date(2000, 2, 20) + timedelta(rng.choice([0, 9, rng.randint(-20000, 999)]))
            ),
            "t": column(
                pa.timestamp("us"),
                lambda: datetime(2000, 2, 29) + timedelta(0, rng.choice(_SECONDS) * rng.randint(-9, 9)),
            ),
            "v": column(pa.string(), lambda: "abcdefgh" * rng.choice([1, 2, 30]) + " ".join(rng.choices(WORDS, k=2))),
        }
    )
