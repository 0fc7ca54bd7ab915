"""One generated text, spelt for pxdb and for DuckDB.

Where the dialects differ, a text holds both spellings as «Oracle's¦DuckDB's». A value that changes between executions
is ⟨n3⟩, its kind and its number: pxdb is given a bind, and DuckDB a literal.
"""

import random
import re
from datetime import date
from decimal import Decimal

from fuzz.tables import EXTREMES, WORDS

_DATES = [date(2000, 2, 20), date(2000, 2, 29), date(1970, 1, 1), date(2001, 12, 31)]
_BIND = re.compile(r"⟨(\w+)⟩")


def random_constant(kind: str, rng: random.Random):
    if kind == "n":
        return rng.choice([0, 1, 2, 3, 7, -1, 50, Decimal("1.5"), Decimal("0.25"), rng.choice(EXTREMES)])
    return rng.choice(WORDS if kind == "s" else _DATES)


def spelt(value) -> str:
    return f"date '{value}'" if isinstance(value, date) else f"'{value}'" if isinstance(value, str) else f"({value})"


def random_binds(text: str, rng: random.Random) -> dict:
    return {name: random_constant(name[0], rng) for name in _BIND.findall(text)}


def for_pxdb(text: str) -> str:
    return _BIND.sub(r":\1", re.sub("«([^¦]*)¦[^»]*»", r"\1", text))


def for_duckdb(text: str, binds: dict) -> str:
    return _BIND.sub(lambda found: spelt(binds[found[1]]), re.sub("«[^¦]*¦([^»]*)»", r"\1", text))
