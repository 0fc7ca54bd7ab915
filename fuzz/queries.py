"""Seeded random queries that mean the same to pxdb and to DuckDB, in the notation of `dialects`."""

import random
from itertools import count

from fuzz.dialects import both
from fuzz.tables import COLUMNS, TABLE_ROWS
from fuzz.values import Column, Rows, Values

MOST_ROWS = 10_000  # of a join
_COARSER = {"n": "mod({}, 3)", "s": "substr({}, 1, 1)", "d": "last_day({})", "t": "{}", "f": "{}"}


def _outputs(kinds: str | list[str]) -> list[Column]:
    return [Column(f"c{place}", kind, 3) for place, kind in enumerate(kinds)]


def _at_one_scale(rows: Rows) -> str:
    """In a set operation, DuckDB rounds the other side to the scale of a DECIMAL that has 38 digits."""
    items = (f"exact(o.{text}) {text}" if kind == "n" else text for text, kind, _ in rows.columns)
    return both(rows.text, f"select {', '.join(items)} from ({rows.text}) o")


class Generator(Values):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.aliases = count()
        self.named: Rows | None = None  # the query of a WITH clause

    def scalar_subquery(self, kind: str, outer: list[Column]) -> str:
        if self.chance(0.25):
            rows = self.stored(300)
            key = f"{rows.columns[0].text} = {self.value('n', outer)}"
            return f"(select {self.value(kind, rows.columns + outer)} from {rows.text} where {key})"
        source = self.source(300)
        return f"(select {self.aggregate(kind, source.columns)} from {source.text}{self.where(source, outer)})"

    def stored(self, most_rows: int) -> Rows:
        fitting = [name for name, rows in TABLE_ROWS.items() if rows <= max(most_rows, 9)]
        name, alias = self.rng.choices(fitting, [1, 1, 4, 7, 7, 3][: len(fitting)])[0], f"a{next(self.aliases)}"
        rows = TABLE_ROWS[name]
        spreads = {"id": rows, "r": rows // 3, "u": rows, "k": 10, "x": 10}
        columns = [Column(f"{alias}.{column}", kind, spreads.get(column, 3) or 1) for column, kind in COLUMNS.items()]
        return Rows(f"{name} {alias}", columns, rows)

    def aliased(self, rows: Rows, shape: str = "({})") -> Rows:
        alias = f"a{next(self.aliases)}"
        columns = [column._replace(text=f"{alias}.{column.text}") for column in rows.columns]
        return Rows(f"{shape.format(rows.text)} {alias}", columns, rows.count)

    def table(self, most_rows: int) -> Rows:
        if self.named and self.chance(0.4):
            return self.aliased(self.named, "w")
        if self.grows(0.2):
            return self.aliased(self.query(self.rng.choices("nnsd", k=self.rng.randint(1, 3)), most_rows, []))
        if self.grows(0.1):
            view = self.pick(self.pivoted, self.unpivoted, self.recursive, self.connected, self.first_rows, self.ranked)
            return self.aliased(view(most_rows))
        return self.stored(most_rows)

    def pivoted(self, most_rows: int) -> Rows:
        rows, total = self.select(["s", "n", "n"], [], most_rows), self.pick("sum", "max", "count")
        ours = f"select c0, one c1, two c2 from ({rows.text}) pivot ({total}(c2) for c1 in (1 one, 2 two))"
        items = ", ".join(f"{total}(p.c2) filter (p.c1 = {n}) c{n}" for n in (1, 2))
        return Rows(both(ours, f"select c0, {items} from ({rows.text}) p group by c0"), rows.columns, rows.count)

    def unpivoted(self, most_rows: int) -> Rows:
        rows = self.select(["d", "n", "n"], [], most_rows // 2)
        ours = f"select c0, name c1, amount c2 from ({rows.text}) unpivot (amount for name in (c1, c2))"
        halves = (f"select c0, 'C{n}' c1, p.c{n} c2 from ({rows.text}) p where p.c{n} is not null" for n in (1, 2))
        return Rows(both(ours, " union all ".join(halves)), _outputs("dsn"), 2 * rows.count)

    def tree(self, most_rows: int) -> tuple[Rows, str, str, str]:
        """A table, its key, a condition for its roots, and the key of each row's parent."""
        rows = self.stored(min(most_rows, 300))
        key = rows.columns[0].text
        return rows, key, f"{key} < 9 and {self.condition(rows.columns)}", f"«floor({key} / 3)¦{key} // 3»"

    def recursive(self, most_rows: int) -> Rows:
        rows, key, roots, parent = self.tree(most_rows)
        first, step = (f"«¦exact»({self.value('n', rows.columns)})" for _ in "ab")
        text = (
            f"with «¦recursive »walk (c0, c1) as (select {key}, {first} from {rows.text} where {roots} union all "
            f"select {key}, walk.c1 + {step} from walk join {rows.text} on walk.c0 = {parent}) select c0, c1 from walk"
        )
        return Rows(text, _outputs("nn"), rows.count)

    def connected(self, most_rows: int) -> Rows:
        rows, key, roots, parent = self.tree(most_rows)
        name, kept = self.pick(*(each.text for each in rows.columns if each.kind == "s")), self.condition(rows.columns)
        ours = (
            f"select {key} c0, level c1, connect_by_root {name} c2 from {rows.text} "
            f"start with {roots} connect by prior {key} = {parent} and {kept}"
        )
        theirs = (
            f"with recursive walk (c0, c1, c2) as (select {key}, 1, {name} from {rows.text} where {roots} union all "
            f"select {key}, walk.c1 + 1, walk.c2 from walk, {rows.text} where walk.c0 = {parent} and {kept}) from walk"
        )
        return Rows(both(ours, theirs), _outputs("nns"), rows.count)

    def first_rows(self, most_rows: int) -> Rows:
        rows, limit = self.select(["n", "s"], [], most_rows), self.pick(1, 7, 100)
        if self.chance(0.5):
            ours = f"select * from ({rows.text} order by 1 desc, 2) where rownum <= {limit}"
            return rows._replace(text=both(ours, f"{rows.text} order by 1 desc, 2 limit {limit}"))
        ours = f"{rows.text} order by 1 fetch first {limit} rows with ties"
        return rows._replace(text=both(ours, f"from ({rows.text}) qualify rank() over (order by c0) <= {limit}"))

    def ranked(self, most_rows: int) -> Rows:
        """The best rows of each partition, with a total of the whole."""
        rows, rank = self.source(most_rows), self.pick("rank", "dense_rank")
        (partition, order), value = (self.pick(*rows.columns).text for _ in "po"), self.value("n", rows.columns)
        items = f"{rank}() over (partition by {partition} order by {order}{self.pick('', ' desc')}) c0, {value} c1"
        total = self.pick(f"{self.pick('sum', 'max', 'count')}({value}) over (partition by {partition})", "0")
        text = f"select * from (select {items}, {total} c2 from {rows.text}) where c0 {self.pick('= 1', '<= 3', '< 2')}"
        return Rows(text, _outputs("nnn"), rows.count)

    def applied(self, left: Rows) -> Rows:
        right = self.aliased(self.query(["n", self.pick(*"nsd")], 60, left.columns))
        ours, theirs = self.pick(("cross", "inner"), ("outer", "left"))
        joined = both(f"{ours} apply {right.text}", f"{theirs} join lateral {right.text} on true")
        return Rows(f"{left.text} {joined}", left.columns + right.columns, left.count * (right.count + 1))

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
        if left.count <= min(60, most_rows // 5) and self.grows(0.15):
            left = self.applied(left)
        while self.grows(0.5):
            right = self.table(min(most_rows, 8 * MOST_ROWS // (left.count + 1)))
            columns = left.columns + right.columns
            on, cut = self.equality(left.columns, right.columns)
            if self.chance(0.08):
                other, other_cut = self.equality(left.columns, right.columns)
                on, cut = f"({on} or {other})", min(cut, other_cut) // 2 or 1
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
        if self.bind_share == 1 and not outer and self.chance(0.5):
            column = self.pick(*source.columns)
            conditions.append(self.fill(f"{column.text} {{o}} {{l}}", column.kind, []))
        return f" where {' and '.join(conditions)}" if conditions else ""

    def select(self, kinds: list[str], outer: list[Column], most_rows: int = 300) -> Rows:
        source = self.source(most_rows)
        tail, scope = self.where(source, outer), source.columns
        if self.chance(0.35):
            keys = self.rng.sample(scope, min(self.pick(0, 1, 1, 2, 3), len(scope)))
            keys = [
                key._replace(text=_COARSER[key.kind].format(key.text)) if self.chance(0.15) else key for key in keys
            ]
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
                    grouping = self.pick("rollup({})", "cube({})", "grouping sets ({})").format(grouping)
                    if kinds[0] == "n" and self.chance(0.5):
                        items[0] = f"grouping({self.pick(*keys).text})"
                    having.append("«0 = 0¦count(*) > 0»")  # Oracle has no grand total of no rows
                tail += f" group by {grouping}"
            if having:
                tail += f" having {' and '.join(having)}"
        else:
            items = [(self.window if not outer and self.grows(0.22) else self.value)(kind, scope) for kind in kinds]
        listed = ", ".join(f"{item} as c{place}" for place, item in enumerate(items))
        text = f"select {'distinct ' * self.chance(0.12)}{listed} from {source.text}{tail}"
        return Rows(text, _outputs(kinds), source.count)

    def query(self, kinds: list[str], most_rows: int, outer: list[Column], *, is_ordered: bool = False) -> Rows:
        rows = self.select(kinds, outer, most_rows)
        if self.grows(0.15):
            other = self.select(kinds, outer, most_rows)
            operator = self.pick("union", "union all", "union all", "intersect", "«minus¦except»")
            operator += " all" * ("union" not in operator and self.chance(0.3))
            rows = Rows(
                f"{_at_one_scale(rows)} {operator} {_at_one_scale(other)}", rows.columns, rows.count + other.count
            )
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
    kinds, is_ordered = generator.rng.choices("nnnnnssddt", k=generator.rng.randint(1, 4)), generator.chance(0.3)
    if generator.chance(0.1):
        generator.named = generator.query(["n", "n", "s"], 60, [])
    text = generator.query(kinds, max(TABLE_ROWS.values()), [], is_ordered=is_ordered).text
    return f"with w as ({generator.named.text}) {text}" if generator.named else text, is_ordered


def random_hints(seed: int) -> str:
    """A degree of parallelism, and perhaps ways to run the joins."""
    rng = random.Random(seed)
    ways = ["hash hash", "broadcast none", "none broadcast"]
    hints = [f"pq_distribute(a{alias} {rng.choice(ways)})" for alias in range(4) if rng.random() < 0.4]
    return " ".join([f"parallel({rng.choice([2, 2, 2, 3, 3, 8])})", *hints, *["ordered"] * (rng.random() < 0.1)])
