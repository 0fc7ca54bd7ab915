"""Commands that list, edit and run the latest statement."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from pxdb.shell.commands.registry import command
from pxdb.shell.sources import file_path
from pxdb.shell.words import CommandError, Words

if TYPE_CHECKING:
    from pathlib import Path

    from pxdb.shell.shell import Shell


@command("/", usage="")
def run_buffer(shell: Shell, words: Words) -> None:
    """Run the statement in the buffer."""
    shell.run_buffer()


@command("Run", usage="")
def list_and_run(shell: Shell, words: Words) -> None:
    """List the buffer, then run it."""
    if shell.buffer:
        list_lines(shell, words)
    shell.run_buffer()


@command("List", ";", usage="[first [last]], each a number, * or LAST")
def list_lines(shell: Shell, words: Words) -> None:
    """List lines of the buffer."""
    first, last = _range(shell, words) if words else (1, _line_count(shell))
    shell.current_line = last
    for number in range(first, last + 1):
        shell.output.line(f"{number:3}{'*' if number == last else ' '} {shell.buffer[number - 1]}")


@command("n", usage="[text], where n is a line number", substitutes=False)
def numbered_line(shell: Shell, words: Words) -> None:
    """Go to a line of the buffer by its number, or replace it."""
    number = words.number("line", 0, 1_000_000)
    if not words:
        list_lines(shell, Words(str(number)))
        return
    shell.buffer[max(number - 1, 0) : number] = [words.rest]
    shell.current_line = min(max(number, 1), len(shell.buffer))


@command("Append", usage="text", substitutes=False, verbatim=True)
def append(shell: Shell, words: Words) -> None:
    """Add text to the current line."""
    _line_count(shell)
    shell.buffer[shell.current_line - 1] += words.rest.removesuffix(";")
    list_lines(shell, Words("*"))


@command("Change", usage="/old[/new[/]]", substitutes=False)
def change(shell: Shell, words: Words) -> None:
    """Replace text in the current line. In the old text, ... matches anything."""
    _line_count(shell)
    if len(words.rest) < 2:
        raise CommandError("SP2-0025: Invalid change string.")
    old, new, *_ = *words.rest[1:].split(words.rest[0]), ""
    pattern = ".*?".join(map(re.escape, old.split("..."))) + ("$" if old.endswith("...") else "")
    line, count = re.subn(pattern, lambda _: new, shell.buffer[shell.current_line - 1], count=1, flags=re.I)
    if not count:
        raise CommandError("SP2-0023: String not found.")
    shell.buffer[shell.current_line - 1] = line
    list_lines(shell, Words("*"))


@command("Input", usage="[text]", substitutes=False, verbatim=True)
def insert_lines(shell: Shell, words: Words) -> None:
    """Add a line after the current one, or several up to a blank line."""
    line = words.rest or shell.ask(f"{shell.current_line + 1:3}  ")
    while line:
        shell.buffer.insert(shell.current_line, line.removesuffix(";"))
        shell.current_line += 1
        line = "" if words else shell.ask(f"{shell.current_line + 1:3}  ")


@command("DEL", usage="[first [last]]")
def delete_lines(shell: Shell, words: Words) -> None:
    """Delete lines of the buffer."""
    first, last = _range(shell, words or Words("*"))
    del shell.buffer[first - 1 : last]
    shell.current_line = min(first, len(shell.buffer))


@command("SAVe", usage="file [CREate | REPlace | APPend]")
def save(shell: Shell, words: Words) -> None:
    """Write the buffer to a script."""
    _line_count(shell)
    words.accept("FILE")
    write_script(shell, words, "SAVE", _as_script(shell))


def write_script(shell: Shell, words: Words, verb: str, text: str) -> None:
    """For a command whose last words are a file's name, and perhaps CREATE, REPLACE or APPEND."""
    path = file_path(words.text("the file name"), shell.settings.suffix)
    how = words.choice(f"the {verb} mode", "CREate", "REPlace", "APPend") if words else "create"
    if how == "create" and path.exists():
        raise CommandError(f'SP2-0540: File "{path}" already exists.\nUse "{verb} filename[.ext] REPLACE".')
    with path.open("a" if how == "append" else "w", encoding="utf-8") as file:
        file.write(text)
    shell.output.line(f"{ {'create': 'Created', 'replace': 'Wrote', 'append': 'Appended'}[how] } file {path}")


@command("GET", usage="file [LISt | NOLIst]")
def get(shell: Shell, words: Words) -> None:
    """Read a script into the buffer."""
    words.accept("FILE")
    _load(shell, file_path(words.text("the file name"), shell.settings.suffix))
    if not words.accept("NOLIst"):
        list_lines(shell, Words(""))


@command("EDit", usage="[file]")
def edit(shell: Shell, words: Words) -> None:
    """Open the buffer or a script in your editor."""
    import shlex
    import subprocess
    from tempfile import TemporaryDirectory

    editor = shell.substitutions.text("_EDITOR") or os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    shell.output.flush()
    if words:
        subprocess.run([*shlex.split(editor), file_path(words.text("the file name"), shell.settings.suffix)])
        return
    _line_count(shell)
    with TemporaryDirectory() as directory:
        path = file_path(os.path.join(directory, "afiedt"), "sql")
        path.write_text(_as_script(shell), encoding="utf-8")
        subprocess.run([*shlex.split(editor), path])
        _load(shell, path)
    list_lines(shell, words)


def _as_script(shell: Shell) -> str:
    return "\n".join(shell.buffer) + "\n/\n"


def _load(shell: Shell, path: Path) -> None:
    shell.buffer = shell.open_file(path).read().rstrip().removesuffix("\n/").splitlines()
    shell.current_line = len(shell.buffer)


def _line_count(shell: Shell) -> int:
    if not shell.buffer:
        raise CommandError("SP2-0223: No lines in SQL buffer.")
    return len(shell.buffer)


def _range(shell: Shell, words: Words) -> tuple[int, int]:
    count = _line_count(shell)
    named = {"*": shell.current_line, "LAST": count}
    ends = [int(word[:38]) if word.isdecimal() else named.get(word.upper(), 0) for word in words.remaining()]
    if not 1 <= ends[0] <= min(ends[-1], count):
        raise CommandError("SP2-0226: Invalid line number")
    return ends[0], min(ends[-1], count)
