"""Plays rounds in a child process, so that a crash or a hang is reported like any other fault."""

import argparse
import faulthandler
import multiprocessing
import os
import random
import sys
import tempfile
import time
import traceback
from ctypes import Structure, c_int64

_HUNG_SECONDS = 600
_COSTLY = ("tuned", "tuned_large", "tiny_extents", "spilling")


class Progress(Structure):
    """Shared with the child."""

    _fields_ = tuple((name, c_int64) for name in ("seed", "statements", "queries", "faults"))


def _is_done(progress: Progress, arguments: argparse.Namespace) -> bool:
    return progress.statements >= arguments.statements or progress.seed >= arguments.seed + arguments.seeds


def _play_round(progress: Progress, only_query: int | None) -> None:
    """A seed alone settles its configuration and its tables, so giving it is enough to repeat a fault."""
    from fuzz.comparison import opened  # after the environment is set
    from fuzz.configurations import CONFIGURATIONS
    from fuzz.rounds import QUERIES, play

    seed, rng = progress.seed, random.Random(progress.seed)
    names = [name for name, configuration in CONFIGURATIONS.items() if not configuration.reopens]
    [name] = rng.choices(names, [1 if name in _COSTLY else 2 for name in names])

    def report(query: int | None, failure: BaseException) -> None:
        progress.faults += 1
        place = f"--seed {seed} --seeds 1" + (f" --query {query}" if query is not None else "")
        print(f"\nFAULT under {name}: {place}", *traceback.format_exception(failure, limit=-4), sep="\n", flush=True)

    sys.unraisablehook = lambda unraisable: report(None, unraisable.exc_value)  # a write outside a buffer
    faulthandler.dump_traceback_later(_HUNG_SECONDS, exit=True)
    with opened(CONFIGURATIONS[name], is_reorganized=rng.random() < 0.5) as pair:
        try:
            progress.queries += play(pair, seed, range(QUERIES) if only_query is None else [only_query], report=report)
        except Exception as failure:  # in a change, after which the tables may differ
            report(None, failure)
        progress.statements += pair.statements
    totals = f"{progress.statements} statements, {progress.queries} distinct queries, {progress.faults} faults"
    print(f"seed {seed} ({name}): {totals}", flush=True)


def _play_rounds(progress: Progress, arguments: argparse.Namespace) -> None:
    faulthandler.enable()
    while not _is_done(progress, arguments):
        _play_round(progress, arguments.query)
        progress.seed += 1


def main() -> int:
    parser = argparse.ArgumentParser("python -m fuzz", description="Compare random statements with DuckDB.")
    parser.add_argument("--seed", type=int, default=int(time.time()), help="the first; by default, new")
    parser.add_argument("--statements", type=int, default=200_000, help="stop after so many (default: 200000)")
    parser.add_argument("--seeds", type=int, default=sys.maxsize, help="stop after so many seeds")
    parser.add_argument("--query", type=int, help="run only this one of each seed's queries")
    arguments = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    progress = context.RawValue(Progress, arguments.seed)
    with tempfile.TemporaryDirectory() as kernels:  # they would push the useful ones out of the user's cache
        os.environ.update(PXDB_CHECKED_KERNELS="1", PXDB_KERNEL_CACHE=kernels)
        while not _is_done(progress, arguments):
            process = context.Process(target=_play_rounds, args=(progress, arguments))
            process.start()
            process.join()
            if process.exitcode:
                print(f"\nFAULT: --seed {progress.seed} --seeds 1: the process ended with status {process.exitcode}")
                progress.faults += 1
                progress.seed += 1
    return int(progress.faults > 0)


if __name__ == "__main__":
    sys.exit(main())
