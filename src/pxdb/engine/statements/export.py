"""`Connection.export`: write a table or the rows of a query to a file."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pxdb.engine.binds import Binds
from pxdb.engine.call import Call
from pxdb.errors import Error, error
from pxdb.types.vectors import Vector

_NAME = r'(?:"[^"]+"|[\w$#]+)'
_TABLE = re.compile(rf"\s*{_NAME}(?:\.{_NAME})?\s*")


def export(call: Call, source: str, binds: Binds, path: str | os.PathLike[str], **options: Any) -> int:
    """Returns the number of rows."""
    from pxdb.storage.external.exporting import Export  # it imports pyarrow

    file, session = Export(path, options), call.session
    query = f"select * from {source}" if _TABLE.fullmatch(source) else source
    if (command := session.parse(query).command) != "SELECT":
        raise error(928, f"missing SELECT keyword: export takes a table's name or a query, not {command}")
    try:
        _, columns, result, stream, *_ = session.open_cursor(query, binds)
    except Error as failure:
        failure.position = failure.position if query is source else None  # the user never wrote that query
        raise
    rows = 0

    def chunks() -> Iterator[Sequence[Vector]]:
        nonlocal result, rows
        while result is not None:
            rows += result.rows
            yield from (chunk.vectors for chunk in result.chunks)
            result = stream.pull() if stream else None

    try:
        file.write(columns, chunks(), call.control.check)
    finally:
        if stream:
            stream.close()
    return rows
