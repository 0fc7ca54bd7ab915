"""Lets cheap statements that differ only in their literals share a plan, since planning them costs more than running.

Each keeps its own cursor and figures. The first few are planned as written, which shows whether the family is cheap.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from pxdb.engine.outcome import Bind
from pxdb.planner.optimized import Optimized
from pxdb.sql.parser import parse
from pxdb.sql.syntax.dml import Delete, Update
from pxdb.sql.syntax.expressions import And, Expression, Literal, Name, Operator, Or
from pxdb.sql.syntax.queries import Query, Select
from pxdb.state.cursors import CursorCache, Family, SharedCursor

_PLANNED_AS_WRITTEN = 8
_MOST_TEXT, _MOST_LITERALS = 4000, 32
_CHEAP = 2000.0  # microseconds
_SMALL_TABLES = 200_000  # rows: a plan that suits one range of them will do for any other
_PLAIN = re.compile(r"[0-9]++(?:\.[0-9]++)?(?![\w.])|(?:date\s*)?'(?:[^']|'')++'", re.IGNORECASE)
_RANGES = ("<", "<=", ">", ">=", "BETWEEN")


def join_family(cursors: CursorCache, cursor: SharedCursor) -> None:
    """Give a new cursor its family. If that has proved cheap, the cursor takes the family's statement, with binds."""
    if cursor.bind_names or len(text := cursor.source) > _MOST_TEXT:
        return
    found = sorted(_literals(cursor.statement), key=lambda each: each[0].offset)
    pieces, end, binds = [], 0, dict[str, Bind]()
    for literal, _ in found[:_MOST_LITERALS]:
        if literal.offset >= end and literal.value is not None and (written := _PLAIN.match(text, literal.offset)):
            binds[name := f"SYS_B_{len(binds)}"] = Bind(literal.value, literal.type)
            pieces += [text[end : literal.offset], f":{name} "]
            end = written.end()
    if not binds:
        return
    template = "".join([*pieces, text[end:]])
    cursor.family = family = cursors.family(template, has_ranges=any(is_range for _, is_range in found))
    if family.cheap_runs >= _PLANNED_AS_WRITTEN:
        family.statement = family.statement or parse(template)
        cursor.statement, cursor.literals = family.statement, binds


def note_run(family: Family, optimized: Optimized | None) -> None:
    is_cheap = False
    if optimized and optimized.assumptions and optimized.degree == 1 and optimized.plan.cost < _CHEAP:
        is_cheap = not family.has_ranges or sum([each.row_count for each in optimized.assumptions]) < _SMALL_TABLES
    family.cheap_runs = family.cheap_runs + 1 if is_cheap else 0


def _literals(statement: object) -> Iterator[tuple[Literal, bool]]:
    """Those for which a bind means the same, each with whether it bounds a range."""
    match statement:
        case Query(body=Select(where=where, connect_by=None)) | Delete(where=where):
            yield from _compared(where)
        case Update(where=where):
            yield from _compared(where)
            for assignment in statement.assignments:
                match assignment.value:
                    case (Literal() as literal) | Operator("+" | "-", (Name(), Literal() as literal)):
                        yield literal, False


def _compared(condition: Expression | None) -> Iterator[tuple[Literal, bool]]:
    match condition:
        case And(terms) | Or(terms):
            for term in terms:
                yield from _compared(term)
        case Operator(name, (Name(parts), *operands)) if name in ("=", "IN", *_RANGES) and parts != ("ROWNUM",):
            yield from ((each, name in _RANGES) for each in operands if isinstance(each, Literal))
