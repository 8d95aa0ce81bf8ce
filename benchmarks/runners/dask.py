"""Dask's distributed scheduler, with a process for each slot."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

from distributed import Client, LocalCluster

from benchmarks.runners import SLOTS, TRUE


def run(_: object) -> bytes:
    return subprocess.run([TRUE], capture_output=True, check=True).stdout


class Runner:
    """Without `pure=False`, equal tasks would run once."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def bag(self, units: int) -> float:
        start = perf_counter()
        self._client.gather(self._client.map(run, range(units), pure=False))
        return perf_counter() - start

    def chain(self, units: int) -> float:
        start, last = perf_counter(), None
        for _ in range(units):
            last = self._client.submit(run, last, pure=False)
        last.result()
        return perf_counter() - start


@contextmanager
def start(folder: Path) -> Iterator[Runner]:
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(folder)}
    with LocalCluster(n_workers=SLOTS, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        yield Runner(client)
