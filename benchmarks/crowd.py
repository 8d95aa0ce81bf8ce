"""2,000 simulated agents and 1,000 subscribers, held for ten minutes, then a restart by `kill -9`.

Meanwhile a spare node is drained or undrained twice a second, and 1,000 units run every ten seconds.
Growth is that of the service's resident memory from the end of the second minute. A flap is an event
about any other node. `PILOTAGE_BENCH_MINUTES` shortens the hold.
"""

import asyncio
import json
import os
import resource
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.contenders import Pilotage
from benchmarks.engine import run_array
from benchmarks.rawhttp import connect, encode
from benchmarks.report import Row
from benchmarks.scale import resident, restart
from benchmarks.simulated import all_connected, running, simulated_agents
from pilotage.sdk.pauses import pauses
from pilotage_service.core.nodes.agents import OFFLINE_AFTER
from tests.rig.postgres import PrivatePostgres
from tests.rig.service import Service

AGENTS, SUBSCRIBERS = 2000, 1000
MINUTES = float(os.environ.get("PILOTAGE_BENCH_MINUTES", "10"))


class Subscriber:
    def __init__(self, service: Service) -> None:
        self._service, self._cursor = service, ""
        self.is_connected = False
        self.flaps = 0

    async def run(self) -> None:
        headers = {"Authorization": f"Bearer {self._service.token}", "Accept": "application/x-ndjson"}
        waits = pauses()
        while True:
            request = encode("GET", "/v1/resource.acquire", None, headers | {"Last-Event-ID": self._cursor})
            with suppress(OSError, RuntimeError):
                async with connect(self._service.port) as (connection,):
                    self._take(await connection.follow(request, self._take))
                    self.is_connected, waits = True, pauses()
                    await connection.closed.wait()
            self.is_connected = False
            await asyncio.sleep(next(waits))

    def _take(self, line: bytes) -> None:
        message = json.loads(line)
        if self._cursor and message["type"] != "bookmark":
            self.flaps += message["type"] == "snapshot" or message.get("up", message.get("down")) != "0"
        self._cursor = message["cursor"]


async def rows() -> AsyncIterator[Row]:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with (
        TemporaryDirectory() as folder,
        PrivatePostgres() as postgres,
        Service(Path(folder, "home"), postgres.new_database()) as service,
    ):
        spare, subscribers = Pilotage(service, 2), [Subscriber(service) for _ in range(SUBSCRIBERS)]
        async with simulated_agents(service, AGENTS, 4) as agents, running(s.run() for s in subscribers):
            await all_connected(subscribers)
            await keep_busy(spare, 0.2 * MINUTES)
            before = resident(service)
            await keep_busy(spare, 0.8 * MINUTES)
            after = resident(service)
            start = perf_counter()
            await restart(service)
            await all_connected(agents + subscribers)
            back = perf_counter() - start
            await asyncio.sleep(OFFLINE_AFTER + 5)
            flaps = max(subscriber.flaps for subscriber in subscribers)
    yield Row(f"Memory after {MINUTES:g} minutes", "MB", after / 1e6, before / 1e6, "early on", at_most=1.05)
    yield Row("All back after a restart", "s", back, at_most=30)
    yield Row("Flaps", "events", flaps, at_most=0)


async def keep_busy(spare: Pilotage, minutes: float) -> None:
    async with connect(spare.port) as (connection,):
        end = perf_counter() + 60 * minutes
        while perf_counter() < end:
            await run_array(spare.service, 1000)
            for request in [spare.drain(0), spare.undrain(0)] * 10:
                await connection.call(request)
                await asyncio.sleep(0.5)
