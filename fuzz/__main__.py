"""Plays rounds in a child process, so that a crash or a hang is reported like any other fault."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time

from fuzz.campaign import Progress, is_done, play_rounds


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
        while not is_done(progress, arguments):
            process = context.Process(target=play_rounds, args=(progress, arguments))
            process.start()
            process.join()
            if process.exitcode:
                print(f"\nFAULT: --seed {progress.seed} --seeds 1: the process ended with status {process.exitcode}")
                progress.faults += 1
                progress.seed += 1
    return int(progress.faults > 0)


if __name__ == "__main__":
    sys.exit(main())
