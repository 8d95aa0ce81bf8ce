"""Parsl's HighThroughputExecutor, with its default settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import LocalProvider

from benchmarks.runners import SLOTS, TRUE


@parsl.python_app
def run(program: str, inputs: tuple = ()) -> bytes:
    import subprocess  # an app runs without its module

    return subprocess.run([program], capture_output=True, check=True).stdout


class Runner:
    def bag(self, units: int) -> float:
        start = perf_counter()
        for future in [run(TRUE) for _ in range(units)]:
            future.result()
        return perf_counter() - start

    def chain(self, units: int) -> float:
        start, last = perf_counter(), []
        for _ in range(units):
            last = [run(TRUE, inputs=last)]
        last[0].result()
        return perf_counter() - start


@contextmanager
def start(folder: Path, logging: bool = True, **tuning: int) -> Iterator[Runner]:
    executor = HighThroughputExecutor(
        address="127.0.0.1",
        max_workers_per_node=SLOTS,
        provider=LocalProvider(init_blocks=1, max_blocks=1),
        **tuning,
    )
    config = parsl.Config([executor], run_dir=str(folder), initialize_logging=logging, usage_tracking=0)
    with parsl.load(config):
        yield Runner()
