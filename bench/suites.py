"""The measurements. A suite is a function from the options to comparisons, and `SUITES` lists them."""

from __future__ import annotations

import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pyarrow as pa

from bench.engines import DuckDB, Engine, Pxdb, difference
from bench.tpch import Dataset

SAMPLE_SECONDS = 0.01


class Options(NamedTuple):
    dataset: Dataset
    queries: dict[int, str]
    threads: int
    runs: int
    megabytes: int = 500  # the memory limit, in the suite that has one


class Comparison(NamedTuple):
    label: str
    seconds: float
    baseline_seconds: float  # NaN if there is nothing to compare with
    difference: str | None = None  # between the answers
    remark: str = ""


class Suite(NamedTuple):
    measure: Callable[[Options], Iterator[Comparison]]
    title: str
    contender: str = Pxdb.name
    baseline: str = DuckDB.name
    label_width: int = 6


def _opened(engine: type[Engine], options: Options) -> Engine:
    return engine(engine.loaded(options.dataset, options.threads), options.threads)


def in_turn(contender: Engine, baseline: Engine, options: Options) -> Iterator[Comparison]:
    """The median of the runs after the first. The two take turns, so that both feel any change in the machine."""
    for number, sql in options.queries.items():
        found = difference(contender.query(sql), baseline.query(sql))
        ours, theirs = zip(
            *[(contender.timed(sql)[0], baseline.timed(sql)[0]) for _ in range(options.runs)], strict=True
        )
        yield Comparison(f"Q{number}", median(ours), median(theirs), found)


def repeated(options: Options) -> Iterator[Comparison]:
    with _opened(Pxdb, options) as ours, _opened(DuckDB, options) as theirs:
        yield from in_turn(ours, theirs, options)


def shuffled(options: Options) -> Iterator[Comparison]:
    return repeated(options._replace(dataset=options.dataset._replace(shuffled=True)))


def scaling(options: Options) -> Iterator[Comparison]:
    directory = Pxdb.loaded(options.dataset, options.threads)
    with Pxdb(directory, options.threads) as parallel, Pxdb(directory, options.threads) as serial:
        parallel.set_degree(2)
        serial.set_degree(1)
        yield from in_turn(parallel, serial, options)


@contextmanager
def new_process(**environment: str) -> Iterator[ProcessPoolExecutor]:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _set_environment, (environment,)) as process:
        yield process


def _set_environment(environment: dict[str, str]) -> None:
    os.environ.update(environment)


def _each_once(engine: type[Engine], options: Options) -> list[tuple[float, pa.Table]]:
    with _opened(engine, options) as opened:
        return [opened.timed(sql) for sql in options.queries.values()]


def _first_runs(engine: type[Engine], options: Options, kernel_cache: str) -> list[tuple[float, pa.Table]]:
    engine.loaded(options.dataset, options.threads)
    with new_process(PXDB_KERNEL_CACHE=kernel_cache) as process:
        return process.submit(_each_once, engine, options).result()


def _in_new_processes(options: Options, kernel_cache: str) -> Iterator[Comparison]:
    ours, theirs = (_first_runs(engine, options, kernel_cache) for engine in (Pxdb, DuckDB))
    for number, (seconds, answer), (baseline_seconds, expected) in zip(options.queries, ours, theirs, strict=True):
        yield Comparison(f"Q{number}", seconds, baseline_seconds, difference(answer, expected))


def cold(options: Options) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as kernel_cache:
        yield from _in_new_processes(options, kernel_cache)


def restarted(options: Options) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as kernel_cache:
        _first_runs(Pxdb, options, kernel_cache)
        yield from _in_new_processes(options, kernel_cache)


def _timed_load(engine: type[Engine], options: Options) -> float:
    with tempfile.TemporaryDirectory(dir=options.dataset.root) as directory:
        start = time.perf_counter()
        engine.load(options.dataset, Path(directory), options.threads)
        return time.perf_counter() - start


def private_megabytes(pid: int) -> int:
    """Memory that no file backs. It is 0 where there is no /proc to ask."""
    status = Path(f"/proc/{pid}/status")
    found = re.search(r"RssAnon:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return int(found[1]) // 1024 if found else 0


def _watched_load(engine: type[Engine], options: Options) -> tuple[float, int]:
    with new_process() as process:
        pid, peak = process.submit(os.getpid).result(), 0
        loading = process.submit(_timed_load, engine, options)
        while wait([loading], SAMPLE_SECONDS).not_done:
            peak = max(peak, private_megabytes(pid))
        return loading.result(), peak


def load(options: Options) -> Iterator[Comparison]:
    options.dataset.files()
    (seconds, peak), (baseline_seconds, baseline_peak) = (_watched_load(engine, options) for engine in (Pxdb, DuckDB))
    yield Comparison(
        "load", seconds, baseline_seconds, remark=f"peak private memory {peak} MB against {baseline_peak} MB"
    )


SUITES = {
    "repeated": Suite(repeated, "Repeated runs"),
    "cold": Suite(cold, "First run in a new process, with an empty kernel cache"),
    "restarted": Suite(restarted, "First run in a new process, with kernels cached on disk"),
    "shuffled": Suite(shuffled, "Repeated runs on shuffled rows, with keys scrambled over 62 bits"),
    "load": Suite(load, "Loading all tables from Parquet"),
    "scaling": Suite(scaling, "DOP 2 against serial", "DOP 2", "serial"),
}
