"""A result as a table in a notebook, which supplies the styling."""

from decimal import Decimal
from html import escape

from pxdb.dbapi.rows import Rows

_MOST_ROWS, _LONGEST_VALUE = 50, 300


def html_table(result: Rows) -> str:
    rows = result.peek(_MOST_ROWS + 1)
    styles = [f"text-align:{'right' if column.type.is_numeric else 'left'}" for column in result.columns]
    head = "".join(
        f'<th style="{style}" title="{column.type}">{escape(column.name)}</th>'
        for column, style in zip(result.columns, styles, strict=True)
    )
    body = "".join(f"<tr>{''.join(map(_cell, row, styles))}</tr>\n" for row in rows[:_MOST_ROWS])
    extent = f"The first {_MOST_ROWS} rows" if len(rows) > _MOST_ROWS else f"{len(rows)} row{'s' * (len(rows) != 1)}"
    table = f"<table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}</tbody>\n</table>"
    # Without these classes, a notebook would read text between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}<small>{extent}</small></div>'


def _cell(value: object, style: str) -> str:
    if value is None:
        return f'<td style="{style};opacity:.5"><i>null</i></td>'
    text = (
        value.hex().upper() if isinstance(value, bytes) else f"{value:f}" if isinstance(value, Decimal) else str(value)
    )
    if len(text) > _LONGEST_VALUE:
        text = f"{text[:_LONGEST_VALUE]}\N{HORIZONTAL ELLIPSIS}"
    # The lines of a plan, for one, mean nothing unless their blanks line up.
    spacing = ";white-space:pre;font-family:monospace" if "  " in text or "\n" in text or text.startswith("--") else ""
    return f'<td style="{style}{spacing}">{escape(text)}</td>'
