"""A cluster on this machine, for the demo, tests and benchmarks."""

import logging
from typing import Any

import dask
from distributed import LocalCluster

# By default Dask listens on every interface, and asks a public DNS server which address is its own.
_LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}
# Dask has malloc return memory at once, so that every NumPy temporary would fault its pages in afresh.
_UNTRIMMED = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


def local_cluster(workers: int, threads: int = 1) -> Any:
    """A scheduler and worker processes on loopback. Use it in a `with` block, and give out `scheduler_address`."""
    with dask.config.set(_UNTRIMMED):
        return LocalCluster(n_workers=workers, threads_per_worker=threads, silence_logs=logging.CRITICAL, **_LOOPBACK)
