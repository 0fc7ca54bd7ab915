"""Spreads a parallel plan's DFO trees over the instances of a cluster, at a cost that counts the network.

Exchanges work across instances as they are. A shared join does not, since its table is in one instance's memory. So
each instance scans the build side for itself, or is sent it once, or else both sides are hashed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

from pxdb.planner.expressions import Call, Column, Expr, SortKey, columns_of, walk
from pxdb.planner.optimized import Optimized
from pxdb.planner.optimizer import costs
from pxdb.planner.optimizer.table_queues import number_queues
from pxdb.planner.optimizer.trees import map_children
from pxdb.planner.plan import (
    Distribution,
    Exchange,
    Filter,
    Gather,
    Group,
    Join,
    JoinMethod,
    Limit,
    Plan,
    Project,
    Scan,
    Series,
    Sort,
    TempScan,
    UnionAll,
)
from pxdb.planner.plan_windows import Contenders, Window
from pxdb.planner.plan_writes import Write
from pxdb.planner.settings import Settings

# In microseconds
_START = 3500.0  # to start a tree on the other instances, and hear that it has ended
_ROUND = 400.0  # for every instance to hear from every other
_BYTE = 1.5 * costs.NANOSECOND  # at 10 Gbit/s, with the copies at both ends
_SEND = 6 * costs.NANOSECOND  # to put a row in a message, and read it again
_WRITE = 5 * costs.NANOSECOND  # to encode and store one value
_TEXT_BYTES, _OTHER_BYTES = 28, 4
_SPANNING = (
    Gather
    | Exchange
    | Scan
    | Series
    | TempScan
    | Filter
    | Project
    | Join
    | Group
    | Sort
    | Limit
    | UnionAll
    | Window
    | Contenders
)
_WORTHWHILE = 0.9  # an automatic DOP spans instances if that takes at most this share of the time


def across_instances(optimized: Optimized, settings: Settings) -> Optimized | None:
    """The plan for a cluster. None if its DOP is automatic, and one instance would do about as well."""
    spreader = _Spreader(settings, optimized.automatic)
    plan = spreader.outside(optimized.plan)
    if optimized.automatic and settings.cluster.has_coordinator:
        work, alone = optimized.plan.cost + spreader.writing, min(optimized.degree, settings.local().default_degree)
        if not spreader.widest or work / optimized.degree + spreader.overhead > _WORTHWHILE * work / alone:
            return None
    notes = [f"parallel servers run on {spreader.widest} instance{'s' * (spreader.widest > 1)} of the cluster"]
    notes = notes[: spreader.widest] + [f"a DFO tree stays on one instance because {why}" for why in spreader.obstacles]
    return replace(optimized, plan=number_queues(plan), notes=(*optimized.notes, *notes))


def on_servers(node: Plan) -> Iterator[Plan]:
    """The nodes of a DFO tree, without what its coordinator runs."""
    yield node
    if not (isinstance(node, Exchange) and node.from_serial):
        for child in node.children:
            yield from on_servers(child)


def _obstacle(node: Plan) -> str | None:
    if isinstance(node, Write):
        return None
    if not isinstance(node, _SPANNING):
        return "its servers share their memory for a step"
    if isinstance(node, Scan) and node.clustered_on and getattr(node.relation, "external", None):
        return f"it relies on the order of the external table {node.relation.name}"
    if isinstance(node, Window) and not node.partition:
        return "an analytic function has no PARTITION BY"
    if isinstance(node, Join) and node.shared and node.preserves_build and not _can_hash(node):
        return "a join that is not a hash join preserves its build side"
    exprs = [key.expr for key in node.keys] if isinstance(node, Exchange) else node.expressions()
    for part in (part for expr in exprs for part in walk(expr)):
        if isinstance(part, Call) and (part.function.volatile or not part.function.module):
            return f"only the coordinator's instance can compute {part.function.name}"
    return None


class _Spreader:
    def __init__(self, settings: Settings, automatic: bool) -> None:
        self._settings, self._cluster, self._automatic = settings, settings.cluster, automatic
        self._degree = self._instances = 1  # of the tree in hand
        self.obstacles: dict[str, None] = {}
        self.widest = 0  # the most instances of any tree
        self.writing = 0.0  # the work of encoding rows, which a plan's cost leaves out
        self.overhead = 0.0  # elapsed microseconds, beyond an even share of the work

    def outside(self, node: Plan) -> Plan:
        """A part of the plan that is not on the servers of a spread tree."""
        if not isinstance(node, Gather):
            return map_children(node, self.outside)
        nodes = list(on_servers(node))
        if why := next(filter(None, map(_obstacle, nodes)), None):
            self.obstacles[why] = None
            return self._at_home(node)
        stated = [getattr(scan.relation, "instances", None) or 1 for scan in nodes if isinstance(scan, Scan)]
        most = max(stated) if max(stated, default=1) > 1 else node.degree
        outer = self._degree, self._instances
        self._degree, self._instances = node.degree, min(self._cluster.instances, node.degree, most)
        self.widest = max(self.widest, self._instances)
        needed = frozenset(node.columns)
        self.overhead += _START + _bytes(node, needed) * _BYTE * (not isinstance(node.child, Write))
        tree = replace(node, child=self._inside(node.child, needed), instances=self._instances)
        self._degree, self._instances = outer
        return tree

    def _at_home(self, tree: Gather) -> Plan:
        if self._automatic or tree.degree == self._settings.default_degree:
            tree = replace(tree, degree=max(min(tree.degree, self._settings.local().default_degree), 2))
        return map_children(tree, self.outside)

    def _inside(self, node: Plan, needed: frozenset[Column]) -> Plan:
        needed |= columns_of(node.expressions())
        match node:
            case TempScan():
                return self._inside(_sent(node, Distribution.ROUND_ROBIN, from_serial=True), needed)
            case Exchange():
                self.overhead += self._shuffle(node, needed)
                child = self.outside(node.child) if node.from_serial else self._inside(node.child, needed)
                return replace(node, child=child, buffered=node.distribution is not Distribution.RANDOM_LOCAL)
            case UnionAll() | Write():
                self.writing += node.child.rows * len(node.child.columns) * _WRITE if type(node) is Write else 0
                return map_children(node, lambda branch: self._inside(branch, frozenset(branch.columns)))
        node = map_children(node, lambda child: self._inside(child, needed))
        if not isinstance(node, Join):
            return node
        if node.shared:
            extra, join = min(self._ways(node, needed), key=itemgetter(0))
            self.overhead += extra
            return join
        has_serial_side = any(isinstance(side, Exchange) and side.from_serial for side in node.children)
        return replace(node, hybrid=False) if has_serial_side else node

    def _ways(self, join: Join, needed: frozenset[Column]) -> Iterator[tuple[float, Join]]:
        """Each way to run a shared join across instances, with the time that it adds."""
        build, probe, instances = join.build, join.probe, self._instances
        repeated = (instances - 1) / self._degree  # the time added by each unit of work that every instance does
        if not join.preserves_build:
            table = costs.build_cost(build.rows, len(needed.intersection(build.columns))) * repeated
            if copy := _on_each_instance(build):
                yield table + _driving_cost(build) * repeated, _with_inputs(join, copy, probe)
            sending = _ROUND + build.rows * _SEND / self._degree + _bytes(build, needed) * _BYTE * (1 - 1 / instances)
            yield table + sending, _with_inputs(join, _sent(build, Distribution.BROADCAST_INSTANCES), probe)
        if join.preserves_build or (_can_hash(join) and _is_anywhere(probe)):
            sides = _sent(build, Distribution.HASH, join.build_keys), _sent(probe, Distribution.HASH, join.probe_keys)
            extra = sum(self._shuffle(side, needed) for side in sides) + _ROUND * len(join.join_filters)
            yield extra, _with_inputs(replace(join, shared=False), *sides)

    def _shuffle(self, node: Plan, needed: frozenset[Column]) -> float:
        leaving = (self._instances - 1) / self._instances**2  # the share of all the bytes that one instance sends
        return _ROUND + node.rows * _SEND / self._degree + _bytes(node, needed) * _BYTE * leaving


def _can_hash(join: Join) -> bool:
    """A merge join has sorted its rows already, and a null-aware one depends on rows with other keys."""
    return bool(join.keys) and join.method is JoinMethod.HASH and not join.null_aware


def _bytes(node: Plan, needed: frozenset[Column]) -> float:
    return node.rows * sum(
        _TEXT_BYTES if each.type.is_text else _OTHER_BYTES for each in node.columns if each in needed
    )


def _sent(node: Plan, how: Distribution, keys: Sequence[Expr] = (), from_serial: bool = False) -> Exchange:
    if isinstance(node, Exchange) and node.distribution is Distribution.ROUND_ROBIN:
        from_serial, node = node.from_serial, node.child
    order = tuple(map(SortKey, keys))
    return Exchange(node, how, order, from_serial=from_serial, buffered=True, rows=node.rows, cost=node.cost)


def _with_inputs(join: Join, build: Plan, probe: Plan) -> Join:
    return join.with_children((build, probe) if join.build_left else (probe, build))


def _driver(node: Plan) -> Plan | None:
    """The child whose rows stream through a node, each staying on its server."""
    if isinstance(node, Filter | Project):
        return node.child
    return node.probe if isinstance(node, Join) and node.shared else None


def _on_each_instance(node: Plan) -> Plan | None:
    """The node with every instance computing all its rows, if they come from one scan through no exchange."""
    if isinstance(node, Scan):
        return None if node.by_partition else replace(node, on_each_instance=True)
    if (driver := _driver(node)) is None or (copy := _on_each_instance(driver)) is None:
        return None
    return map_children(node, lambda child: copy if child is driver else child)


def _driving_cost(node: Plan) -> float:
    """The cost of a node's own pipeline, without that of the tables which it probes."""
    cost = node.cost
    while (driver := _driver(node)) is not None:
        if isinstance(node, Join):
            cost -= node.build.cost + costs.build_cost(node.build.rows, len(node.build.columns))
        node = driver
    return max(cost, node.cost)


def _is_anywhere(node: Plan) -> bool:
    """Whether later steps cannot be relying on which server each row is on."""
    while (driver := _driver(node)) is not None:
        node = driver
    if isinstance(node, Scan):
        return not node.by_partition and node.clustered_on is None
    return isinstance(node, Series | UnionAll) or (
        isinstance(node, Exchange) and node.distribution is Distribution.ROUND_ROBIN
    )
