"""Gives a hash key to a join on `a.x = b.k OR a.y = b.k`, which would otherwise test every pair.

Each side is repeated for each alternative, with its key. A pair counts under the first alternative that it meets.
"""

from dataclasses import replace

from pxdb.planner.expressions import Case, Column, Expr, Literal, Or, conjuncts
from pxdb.planner.optimizer.calls import call, integer, is_harmless
from pxdb.planner.optimizer.extract_keys import extract_keys
from pxdb.planner.optimizer.facts import Facts
from pxdb.planner.optimizer.range_joins import are_large
from pxdb.planner.optimizer.trees import keep_columns
from pxdb.planner.plan import Join, JoinKind, Plan, Project, Series
from pxdb.types.datatypes import INTEGER, DataType

_MOST_ALTERNATIVES = 8


def hash_or_join(node: Plan, facts: Facts) -> Plan:
    if not isinstance(node, Join) or node.kind is not JoinKind.INNER or not node.conditions or extract_keys(node).keys:
        return node
    for condition in node.conditions:
        if isinstance(condition, Or) and len(condition.terms) <= _MOST_ALTERNATIVES and is_harmless(condition):
            found = [extract_keys(replace(node, conditions=conjuncts(term))).keys for term in condition.terms]
            if all(found) and len({key.type.kind for keys in found for key in keys[0]}) == 1 and are_large(node, facts):
                return _by_alternative(node, condition, [keys[0] for keys in found])
    return node


def _by_alternative(join: Join, condition: Or, pairs: list[tuple[Expr, Expr]]) -> Plan:
    numbers = [integer(number) for number in range(1, len(pairs) + 1)]

    def repeated(side: Plan, keys: list[Expr]) -> tuple[Plan, Column, Column]:
        number, type = Column("ALTERNATIVE", INTEGER), DataType(keys[0].type.kind)
        choices = tuple((call("=", number, each), key) for each, key in zip(numbers, keys, strict=True))
        rows, key = Join(JoinKind.INNER, side, Series(number, numbers[-1])), Column("KEY", type)
        chosen = key, Case(choices[:-1], keys[-1], type)
        return Project(rows, (*((column, column) for column in rows.columns), chosen)), number, key

    (left, number, key), (right, *theirs) = (
        repeated(side, list(keys)) for side, *keys in zip(join.children, *pairs, strict=True)
    )
    first_met = Case(tuple(zip(condition.terms, numbers, strict=True)), Literal(None, INTEGER), INTEGER)
    tests = (*(call("=", *pair) for pair in zip((number, key), theirs, strict=True)), call("=", first_met, number))
    others = tuple(each for each in join.conditions if each is not condition)
    return keep_columns(replace(join, left=left, right=right, conditions=(*tests, *others)), join.columns)
