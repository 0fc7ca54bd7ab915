"""Seeded random expressions, in the notation of `dialects`. In a shape, {n} is any number and {c} any condition."""

import random
import re
from abc import ABC, abstractmethod
from itertools import count
from typing import NamedTuple

from fuzz.dialects import both, random_constant, spelt

_SHAPES = {
    "n": [
        *("({n} + {n})", "({n} - {n})", "({n} * {n})", "(-{n})", "abs({n})", "mod({n}, 7)", "round({n})"),
        *("sign({n})", "length({s})", "extract(year from {d})", "extract(month from {d})", "({d} - {d})"),
        *("instr({s}, {s})", "trunc({n}, 1)", "round({n}, -1)", "«lengthb¦strlen»({s})", "extract(minute from {t})"),
        *(f"«{name}(¦cast({name}(exact(»{{n}}«)¦)) as hugeint)»" for name in ("floor", "ceil")),
        *("«round(¦quotient(»{n}« / nullif(¦, »{n}«, 0), 2)¦)»",) * 3,
        *("«mod¦remainder»({n}, {n})", "({n} «/ 4¦* 0.25»)", "«to_number(to_char(¦(»{n}«))¦)»"),
        "«to_number(to_char(¦cast(strftime(»{d}, «'DD'))¦'%d') as integer)»",
        "«regexp_count¦match_count»({s}, '[a-c]+')",
    ],
    "s": [
        "«(¦nullif(concat(»{s}« ||¦,» {s}«)¦), '')»",
        *("upper({s})", "lower({s})", "lpad({s}, 5, 'xy')", "rpad({s}, 19, 'é')"),
        *(
            f"«¦nullif(»{call}«¦, '')»"
            for call in (
                *("substr({s}, 2, 3)", "substr({s}, 9)", "replace({s}, 'a', '')", "rtrim({s}, 'b1')"),
                *("ltrim({s}, 'aé')", "translate({s}, 'abé', 'éx')", "«regexp_substr¦regexp_extract»({s}, '[0-9]+')"),
            )
        ),
        "«to_char¦strftime»({d}, «'YYYY-MM'¦'%Y-%m'»)",
        "«to_char¦strftime»({t}, «'DD HH24:MI:SS.FF6'¦'%d %H:%M:%S.%f'»)",
        "«to_char(round(¦cast(cast(round(»{n}«))¦) as hugeint) as varchar)»",
        "regexp_replace({s}, '[b-d]+', '<>'«¦, 'g'»)",
    ],
    "f": ["(-{f})", "({f} + {f})"],
    "d": [
        *("({d} + 9)", "({d} - 365)", "last_day({d})", "add_months({d}, -13)", "«trunc(¦cast(»{t}«)¦ as date)»"),
        "«trunc(¦cast(date_trunc('month', »{d}«, 'MM')¦) as date)»",
        "«trunc(¦cast(date_trunc('week', »{d}«, 'IW')¦) as date)»",
    ],
    "t": ["({t} + interval '90' minute)", "({t} - interval '1' day)", "cast({d} as timestamp)", "({t} + ({t} - {t}))"],
}
_OF_ANY_KIND = [
    *("case when {c} then {v} else {v} end", "case when {c} then {v} when {c} then {v} end", "{q}", "{q}"),
    *("coalesce({v}, {v})", "nullif({v}, {v})", "nvl2({s}, {v}, {v})", "«decode¦decoded»({n}, {n}, {v}, {v})"),
    *("«greatest¦greater»({v}, {v})", "«least¦lesser»({v}, {v})"),
]
_EXACT = "«¦exact(»{v}«¦)»"  # among alternatives, DuckDB rounds one to the scale of another
_COMPARISONS = ("=", "=", "<>", "<", "<=", ">", ">=")


class Column(NamedTuple):
    text: str
    kind: str  # n for number, s for string, d for date, t for timestamp or f for float
    spread: int = 1  # about how many distinct values it has


class Rows(NamedTuple):
    text: str
    columns: list[Column]
    count: int  # about


class Values(ABC):
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.binds = count()
        self.bind_share = self.rng.choice([0, 0.5, 1, 1])
        self.budget = self.rng.choice([2, 4, 8, 16])  # small queries are easy to read when they fail

    @abstractmethod
    def select(self, kinds: list[str], outer: list[Column]) -> Rows: ...

    @abstractmethod
    def scalar_subquery(self, kind: str, outer: list[Column]) -> str: ...

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def grows(self, share: float) -> bool:
        if self.budget > 0 and self.chance(share):
            self.budget -= 1
            return True
        return False

    def pick(self, *choices):
        return self.rng.choice(choices)

    def literal(self, kind: str) -> str:
        if kind == "f":
            return f"cast({self.pick(0, 0.5, -2, 7)} as «binary_double¦double»)"
        if self.chance(self.bind_share):
            return f"⟨{kind}{next(self.binds)}⟩"
        return spelt(random_constant(kind, self.rng))

    def value(self, kind: str, scope: list[Column]) -> str:
        if self.grows(0.3):
            shape = self.pick(*(_SHAPES[kind] if self.chance(0.6) else _OF_ANY_KIND))
            return self.fill(shape.replace("{v}", _EXACT) if kind == "n" else shape, kind, scope)
        columns = [column.text for column in scope if column.kind == kind]
        return self.pick(*columns) if columns and self.chance(0.9) else self.literal(kind)

    def fill(self, shape: str, kind: str, scope: list[Column]) -> str:
        parts = {
            "c": lambda: self.condition(scope),
            "v": lambda: self.value(kind, scope),
            "l": lambda: self.literal(kind),
            "o": lambda: self.pick(*_COMPARISONS),
            "!": lambda: self.pick("", "not "),
            "q": lambda: self.scalar_subquery(kind, scope),
            "r": lambda: f"({self.select([kind], scope).text})",
        }
        return re.sub("{(.)}", lambda m: parts[m[1]]() if m[1] in parts else self.value(m[1], scope), shape)

    def condition(self, scope: list[Column]) -> str:
        shapes = ["{v} {o} {l}", "{v} {o} {l}", "{v} {o} {v}", "{v} is {!}null", "{v} {!}between {l} and {v}"]
        shapes += ["{v} {!}in ({l}, {l}, " + self.pick("{l}", "{v}", "null") + ")"]
        shapes += ["{s} {!}like '" + self.pick("a%", "%b%", "_", "%1", "a_c%h%", "%é%") + "'"]
        shapes += ["{!}«regexp_like¦regexp_matches»({s}, '^a.*[1-4]$')"] * self.chance(0.3)
        if self.grows(0.08):
            return self.pick(self.quotient_test, self.row_test)(scope)
        if self.grows(0.25):
            shapes = ["({c} and {c})", "({c} or {c})", "not ({c})"]
        elif self.grows(0.25):
            shapes = ["{!}exists {r}", "{v} {!}in {r}", "{v} {!}in {r}", "{v} {o} " + self.pick("any", "all") + " {r}"]
        return self.fill(self.pick(*shapes), self.pick(*"nnnnnssddft"), scope)

    def quotient_test(self, scope: list[Column]) -> str:
        (a, b, c), operator = (self.value("n", scope) for _ in "abc"), self.pick(*_COMPARISONS)
        theirs = f"excess({a}, {b}, {c}) {operator} 0"
        if self.chance(0.5):
            return both(f"{a} / nullif({b}, 0) {operator} {c}", theirs)
        guarded = f"case when {b} <> 0 and {both(f'{a} / {b} {operator} {c}', theirs)} then 1 end = 1"
        return self.pick(guarded, f"({b} = 0 or {both(f'{a} / {b} {operator} {c}', theirs)})")

    def row_test(self, scope: list[Column]) -> str:
        """DuckDB's own (a, b) IN takes NULLs as equal."""
        kinds, is_negated = self.rng.choices("nns", k=2), self.chance(0.6)
        (a, b), rows = (self.value(kind, scope) for kind in kinds), self.select(kinds, scope * self.chance(0.3)).text
        same = f"select 1 from ({rows}) members where ({a} = members.c0 and {b} = members.c1)"
        theirs = f"not exists ({same} is not false)" if is_negated else f"exists ({same})"
        return f"case when {both(f'({a}, {b}) ' + 'not ' * is_negated + f'in ({rows})', theirs)} then 1 else 0 end = 1"

    def aggregate(self, kind: str, scope: list[Column]) -> str:
        budget, self.budget = self.budget, min(self.budget, 1)
        value, key = self.value(kind, scope), self.pick(*scope).text
        shapes = [f"min({value})", f"max({value})"]
        if kind == "n":
            shapes += ["count(*)", "sum({n})", "sum({n})", "count({s})", "count(distinct {n})", "count(distinct {s})"]
            shapes += ["sum(distinct {n})", "«round(avg(¦average(»{n}«), 2)¦)»"]
        if kind != "f" and self.chance(0.2):
            listed = f"listagg({value}, ',' on overflow truncate) within group (order by {key}, {value})"
            shapes = [
                f"percentile_disc({self.pick(0, 0.25, 0.5, 1)}) within group (order by {value})",
                both(f"min({value}) keep (dense_rank first order by {key})", f"first({value} order by {key}, {value})"),
                *[f"«median¦middle»({value})"] * (kind == "n"),
                *[f"""substr({both(listed, f"string_agg({value}, ',' order by {key}, {value})")}, 1, 60)"""]
                * (kind == "s"),
            ]
        text = self.fill(self.pick(*shapes), kind, scope)
        self.budget = budget
        return text

    def window(self, kind: str, scope: list[Column]) -> str:
        """One whose value does not depend on the order of ties."""
        partition, order = (", ".join(self.pick(*scope).text for _ in range(self.pick(0, 1, 1, 2))) for _ in "po")
        over = f"partition by {partition} " * bool(partition) + f"order by {order}{self.pick('', ' desc')}" * bool(
            order
        )
        ids = [column.text for column in scope if column.text.endswith(".id")]
        if len(ids) == len({column.text.split(".")[0] for column in scope}) and self.chance(0.6):
            return self.window_in_one_order(kind, scope, partition, ", ".join(filter(None, [order, *ids])))
        if order and kind == "n" and self.chance(0.4):
            return f"{self.pick('rank', 'dense_rank')}() over ({over})"
        frames = ["", "", " range between current row and unbounded following", " range current row"]
        if (keys := [column for column in scope if column.kind in "nd"]) and self.chance(0.4):
            key = self.pick(*keys)
            over = f"partition by {partition} " * bool(partition) + f"order by {key.text}{self.pick('', ' desc')}"
            unit, order = self.pick("range", "range", "groups"), key.text
            distances = (f"«{n}¦interval {n} day»" if (unit, key.kind) == ("range", "d") else n for n in (9, 1, 2))
            edges = "unbounded preceding,{} preceding,{} preceding,current row,{} following".format(*distances)
            frames = [f" {unit} {self.between(edges.split(','))}"]
        call = self.pick("min({v})", "max({v})", *["count({v})", "count(*)", "sum({v})"] * (kind == "n"))
        return f"{self.fill(call, kind, scope)} over ({over}{self.pick(*frames) if order else ''})"

    def window_in_one_order(self, kind: str, scope: list[Column], partition: str, order: str) -> str:
        over = f"partition by {partition} " * bool(partition) + f"order by {order}"
        if self.chance(0.3):
            exact = _EXACT if kind == "n" else "{v}"
            calls = ["lag({v})", f"lead({exact}, 2, {{l}})", *["row_number()", "ntile(7)"] * (kind == "n")]
            return f"{self.fill(self.pick(*calls), kind, scope)} over ({over})"
        edges = ["unbounded preceding", "40 preceding", "1 preceding", "current row", "2 following", "300 following"]
        calls = ["min({v})", "max({v})", "first_value({v})", "last_value({v} ignore nulls)", "nth_value({v}, 3)"]
        call = self.fill(self.pick(*calls, *["count({v})", "sum({v})"] * (kind == "n")), kind, scope)
        return f"{call} over ({over} rows {self.between(edges)})"

    def between(self, edges: list[str]) -> str:
        start, end = sorted(self.rng.sample(range(len(edges) + 1), 2))
        return f"between {edges[start]} and {[*edges, 'unbounded following'][end]}"
