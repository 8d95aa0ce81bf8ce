"""HyperQueue at its fastest: no output files and no journal. Server, worker and client are one process."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import psutil
from hyperqueue import Client, Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

from benchmarks.runners import SLOTS, TRUE

NO_OUTPUT = {"stdout": None, "stderr": None}


class Runner:
    """Its own wait sleeps a second between polls, so a last task opens a FIFO to stop the clock."""

    def __init__(self, client: Client, folder: Path) -> None:
        self.client, self.jobs = client, []
        self._fifo = folder / "ended"
        os.mkfifo(self._fifo)

    def bag(self, units: int) -> float:
        start, job = perf_counter(), Job()
        self._run(job, [job.program([TRUE], **NO_OUTPUT) for _ in range(units - 1)])
        return perf_counter() - start

    def chain(self, units: int) -> float:
        start, job, last = perf_counter(), Job(), []
        for _ in range(units - 1):
            last = [job.program([TRUE], deps=last, **NO_OUTPUT)]
        self._run(job, last)
        return perf_counter() - start

    def queue(self, units: int) -> float:
        start, job = perf_counter(), Job()
        for number in range(units):
            job.program([TRUE, str(number)], **NO_OUTPUT)
        self.client.submit(job)
        return perf_counter() - start

    def memory(self) -> tuple[int, int]:
        gc.collect()
        return (psutil.Process().memory_info().rss,) * 2

    def _run(self, job: Job, awaited: list) -> None:
        job.program(["/bin/cp", "/dev/null", str(self._fifo)], deps=awaited, **NO_OUTPUT)
        self.jobs.append(self.client.submit(job))
        self._fifo.read_bytes()


@contextmanager
def start(folder: Path, working: bool = True) -> Iterator[Runner]:
    with LocalCluster(str(folder), WorkerConfig(cores=SLOTS) if working else None) as cluster:
        runner = Runner(cluster.client(), folder)
        yield runner
        if runner.jobs:
            assert runner.client.wait_for_jobs(runner.jobs)
