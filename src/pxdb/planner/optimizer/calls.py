"""Building and recognising the expressions that the rules deal in."""

from collections.abc import Mapping, Sequence
from itertools import islice

from pxdb.functions.registry import AggregateFunction, Function
from pxdb.functions.resolution import resolve
from pxdb.planner.expressions import MIRRORED, Aggregate, And, Call, Case, Column, Expr, Literal, Or, is_fallible, walk
from pxdb.types.datatypes import BOOLEAN, INTEGER

_MOST_INLINED, _MOST_HEIGHT = 200, 16

TRUE = Literal(True, BOOLEAN)
FALSE = Literal(False, BOOLEAN)


def call(name: str, *args: Expr) -> Call:
    """A call of a function that takes these arguments as they are."""
    found = resolve(name, args)
    assert isinstance(found.function, Function) and found.type is not None
    return Call(found.function, args, found.type)


def aggregate(name: str, *args: Expr) -> Aggregate:
    function = resolve(name, args).function
    assert isinstance(function, AggregateFunction)
    return Aggregate(function, args)


def integer(value: int) -> Literal:
    return Literal(value, INTEGER)


def when(condition: Expr, value: Expr) -> Expr:
    """The value where the condition is true, and NULL elsewhere."""
    return Case(((condition, value),), Literal(None, value.type), value.type)


def or_else(value: Expr, default: Expr) -> Expr:
    return Case(((call("IS NULL", value), default),), value, value.type)


def all_of(terms: Sequence[Expr]) -> Expr:
    return And(tuple(terms)) if len(terms) > 1 else terms[0] if terms else TRUE


def any_of(terms: Sequence[Expr]) -> Expr:
    return Or(tuple(terms)) if len(terms) > 1 else terms[0] if terms else FALSE


def name_of(expr: Expr) -> str | None:
    return expr.function.name if isinstance(expr, Call) else None


def can_raise(expr: Expr) -> bool:
    return is_fallible(expr) or any(map(can_raise, expr.children))


def is_harmless(expr: Expr) -> bool:
    """Whether it may be computed for any row, any number of times."""
    return not expr.is_volatile and not can_raise(expr)


def can_inline(expr: Expr, values: Mapping[Column, Expr]) -> bool:
    """Whether its columns can be replaced by their definitions. Through nested views, that can grow exponentially."""
    if not all(column in values and not values[column].is_volatile for column in expr.columns):
        return False
    if not any(values[column].children for column in expr.columns):
        return True
    added = (part for column in walk(expr) if isinstance(column, Column) for part in walk(values[column]))
    return next(islice(added, _MOST_INLINED, None), None) is None and _height(expr) <= _MOST_HEIGHT


def _height(expr: Expr) -> int:
    return 1 + max(map(_height, expr.children), default=0)


def compared_with_constants(predicate: Expr) -> tuple[Expr, str, tuple[Expr, ...]] | None:
    """The subject, operator and constants of a comparison or IN list."""
    if not isinstance(predicate, Call) or (name := predicate.function.name) not in (*MIRRORED, "IN"):
        return None
    first, rest = predicate.args[0], predicate.args[1:]
    if first.columns and not any(each.columns for each in rest):
        return first, name, rest
    if name != "IN" and rest[0].columns and not first.columns:
        return rest[0], MIRRORED[name], (first,)
    return None
