"""One generated text, spelt for pxdb and for DuckDB.

Where the dialects differ, a text holds both spellings as «Oracle's¦DuckDB's». A value that changes between executions
is ⟨n3⟩, its kind and its number: pxdb is given a bind, and DuckDB a literal.
"""

import random
import re
from datetime import date, datetime
from decimal import Decimal

from fuzz.tables import EXTREMES, WORDS

_DATES = [date(2000, 2, 20), date(2000, 2, 29), date(1970, 1, 1), date(2001, 12, 31)]
_TIMES = [datetime(2000, 2, 29, 0, 0, 0, 1), datetime(2000, 2, 28, 23, 59, 59, 250_000)]
_BIND = re.compile(r"⟨(\w+)⟩")

# What DuckDB lacks, or computes in floating point
MACROS = (
    "exact(a) as cast(a as decimal(38, 8))",
    "units(a) as cast(exact(a) * 100000000 as hugeint)",
    "quotient(a, b) as cast((200 * units(a) // nullif(units(b), 0) + sign(a) * sign(b)) // 2 as decimal(30)) * 0.01",
    "excess(a, b, c) as (a - b * c) * sign(nullif(b, 0))",
    "remainder(a, b) as case when b = 0 then a else units(a) % units(b) * 0.00000001 end",
    "average(a) as quotient(sum(a), count(a))",
    "middle(a) as (list(a order by a)[(count(a) + 1) // 2] + list(a order by a)[count(a) // 2 + 1]) * 0.5",
    "greater(a, b) as case when a >= b then a when a < b then b end",
    "lesser(a, b) as case when a <= b then a when a > b then b end",
    "nvl2(a, b, c) as case when a is not null then b else c end",
    "decoded(a, b, c, d) as case when a is not distinct from b then c else d end",
    "match_count(a, pattern) as len(regexp_extract_all(a, pattern))",
    "moved(d, months) as cast(d + to_months(months) as date)",
    "add_months(d, months) as case when d = last_day(d) then last_day(moved(d, months)) else moved(d, months) end",
)


def random_constant(kind: str, rng: random.Random):
    if kind == "n":
        return rng.choice([0, 1, 2, 3, 7, -1, 50, Decimal("1.5"), Decimal("0.25"), rng.choice(EXTREMES)])
    return rng.choice({"s": WORDS, "d": _DATES, "t": _TIMES}[kind])


def spelt(value) -> str:
    if isinstance(value, datetime):
        return f"timestamp '{value}'"
    return f"date '{value}'" if isinstance(value, date) else f"'{value}'" if isinstance(value, str) else f"({value})"


def random_binds(text: str, rng: random.Random) -> dict:
    return {name: random_constant(name[0], rng) for name in _BIND.findall(text)}


def both(ours: str, theirs: str) -> str:
    return f"«{ours}¦{theirs}»"


def _chosen(text: str, side: int) -> str:
    while "«" in text:  # innermost first
        text = re.sub("«([^«¦]*)¦([^«»]*)»", lambda found: found[side], text)
    return text


def for_pxdb(text: str) -> str:
    return _BIND.sub(r":\1", _chosen(text, 1))


def for_duckdb(text: str, binds: dict) -> str:
    return _BIND.sub(lambda found: spelt(binds[found[1]]), _chosen(text, 2))
