"""Turns a bound plan into the physical, parallel plan that runs.

Rewrites that always help come first, then the choices by cost, and last the parallel placement.
"""

from pxdb.planner.binder.context import BoundQuery
from pxdb.planner.optimized import Optimized
from pxdb.planner.optimizer.degree import choose_degree
from pxdb.planner.optimizer.distinct_aggregates import expand_distinct_aggregates
from pxdb.planner.optimizer.drop_projects import drop_idle_projects
from pxdb.planner.optimizer.estimates import Estimator
from pxdb.planner.optimizer.facts import Facts
from pxdb.planner.optimizer.fold_constants import fold_constants
from pxdb.planner.optimizer.hints import Hints
from pxdb.planner.optimizer.index_access import use_indexes
from pxdb.planner.optimizer.join_filters import JoinFilters
from pxdb.planner.optimizer.join_methods import sort_merge_input
from pxdb.planner.optimizer.key_ranges import limit_lookups
from pxdb.planner.optimizer.not_in import without_null_rules
from pxdb.planner.optimizer.or_joins import split_or_join
from pxdb.planner.optimizer.parallel import Placement
from pxdb.planner.optimizer.precompute import precompute_on_build_side
from pxdb.planner.optimizer.prune_columns import prune_columns
from pxdb.planner.optimizer.push_predicates import push_predicates
from pxdb.planner.optimizer.range_joins import hash_range_joins
from pxdb.planner.optimizer.search import Search
from pxdb.planner.optimizer.stored_rows import filter_stored_rows
from pxdb.planner.optimizer.table_queues import number_queues
from pxdb.planner.optimizer.thin_subqueries import thin_subquery
from pxdb.planner.optimizer.top_n import limit_sorts, read_latest_first
from pxdb.planner.optimizer.top_ranks import drop_low_ranks
from pxdb.planner.optimizer.trees import transform
from pxdb.planner.plan import Gather, Join, Plan
from pxdb.planner.settings import Environment, Settings


def optimize(bound: BoundQuery, settings: Settings, environment: Environment) -> Optimized:
    hints, facts = Hints(bound.blocks), Facts(environment)
    estimator = Estimator(facts)
    plan = _physical(_rewritten(bound.plan, facts, hints), estimator, hints)

    degree = choose_degree(plan, settings, hints)
    if degree.value > 1:
        plan = Placement(degree, estimator, hints).whole(plan)
    if hints:
        plan = transform(plan, sort_merge_input)
    if is_parallel := degree.value > 1 and any(isinstance(node, Gather) for node in plan.walk()):
        plan = number_queues(plan)

    notes = (degree.note,) if degree.note and (is_parallel or degree.value == 1) else ()
    value = degree.value if is_parallel else 1
    return Optimized(plan, value, degree.automatic, notes, hints.unused(), facts.assumptions)


def _rewritten(plan: Plan, facts: Facts, hints: Hints) -> Plan:
    plan = fold_constants(plan, facts.environment)
    plan = transform(push_predicates(plan), filter_stored_rows)
    plan = transform(plan, lambda node: limit_sorts(expand_distinct_aggregates(without_null_rules(node, facts))))
    if hints.steer_plan:
        return prune_columns(plan)
    plan = transform(hash_range_joins(plan, facts), lambda node: split_or_join(node, facts))
    return limit_lookups(prune_columns(plan), facts)


def _physical(plan: Plan, estimator: Estimator, hints: Hints) -> Plan:
    """The serial plan. The rules after the search go by its estimates."""
    plan = Search(estimator, hints).best_plan(plan)
    if any(isinstance(node, Join) for node in plan.walk()):
        plan = drop_idle_projects(transform(plan, precompute_on_build_side))
        plan = JoinFilters(estimator, hints).place(plan)
    plan = use_indexes(plan, estimator, hints)
    return transform(plan, lambda node: read_latest_first(drop_low_ranks(thin_subquery(node, estimator), estimator)))
