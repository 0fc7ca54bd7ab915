"""The optimizer's view of the data. It remembers what it was asked, so that a cached plan can be checked."""

from collections.abc import Iterable

from pxdb.planner.optimized import Assumption, Fact
from pxdb.planner.plan import Scan
from pxdb.planner.settings import Environment
from pxdb.storage.relation import ROWID_POSITION, ColumnStatistics, Contents, Relation, is_stored
from pxdb.storage.stretches import Stretch, within

_GUESSED_ROWS = 100.0  # of a view of the instance or a table function, whose rows are made only when they are read


class Facts:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self._contents: dict[int, Contents] = {}
        self._assumptions: dict[int, Assumption] = {}

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        return tuple(self._assumptions.values())

    def row_count(self, relation: Relation, stretch: Stretch | None = None) -> float:
        if not is_stored(relation):
            return 1.0 if relation.name == "DUAL" else _GUESSED_ROWS
        return float(self._read(relation, stretch).row_count)

    def statistics(self, relation: Relation, position: int, stretch: Stretch | None = None) -> ColumnStatistics | None:
        """For estimates only. A rule that would be wrong without a fact must also call `rely_on`."""
        if position == ROWID_POSITION or not is_stored(relation):
            return None
        return self._read(relation, stretch).statistics(position)

    def is_true(self, fact: Fact, relation: Relation, position: int) -> bool:
        return (known := self.statistics(relation, position)) is not None and fact.holds(known)

    def rely_on(self, fact: Fact, relation: Relation, position: int) -> None:
        """Make the plan valid only while the fact stays true."""
        known = self._assumptions[id(relation)]
        self._assumptions[id(relation)] = known._replace(facts=known.facts | {(fact, position)})

    def rely_on_bounds(self, relation: Relation, bounds: Stretch) -> None:
        known = self._assumptions[id(relation)]
        self._assumptions[id(relation)] = known._replace(bounds=known.bounds | {bounds})

    def lack_nulls(self, sources: Iterable[tuple[Scan, int] | None]) -> bool:
        """Whether these are all stored columns with no NULLs. If so, the plan relies on it."""
        columns = []
        for source in sources:
            if not source or not self.is_true(Fact.NO_NULLS, source[0].relation, source[1]):
                return False
            columns.append(source)
        for scan, position in columns:
            self.rely_on(Fact.NO_NULLS, scan.relation, position)
        return True

    def _read(self, relation: Relation, stretch: Stretch | None) -> Contents:
        if (found := self._contents.get(id(relation))) is None:
            found = self._contents[id(relation)] = self.environment.contents(relation)
            self._assumptions[id(relation)] = Assumption(relation, found.row_count)
        return within(found, stretch) if stretch else found
