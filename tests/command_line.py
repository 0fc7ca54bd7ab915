"""Runs the pxdb command in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from pxdb.cli import main


class Done(NamedTuple):
    exit_code: int
    output: str


def pxdb_command(*arguments, stdin=""):
    output = io.StringIO()
    with redirect_stdout(output), redirect_stderr(output), patch("sys.stdin", io.StringIO(stdin)):
        try:
            status = main.run(list(map(str, arguments)))
        except SystemExit as leaving:
            status = leaving.code
    return Done(status, output.getvalue())
