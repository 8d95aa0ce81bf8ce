"""The limit: a loop that starts processes, and keeps no output and no record."""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

from benchmarks.runners import SLOTS, TRUE


class Runner:
    def __init__(self, slots: ProcessPoolExecutor) -> None:
        self._slots = slots

    def bag(self, units: int) -> float:
        start = perf_counter()
        list(self._slots.map(self.chain, [len(range(slot, units, SLOTS)) for slot in range(SLOTS)]))
        return perf_counter() - start

    @staticmethod
    def chain(units: int) -> float:
        start = perf_counter()
        for _ in range(units):
            _, status = os.waitpid(os.posix_spawn(TRUE, [TRUE], {}), 0)
            assert status == 0
        return perf_counter() - start


@contextmanager
def start(folder: Path) -> Iterator[Runner]:
    with ProcessPoolExecutor(SLOTS) as slots:
        yield Runner(slots)
