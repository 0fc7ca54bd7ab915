"""Finds the operator for a plan node."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

from pxdb.operators.run import Run
from pxdb.operators.stream import Stream
from pxdb.planner.expressions import Column
from pxdb.planner.plan import Plan
from pxdb.running import check_stop

Needed: TypeAlias = frozenset[Column]  # holds every column that is read further up, and perhaps others
Opener = TypeVar("Opener", bound=Callable[[Run, Any, Needed], Stream])

# The module of each node's operator, which is imported when a plan first has such a node.
_MODULES = {
    "Scan": "scan",
    "Series": "series",
    "TempScan": "subplans",
    "Filter": "filter",
    "Project": "project",
    "UnionAll": "project",
    "Let": "subplans",
    "With": "subplans",
    "Join": "join.join",
    "Group": "group.group",
    "Sort": "sort",
    "Limit": "limit",
    "Exchange": "exchange",
    "Gather": "gather",
    "Write": "write",
    "Rebuild": "write",
    "IndexJoin": "index_join",
    "Window": "window.window",
    "Contenders": "window.contenders",
    "Recursion": "recursion",
}
_HOLD_ROWS = {"With", "Join", "Group", "Sort", "Exchange", "Gather", "Write", "Window", "Contenders", "Recursion"}
_OPERATORS: dict[type[Plan], tuple[Callable[[Run, Any, Needed], Stream], bool]] = {}


def operator(node: type[Plan], *, counted: bool = True) -> Callable[[Opener], Opener]:
    """Declare the function that opens a kind of node. Its rows are counted for it, unless it says otherwise."""

    def declare(opener: Opener) -> Opener:
        _OPERATORS[node] = opener, counted
        return opener

    return declare


def open_plan(run: Run, plan: Plan, needed: Needed) -> Stream:
    if type(plan) not in _OPERATORS:
        import_module(f"pxdb.operators.{_MODULES[type(plan).__name__]}")
    opener, counted = _OPERATORS[type(plan)]
    check_stop()
    stream = opener(run.in_work_area(plan) if type(plan).__name__ in _HOLD_ROWS else run, plan, needed)
    if counted:
        for branch in stream:
            branch.count(plan)
    return stream
