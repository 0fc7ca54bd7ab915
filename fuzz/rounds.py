"""One seed's round: a set of queries, which run again and again with new bind values while their tables change.

Compiling costs ten times what running does, so this checks many more answers than a new query each time would. It also
tests what a new query cannot: that a shared cursor's plan and kernels are right for data that they were not made for.
"""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

from fuzz.changes import random_change
from fuzz.comparison import Pair, Unanswerable
from fuzz.dialects import for_pxdb, random_binds
from fuzz.queries import random_hints, random_query
from fuzz.tables import TABLE_ROWS

QUERIES, PASSES = 50, 12
_BINDINGS = 8  # of a short query that has binds, in each pass
_DRAWS = 3
_SHORT = 300  # characters; a longer query costs more, so it runs less often
_MANY_ROWS = 1000  # comparing more takes longer than a new query


def _fail(_: int, failure: Exception) -> None:
    raise failure


def play(
    pair: Pair,
    seed: int,
    queries: Iterable[int] = range(QUERIES),
    passes: int = PASSES,
    report: Callable[[int, Exception], None] = _fail,
) -> int:
    """Return how many distinct queries were compared. Leaving some out changes nothing for the others."""
    rng, steps, compared = random.Random(seed), Counter[str](), set()
    remaining = {number: _fruitful_query(pair, seed * QUERIES + number) for number in queries}
    for turn in range(passes):
        changed = _change_tables(pair, rng, steps) if turn else TABLE_ROWS
        for number, (text, is_ordered) in list(remaining.items()):
            cost = 1 + len(for_pxdb(text)) // _SHORT
            if turn % cost or ("⟨" not in text and set(changed).isdisjoint(re.findall(r"\bt\d+\b", text))):
                continue
            hints, draws = ["", random_hints(seed * QUERIES + number)], random.Random(f"{seed} {number} {turn}")
            bindings = {
                repr(binds): binds for binds in (random_binds(text, draws) for _ in range(_BINDINGS // cost or 1))
            }
            try:
                for binds in bindings.values():
                    rows = pair.query(text, binds, hints, is_ordered=is_ordered)
                    compared.add(number)
                    if rows > _MANY_ROWS and turn:
                        del remaining[number]
                        break
            except Unanswerable:
                pass
            except Exception as failure:
                del remaining[number]
                report(number, failure)
    return len(compared)


def _fruitful_query(pair: Pair, seed: int) -> tuple[str, bool]:
    """Half of all random queries have no rows, which tests little, so few of those are taken."""
    for draw in range(_DRAWS):
        text, is_ordered = random_query(seed * _DRAWS + draw)
        if pair.has_rows(text, random_binds(text, random.Random(seed))):
            break
    return text, is_ordered


def _change_tables(pair: Pair, rng: random.Random, steps: Counter[str]) -> list[str]:
    if rng.random() < 0.6:
        pair.roll_back(rng.choice([1, 2, 3, 100]))
    tables = rng.sample(list(TABLE_ROWS), 3, counts=[1, 1, 4, 6, 6, 2])
    for table in tables:
        seed, steps[table] = rng.getrandbits(48), steps[table] + 1
        hint = f"enable_parallel_dml {random_hints(seed)}" if rng.random() < 0.5 else ""
        text = random_change(seed, table, steps[table])
        with suppress(Unanswerable):
            pair.change(table, text, random_binds(text, rng), hint)
    if rng.random() < 0.2:
        pair.commit()
    return tables
