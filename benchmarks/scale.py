"""A large cluster, a large workload and a long past, on Postgres with fsync on.

A second client drains and undrains a node without pause during the submit and the cancel; the figure is its
slowest reply. A restart is `kill -9` to `/readyz`. The finished units were run by simulated agents.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import psutil

from benchmarks.contenders import Pilotage
from benchmarks.engine import run_array
from benchmarks.rawhttp import connect
from benchmarks.report import Row
from benchmarks.resources import SAME
from benchmarks.simulated import simulated_agents
from benchmarks.timing import Sampler, medians
from pilotage import AsyncClient
from tests.rig.postgres import PrivatePostgres
from tests.rig.service import Service

NODES, UNITS = 100_000, 1_000_000
PAST_WORKLOADS, PAST_SIZE = 200, 10_000


async def rows() -> AsyncIterator[Row]:
    with TemporaryDirectory() as folder, PrivatePostgres() as postgres:

        def start(name: str) -> Service:
            return Service(Path(folder, name), postgres.new_database())

        with start("large") as service:
            async for row in large(service):
                yield row
        with start("old") as old, start("new") as new:
            async for row in long_past(old, new):
                yield row


async def large(service: Service) -> AsyncIterator[Row]:
    cluster = Pilotage(service, NODES)
    yield Row(f"Load {NODES:,} declared nodes", "s", cluster.load_seconds, at_most=3)
    async with AsyncClient(service.url, service.token) as client:
        before = resident(service)
        array = {"name": "u", "array": f"1-{UNITS}", "command": "true {{index}}"}
        seconds, slowest = await with_drains(cluster, client.submit([array]))
        yield Row(f"Store an array of {UNITS:,} units", "s", seconds, at_most=10)
        yield Row("Memory for each", "bytes", (resident(service) - before) / UNITS, at_most=700)
        yield Row("Slowest drain meanwhile", "ms", slowest, at_most=250)
        yield Row("Restart with all of that", "s", await restart(service), at_most=10)

        async def cancel() -> None:
            handle = client.workload(1)
            await handle.cancel()
            assert (await handle.wait())["counts"] == {"canceled": UNITS}

        seconds, slowest = await with_drains(cluster, cancel())
        yield Row("Cancel the array", "s", seconds)
        yield Row("Slowest drain meanwhile", "ms", slowest, at_most=250)


async def long_past(old: Service, new: Service) -> AsyncIterator[Row]:
    """Both list a page of the same length: the past of `new` is as many workloads, with no units."""
    async with simulated_agents(old, 16, 64):
        for _ in range(PAST_WORKLOADS):
            await run_array(old, PAST_SIZE)
            new.http.post("/v1/workloads", json={"units": []}).raise_for_status()

    def timed(request: Callable[[Service], object], service: Service) -> Sampler:
        async def sample() -> float:
            start = perf_counter()
            request(service)
            return 1000 * (perf_counter() - start)

        return sample

    def submit(service: Service) -> None:
        service.http.post("/v1/workloads", json={"units": [{"command": "true"}]}).raise_for_status()

    past = f"{PAST_WORKLOADS * PAST_SIZE:,} finished units"
    for what, request, rounds in [
        ("Start", lambda service: service.kill() or service.start(), 5),
        ("List workloads", lambda service: service.get("/v1/workloads"), 100),
        ("Submit", submit, 100),
    ]:
        with_past, without = await medians(timed(request, old), timed(request, new), rounds=rounds)
        yield Row(f"{what}, with {past}", "ms", with_past, without, "none", at_most=SAME)


async def with_drains(cluster: Pilotage, job: Awaitable[object]) -> tuple[float, float]:
    """The job's seconds, and the milliseconds of the slowest drain or undrain while it ran."""
    async with connect(cluster.port) as (connection,):
        start, task, slowest = perf_counter(), asyncio.ensure_future(job), 0.0
        while not task.done():
            for request in (cluster.drain(7), cluster.undrain(7)):
                sent = perf_counter()
                await connection.call(request)
                slowest = max(slowest, perf_counter() - sent)
        task.result()
        return perf_counter() - start, 1000 * slowest


async def restart(service: Service) -> float:
    service.kill()
    start = perf_counter()
    await asyncio.to_thread(service.start)
    return perf_counter() - start


def resident(service: Service) -> int:
    return psutil.Process(service.process.pid).memory_info().rss
