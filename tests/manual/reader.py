"""Follows a page's examples as its reader would. docs/contributing.md says what each kind of block means."""

import doctest
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from unittest.mock import patch

from manual.pages import ROOT

import pxdb
from pxdb.shell.shell import Shell
from pxdb.shell.sources import Stream

_PORTS = re.compile(r"\b(1521|8786|8787)\b")
_FIGURES = re.compile(r"[#█]+\.*|\.{4,}|-{3,}|\d[\d,.]*( ?([mu]?s|[KMG]?B|[KM])\b)?")
_WINDOW = "set linesize 120 pagesize 100\n"  # a terminal gives the shell its own size
_END = "(end of the example)"


def shows(shown, printed):
    """Whether an output block is what was printed. Spacing does not count, and a line `...` stands for any lines."""

    def plain(text):
        return " ".join((_FIGURES.sub("#", text) if shown.tag == "text varies" else text).split())

    parts = re.split(r"(?m)^ *\.\.\.$", shown.text)
    return re.fullmatch(".*".join(re.escape(plain(part)) for part in parts), plain(printed)) is not None


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def _rehearse(line):
    """Check a command that is too costly to run, since it installs or measures. False for any other line."""
    if not line.startswith(("make ", "pip ", "python -m bench")):
        return False
    match shlex.split(line, comments=True):
        case ["make", *arguments]:
            subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
        case ["pip", *arguments]:
            wanted = re.fullmatch(r"install (?:\.|pxdb(?=.* @ git\+))(?:\[(.*)\])?(?: @ \S+)?", " ".join(arguments))
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert wanted and set(re.findall(r"\w+", wanted[1] or "")) <= set(extras)
        case [_, _, *arguments]:
            from bench.__main__ import _arguments

            with patch("sys.argv", arguments):
                _arguments()
    return True


class Reader(ExitStack):
    """Works in the current directory. Python's names and the shell's session last from one example to the next."""

    def __init__(self):
        super().__init__()
        self._names = {}
        self._shell = None
        self._ports = {}
        self._environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        self.callback(self._leave_shell)

    def follow(self, example, shown):
        """Run an example, and return what it printed. The manual's port numbers stand for free ones."""
        text = _PORTS.sub(lambda port: self._ports.setdefault(port[0], _free_port()), example.text)
        ways = {"python": self._python, "pycon": self._pycon, "sql": self._sql, "sh": self._sh, "diff": self._diff}
        ways["sh background"] = partial(self._background, shown)
        assert example.tag in ways, f"tag this block as one of {list(ways)}, or put it straight after its example"
        return self._as_written(ways[example.tag](text))

    def _as_written(self, printed):
        for written, actual in self._ports.items():
            printed = printed.replace(f":{actual}", f":{written}")
        return printed.replace(f"{Path.cwd()}/", "")

    def _python(self, text):
        with redirect_stdout(StringIO()) as printed:
            exec(text, self._names)
        return printed.getvalue()

    def _pycon(self, text):
        session, report = doctest.DocTestParser().get_doctest(text, {}, "the example", None, 0), []
        session.globs = self._names
        runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
        failed, tried = runner.run(session, out=report.append, clear_globs=False)
        assert tried and not failed, "".join(report)
        return ""

    def _sql(self, text):
        script = f"{_WINDOW}{text}prompt {_END}\n"
        if Path("src").exists():  # a diff has changed pxdb, which only a new process can see
            printed = self._sh("pxdb sql -S shop", script)
        else:
            if self._shell is None:
                self._shell = Shell(partial(pxdb.connect, "shop"), Stream(StringIO()), StringIO())
                self._shell.reconnect(self._shell.connect)
            screen = self._shell.output.screen
            start = screen.tell()
            self._shell.run_source(Stream(StringIO(script)))
            printed = screen.getvalue()[start:]
        assert _END in printed, "the last statement has no ; or /"
        return printed.replace(_END, "")

    def _leave_shell(self):
        if self._shell:
            self._shell.reconnect(None)
            self._shell = None

    def _start(self, script, **streams):
        self._leave_shell()  # one process at a time has a database open
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        return subprocess.Popen(command, env=self._environment, stderr=subprocess.STDOUT, encoding="utf-8", **streams)

    def _sh(self, text, typed=""):
        script = "\n".join(line for line in text.splitlines() if not _rehearse(line))
        process = self._start(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        printed, _ = process.communicate(typed)
        assert process.returncode == 0 or "ORA-" in printed, printed
        return printed

    def _background(self, shown, text):
        """Leave a command running until the page ends. It is ready once it has printed what the page shows."""
        assert shown, "show what the command prints when it is ready"
        log = Path(f"{shown.line}.log")
        with log.open("w") as file:
            process = self._start(text, stdin=subprocess.DEVNULL, stdout=file, start_new_session=True)
        self.callback(self._stop, process)
        deadline = time.monotonic() + 60
        while not shows(shown, self._as_written(printed := log.read_text())) and time.monotonic() < deadline:
            assert process.poll() is None, printed
            time.sleep(0.05)
        return printed

    def _stop(self, process):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _diff(self, text):
        """Edit a copy of the source, which later commands use. Lines with no context go at the end of the file."""
        if not Path("src").exists():
            shutil.copytree(ROOT / "src", "src")
            self._environment["PYTHONPATH"] = str(Path("src").absolute())
        for edit in re.split(r"(?m)^--- ", text)[1:]:
            name, *lines = edit.splitlines(keepends=True)
            old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
            path = Path(name.strip())
            source = path.read_text() if path.exists() else ""
            assert not old or source.count(old) == 1, f"{path} does not have these lines just once:\n{old}"
            path.write_text(source.replace(old, new) if old else source + new)
        return ""
