"""External tables: files in a directory, read as the rows of a table.

What has been read is kept in temporary extents until a file changes, so only the first query pays for parsing.
"""

import os
import stat
from weakref import WeakKeyDictionary

from pxdb.catalog.objects import PUBLIC, Directory, Table
from pxdb.errors import error
from pxdb.runtime.control import Control
from pxdb.storage.external.batches import Stamp, reading, unreadable
from pxdb.storage.external.table_contents import ExternalContents
from pxdb.storage.snapshot import Snapshot

_read: WeakKeyDictionary[Table, tuple[object, ExternalContents]] = WeakKeyDictionary()


def _path(table: Table, snapshot: Snapshot, directory_name: str | None, file: str) -> str:
    if directory_name is None:
        raise error(30648, f"missing DEFAULT DIRECTORY: {table} does not say where {file} is")
    directory = snapshot.find(PUBLIC, directory_name, Directory.namespace)
    if not isinstance(directory, Directory):
        raise error(6564, f"object {directory_name} does not exist; make it with CREATE DIRECTORY")
    root = os.path.realpath(directory.path)
    path = "" if "\0" in file else os.path.realpath(os.path.join(root, file))
    if not path.startswith(os.path.join(root, "")):
        raise error(29280, f"invalid directory path: the location '{file}' of {table} is outside {directory_name}")
    return path


def _paths(table: Table, snapshot: Snapshot) -> list[str]:
    external = table.external
    assert external is not None
    return [_path(table, snapshot, directory or external.directory, file) for directory, file in external.locations]


def check_external(table: Table, snapshot: Snapshot) -> None:
    """Refuse a definition that could never be read. Its files need not exist yet."""
    _paths(table, snapshot)
    if table.external and table.external.driver != "PARQUET":
        from pxdb.storage.external.delimited_tables import check_access_parameters

        check_access_parameters(table)


def external_contents(table: Table, snapshot: Snapshot, control: Control) -> ExternalContents:
    return file_contents(table, _paths(table, snapshot), control)


def file_contents(table: Table, paths: list[str], control: Control) -> ExternalContents:
    version = [_version(path) for path in paths]
    if (known := _read.get(table)) is None or known[0] != version:
        known = _read[table] = version, _open(table, paths, control)
        known[1].files = [each[0] for each in version]
    known[1].reader.control = control
    return known[1]


def _open(table: Table, paths: list[str], control: Control) -> ExternalContents:
    if table.external and table.external.driver == "PARQUET":
        from pxdb.storage.external.parquet_tables import ParquetContents

        return ParquetContents.of(table, paths)
    from pxdb.storage.external.delimited_tables import DelimitedContents

    return DelimitedContents(table, paths, control)


def _version(path: str) -> tuple[Stamp, int, int]:
    with reading(path):
        status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise unreadable(path, "it is not an ordinary file")
    return Stamp(path, status.st_size, status.st_mtime_ns), status.st_ino, status.st_ctime_ns
