"""Pilotage through its SDK: Postgres with fsync on, the service with its own scheduler, and one agent."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import psutil

from benchmarks.runners import SLOTS, TRUE
from pilotage import Client
from tests.rig.postgres import PrivatePostgres
from tests.rig.service import Service


class Runner:
    def __init__(self, service: Service, client: Client) -> None:
        self._service, self._client = service, client

    def bag(self, units: int) -> float:
        return self._run({"command": [TRUE]} for _ in range(units))

    def chain(self, units: int) -> float:
        return self._run({"command": [TRUE], "after": [str(n - 1)] if n else []} for n in range(units))

    def queue(self, units: int) -> float:
        start = perf_counter()
        handle = self._client.submit({"command": [TRUE, str(number)]} for number in range(units))
        elapsed = perf_counter() - start
        assert self._service.get(f"/v1/workloads/{handle.id}")["counts"] == {"ready": units}
        return elapsed

    def memory(self) -> tuple[int, int]:
        """The resident bytes of the service, and of the service with its client."""
        gc.collect()
        service = psutil.Process(self._service.process.pid).memory_info().rss
        return service, service + psutil.Process().memory_info().rss

    def _run(self, units: Iterator[dict[str, object]]) -> float:
        start = perf_counter()
        waited = self._client.submit(units).wait()
        elapsed = perf_counter() - start
        assert waited["ok"], waited
        return elapsed


@contextmanager
def start(folder: Path, working: bool = True) -> Iterator[Runner]:
    with PrivatePostgres() as postgres, Service(folder / "home", postgres.new_database()) as service:
        if working:
            service.start_agents("bench", cores=SLOTS)
        with Client(service.url, service.token) as client:
            yield Runner(service, client)
