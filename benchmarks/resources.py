"""Drains and `resource.acquire`, on Postgres with fsync on, beside etcd. Times are medians."""

import asyncio
import json
import random
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from itertools import chain, cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.contenders import REASON, Contender, Etcd, Pilotage, run_etcd
from benchmarks.rawhttp import Connection, connect
from benchmarks.report import Row
from benchmarks.timing import Sampler, medians
from pilotage.protocol.idset import IdSet
from tests.rig.postgres import PrivatePostgres, binaries
from tests.rig.service import Service

NODES, FEW_NODES, MANY_NODES = 16_384, 128, 100_000
SAME = 1.25  # the ratio up to which two costs count as the same


async def rows() -> AsyncIterator[Row]:
    if not binaries():
        sys.exit("this benchmark needs the Postgres server (on Debian: postgresql)")
    with TemporaryDirectory() as folder, PrivatePostgres() as postgres, ExitStack() as services:

        def start(nodes: int) -> Pilotage:
            service = Service(Path(folder, str(nodes)), postgres.new_database())
            return Pilotage(services.enter_context(service), nodes)

        with run_etcd(Path(folder)) as etcd:
            ours = start(NODES)
            async for row in beside_etcd(ours, etcd):
                yield row
        async for row in reading(ours):
            yield row
        services.close()
        async for row in growing(start(FEW_NODES), start(MANY_NODES)):
            yield row


async def beside_etcd(ours: Pilotage, etcd: Etcd) -> AsyncIterator[Row]:
    our_time, etcd_time = await event_times(ours, etcd, subscribers=1, rounds=300)
    yield Row("Drain to event, one subscriber, 16,384 nodes", "ms", our_time, etcd_time, "etcd", at_most=1)
    our_time, etcd_time = await event_times(ours, etcd, subscribers=100, rounds=60)
    yield Row("Drain to the last of 100 subscribers", "ms", our_time, etcd_time, "etcd", at_most=0.5)

    def rate_of(contender: Contender) -> Sampler:
        batches = (range(first, first + 1500) for first in range(0, NODES, 1500))
        return lambda: drain_rate(contender, next(batches), clients=64)

    our_rate, etcd_rate = await medians(rate_of(ours), rate_of(etcd), rounds=5)
    yield Row("Durable drains, 64 clients", "/s", our_rate, etcd_rate, "etcd", at_least=1)


async def reading(ours: Pilotage) -> AsyncIterator[Row]:
    scattered = IdSet(random.Random(0).sample(range(NODES), 1000))
    ours.service.do("undrain", ours.ranks)
    await drain_rate(ours, list(scattered), clients=64)

    async def snapshot_time() -> float:
        ours.service.do("undrain", str(scattered.min()))  # a change, so that no snapshot comes from a cache
        ours.service.do("drain", str(scattered.min()), reason=REASON)
        start = perf_counter()
        async with connect(ours.port) as (connection,):
            snapshot = await connection.follow(ours.subscribe(), on_line=lambda _: None)
            elapsed = perf_counter() - start
        assert json.loads(snapshot)["down"] == str(scattered)
        return elapsed * 1000

    async def command_time() -> float:
        start = perf_counter()
        ours.service.cli("nodes", check=True)
        return perf_counter() - start

    (milliseconds,) = await medians(snapshot_time, rounds=20)
    yield Row("First snapshot, 1,000 scattered drains", "ms", milliseconds, at_most=15)
    (seconds,) = await medians(command_time, rounds=5)
    yield Row("`pilotage nodes`, whole command", "s", seconds, at_most=0.7)


async def growing(small: Pilotage, large: Pilotage) -> AsyncIterator[Row]:
    yield Row("Load an inventory of 100,000 nodes", "s", large.load_seconds)
    large_time, small_time = await event_times(large, small, subscribers=1, rounds=200)
    yield Row("Drain to event, 100,000 nodes", "ms", large_time, small_time, "128 nodes", at_most=SAME)

    await drain_rate(large, range(MANY_NODES), clients=256)
    large.service.do("undrain", f"0-{FEW_NODES - 1}")
    large_time, small_time = await event_times(large, small, subscribers=1, rounds=200)
    yield Row(
        "The same, after 100,000 earlier drains", "ms", large_time, small_time, "128 nodes", at_most=SAME
    )


async def event_times(*contenders: Contender, subscribers: int, rounds: int) -> list[float]:
    async with AsyncExitStack() as stack:
        timers = [await stack.enter_async_context(event_timer(each, subscribers)) for each in contenders]
        return await medians(*timers, rounds=rounds)


@asynccontextmanager
async def event_timer(contender: Contender, subscribers: int) -> AsyncIterator[Sampler]:
    """Samples the milliseconds from sending a drain until the last subscriber has its event."""
    arrivals: list[float] = []
    all_arrived = asyncio.Event()
    ranks = cycle(range(FEW_NODES))

    def on_line(line: bytes) -> None:
        if contender.event_marker in line:
            arrivals.append(perf_counter())
            if len(arrivals) == subscribers:
                all_arrived.set()

    async def time_to_event(request: bytes) -> float:
        arrivals.clear()
        all_arrived.clear()
        async with asyncio.timeout(30):
            start = perf_counter()
            await writer.call(request)
            await all_arrived.wait()
        return (arrivals[-1] - start) * 1000

    async def sample() -> float:
        rank = next(ranks)
        elapsed = await time_to_event(contender.drain(rank))
        await time_to_event(contender.undrain(rank))
        return elapsed

    async with connect(contender.port, subscribers + 1) as (writer, *readers):
        await asyncio.gather(*(reader.follow(contender.subscribe(), on_line) for reader in readers))
        yield sample


async def drain_rate(contender: Contender, ranks: Sequence[int], clients: int) -> float:
    """Drains a second, one host a request. Each client waits for its reply before it sends again."""
    requests = iter([contender.drain(rank) for rank in ranks])

    async def work(connection: Connection) -> list[bytes]:
        return [await connection.call(request) for request in requests]

    async with connect(contender.port, clients) as connections:
        start = perf_counter()
        replies = await asyncio.gather(*map(work, connections))
        elapsed = perf_counter() - start
    positions = {contender.position(reply) for reply in chain.from_iterable(replies)}
    assert len(positions) == len(ranks), "each drain must be a change of its own"
    return len(ranks) / elapsed
