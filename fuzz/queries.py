"""Seeded random queries that mean the same to pxdb and to DuckDB, in the notation of `dialects`."""

import random
import re
from itertools import count
from typing import NamedTuple

from fuzz.dialects import random_constant, spelt
from fuzz.tables import COLUMNS, TABLE_ROWS

MOST_ROWS = 10_000  # of a join


class Column(NamedTuple):
    text: str
    kind: str  # n for number, s for string, d for date or f for float
    spread: int = 1  # about how many distinct values it has


class Rows(NamedTuple):
    text: str
    columns: list[Column]
    count: int  # about


class Generator:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.aliases, self.binds = count(), count()
        self.bind_share = self.rng.choice([0, 0.5, 1, 1])
        self.named: Rows | None = None  # the query of a WITH clause
        self.budget = self.rng.choice([2, 4, 8, 16])  # small queries are easy to read when they fail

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
            return self.compound(kind, scope)
        columns = [column.text for column in scope if column.kind == kind]
        return self.pick(*columns) if columns and self.chance(0.9) else self.literal(kind)

    def compound(self, kind: str, scope: list[Column]) -> str:
        shapes = {
            "n": [
                *("({n} + {n})", "({n} - {n})", "({n} * {n})", "(-{n})", "abs({n})", "mod({n}, 7)", "round({n})"),
                *("sign({n})", "length({s})", "extract(year from {d})", "extract(month from {d})", "({d} - {d})"),
                *("instr({s}, 'b')", "trunc({n}, 1)"),
                *(
                    f"«{name}(¦cast({name}(cast(»{{n}}«)¦ as decimal(38, 8))) as hugeint)»"
                    for name in ("floor", "ceil")
                ),
                "«to_number(to_char(¦cast(strftime(»{d}, «'DD'))¦'%d') as integer)»",
            ],
            "s": [
                "«(¦nullif(concat(»{s}« ||¦,» {s}«)¦), '')»",
                "«¦nullif(»substr({s}, 2, 3)«¦, '')»",
                "upper({s})",
                "«¦nullif(»replace({s}, 'a', '')«¦, '')»",
                "lpad({s}, 5, 'xy')",
                "«¦nullif(»rtrim({s}, 'b1')«¦, '')»",
                "«to_char¦strftime»({d}, «'YYYY-MM'¦'%Y-%m'»)",
                "regexp_replace({s}, '[b-d]+', '<>'«¦, 'g'»)",
            ],
            "f": ["(-{f})", "({f} + {f})"],
            "d": [
                "({d} + 9)",
                "({d} - 365)",
                "last_day({d})",
                "«trunc(¦cast(date_trunc('month', »{d}«, 'MM')¦) as date)»",
            ],
        }[kind]
        any_kind = [
            "case when {c} then {v} else {v} end",
            "case when {c} then {v} when {c} then {v} end",
            "coalesce({v}, {v})",
            "nullif({v}, {v})",
            "{q}",
        ]
        return self.fill(self.pick(*(shapes if self.chance(0.55) else any_kind)), kind, scope)

    def fill(self, shape: str, kind: str, scope: list[Column]) -> str:
        parts = {
            "c": lambda: self.condition(scope),
            "v": lambda: self.value(kind, scope),
            "l": lambda: self.literal(kind),
            "o": lambda: self.pick("=", "=", "<>", "<", "<=", ">", ">="),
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
        if self.grows(0.25):
            shapes = ["({c} and {c})", "({c} or {c})", "not ({c})"]
        elif self.grows(0.25):
            shapes = ["{!}exists {r}", "{v} {!}in {r}", "{v} {!}in {r}", "{v} {o} " + self.pick("any", "all") + " {r}"]
        return self.fill(self.pick(*shapes), self.pick(*"nnnnnssddf"), scope)

    def aggregate(self, kind: str, scope: list[Column]) -> str:
        shapes = ["min({v})", "max({v})"]
        if kind == "n":
            shapes += ["count(*)", "sum({n})", "sum({n})", "count({s})", "count(distinct {n})", "count(distinct {s})"]
            shapes += ["sum(distinct {n})"]
        budget, self.budget = self.budget, min(self.budget, 1)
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
        call = self.pick("min({v})", "max({v})", *["count({v})", "count(*)", "sum({v})"] * (kind == "n"))
        return f"{self.fill(call, kind, scope)} over ({over}{self.pick(*frames) if order else ''})"

    def window_in_one_order(self, kind: str, scope: list[Column], partition: str, order: str) -> str:
        over = f"partition by {partition} " * bool(partition) + f"order by {order}"
        if self.chance(0.3):
            exact = "«¦cast(»{v}«¦ as decimal(38, 8))»" if kind == "n" else "{v}"  # DuckDB rounds the default to fit
            calls = ["lag({v})", f"lead({exact}, 2, {{l}})", *["row_number()", "ntile(7)"] * (kind == "n")]
            return f"{self.fill(self.pick(*calls), kind, scope)} over ({over})"
        edges = ["unbounded preceding", "40 preceding", "1 preceding", "current row", "2 following", "300 following"]
        start, end = sorted(self.rng.sample(range(len(edges) + 1), 2))
        calls = ["min({v})", "max({v})", "first_value({v})", "last_value({v} ignore nulls)", "nth_value({v}, 3)"]
        call = self.fill(self.pick(*calls, *["count({v})", "sum({v})"] * (kind == "n")), kind, scope)
        return f"{call} over ({over} rows between {edges[start]} and {[*edges, 'unbounded following'][end]})"

    def scalar_subquery(self, kind: str, outer: list[Column]) -> str:
        source = self.source(300)
        return f"(select {self.aggregate(kind, source.columns)} from {source.text}{self.where(source, outer)})"

    def table(self, most_rows: int) -> Rows:
        alias = f"a{next(self.aliases)}"
        if self.named and self.chance(0.4):
            columns = [column._replace(text=f"{alias}.{column.text}") for column in self.named.columns]
            return Rows(f"w {alias}", columns, self.named.count)
        if self.grows(0.2):
            query = self.query(self.rng.choices("nnsd", k=self.rng.randint(1, 3)), most_rows)
            columns = [column._replace(text=f"{alias}.{column.text}") for column in query.columns]
            return Rows(f"({query.text}) {alias}", columns, query.count)
        fitting = [name for name, rows in TABLE_ROWS.items() if rows <= max(most_rows, 9)]
        name = self.rng.choices(fitting, [1, 1, 4, 7, 7, 3][: len(fitting)])[0]
        rows = TABLE_ROWS[name]
        spreads = {"id": rows, "r": rows // 3, "u": rows, "k": 10, "x": 10}
        columns = [Column(f"{alias}.{column}", kind, spreads.get(column, 3) or 1) for column, kind in COLUMNS.items()]
        return Rows(f"{name} {alias}", columns, rows)

    def equality(self, left: list[Column], right: list[Column]) -> tuple[str, int]:
        """A condition on both sides, and by what factor it cuts down their product."""
        pairs = [(a, b) for a in left for b in right if a.kind == b.kind]
        alike = [(a, b) for a, b in pairs if a.text.split(".")[-1] == b.text.split(".")[-1]]
        if not pairs:
            return self.condition(left + right), 1
        a, b = self.pick(*(alike if alike and self.chance(0.5) else pairs))
        if self.chance(0.15):
            return f"{a.text} {self.pick('<', '>=', '<>')} {b.text}", 1
        return f"{a.text} = {b.text}", max(a.spread, b.spread)

    def source(self, most_rows: int) -> Rows:
        left = self.table(most_rows)
        while self.grows(0.5):
            right = self.table(min(most_rows, 8 * MOST_ROWS // (left.count + 1)))
            columns = left.columns + right.columns
            on, cut = self.equality(left.columns, right.columns)
            if (rows := left.count * right.count // cut) > min(MOST_ROWS, 8 * most_rows):
                break
            if self.chance(0.3):
                on += f" {self.pick('and', 'and', 'and', 'and', 'or' if cut == 1 else 'and')} "
                budget, self.budget = self.budget, 0  # DuckDB refuses subqueries in outer joins
                on += self.equality(left.columns, right.columns)[0] if self.chance(0.5) else self.condition(columns)
                self.budget = budget
            kind = self.pick("", "", "", "left ", "left ", "right ", "full ")
            left = Rows(f"{left.text} {kind}join {right.text} on {on}", columns, max(rows, left.count, right.count))
        return left

    def where(self, source: Rows, outer: list[Column]) -> str:
        conditions = [self.equality(source.columns, outer)[0]] if outer and self.chance(0.7) else []
        while self.chance(0.5 / (1 + len(conditions))):
            conditions.append(self.condition(source.columns + (outer if self.chance(0.3) else [])))
        return f" where {' and '.join(conditions)}" if conditions else ""

    def select(self, kinds: list[str], outer: list[Column], most_rows: int = 300) -> Rows:
        source = self.source(most_rows)
        tail, scope = self.where(source, outer), source.columns
        if self.chance(0.35):
            keys = self.rng.sample(scope, min(self.pick(0, 1, 1, 2, 3), len(scope)))
            items = [
                self.pick(*fits)
                if (fits := [key.text for key in keys if key.kind == kind]) and self.chance(0.5)
                else None
                for kind in kinds
            ]
            items = [item or self.aggregate(kind, scope) for item, kind in zip(items, kinds, strict=True)]
            having = [f"{self.aggregate('n', scope)} {self.pick('>', '<=')} 2"] if self.chance(0.25) else []
            if keys:
                grouping = ", ".join(key.text for key in keys)
                if self.chance(0.2):
                    grouping = f"rollup({grouping})"
                    having.append("«0 = 0¦count(*) > 0»")  # Oracle has no grand total of no rows
                tail += f" group by {grouping}"
            if having:
                tail += f" having {' and '.join(having)}"
        else:
            items = [(self.window if not outer and self.grows(0.12) else self.value)(kind, scope) for kind in kinds]
        listed = ", ".join(f"{item} as c{place}" for place, item in enumerate(items))
        text = f"select {'distinct ' * self.chance(0.12)}{listed} from {source.text}{tail}"
        return Rows(text, [Column(f"c{place}", kind, 3) for place, kind in enumerate(kinds)], source.count)

    def query(self, kinds: list[str], most_rows: int, *, is_ordered: bool = False) -> Rows:
        rows = self.select(kinds, [], most_rows)
        if self.grows(0.15):
            other = self.select(kinds, [], most_rows)
            operator = self.pick("union", "union all", "union all", "intersect", "«minus¦except»")
            rows = Rows(f"{rows.text} {operator} {other.text}", rows.columns, rows.count + other.count)
        is_cut = self.chance(0.4 if is_ordered else 0.15)
        if is_ordered or is_cut:
            places = self.rng.sample(range(1, len(kinds) + 1), len(kinds))
            ways = ["", " desc", " nulls first", " desc nulls last"]
            rows = rows._replace(text=f"{rows.text} order by " + ", ".join(f"{n}{self.pick(*ways)}" for n in places))
        if is_cut:
            cut = f" offset {self.pick(0, 0, 3)} rows fetch first {self.pick(1, 5, 100, 2000)} rows only"
            rows = rows._replace(text=rows.text + cut)
        return rows


def random_query(seed: int) -> tuple[str, bool]:
    """A query, and whether it settles the order of its rows."""
    generator = Generator(seed)
    kinds, is_ordered = generator.rng.choices("nnnsd", k=generator.rng.randint(1, 4)), generator.chance(0.3)
    if generator.chance(0.1):
        generator.named = generator.query(["n", "n", "s"], 60)
    text = generator.query(kinds, max(TABLE_ROWS.values()), is_ordered=is_ordered).text
    return f"with w as ({generator.named.text}) {text}" if generator.named else text, is_ordered


def random_hints(seed: int) -> str:
    """A degree of parallelism, and perhaps ways to run the joins."""
    rng = random.Random(seed)
    ways = ["hash hash", "broadcast none", "none broadcast"]
    hints = [f"pq_distribute(a{alias} {rng.choice(ways)})" for alias in range(4) if rng.random() < 0.4]
    return " ".join([f"parallel({rng.choice([2, 3, 8])})", *hints, *["ordered"] * (rng.random() < 0.1)])
