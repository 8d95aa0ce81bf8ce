"""Awkward inputs through each interface, on each store, at a small size, the usual one and ten times that.

Units are real, on one agent that offers more cores than the machine has. Ten times the job may take at most
twelve times as long. Each row is the slowest of the three interfaces at the largest size; the others' times
go to standard error.
"""

import random
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.report import Row
from benchmarks.runners import TRUE
from benchmarks.ways import WAYS, Way
from pilotage.protocol import hostlist
from tests.rig.api import inventory
from tests.rig.postgres import PrivatePostgres
from tests.rig.service import Service

Job = Callable[[Way, int], None]
chance = random.Random(0)


def scattered_hosts(way: Way, count: int) -> None:
    hosts = [f"r{chance.randrange(99)}-{chance.getrandbits(40):x}.ib" for _ in range(count)]
    way.declare(inventory(",".join(hosts), f"0-{count - 1}"))
    for reason in ("fan", "disk", "link"):
        way.drain(hostlist.compress(chance.sample(hosts, count // 30)), reason)
    way.look_at_nodes()


def mixed_shapes(way: Way, count: int) -> None:
    def unit() -> dict[str, object]:
        needs = {"cores": chance.choice([1, 1, 2, 3, 8]), "memory": chance.randrange(1, 500)}
        return {"command": [TRUE], "priority": chance.randrange(3), **needs}

    way.list_units(way.run([unit() for _ in range(count)]))


def wide_fan_in(way: Way, count: int) -> None:
    names = [f"part-{chance.getrandbits(48):x}" for _ in range(count)]
    joins = [{"command": [TRUE], "after": names} for _ in range(5)]
    way.run([*({"name": name, "command": [TRUE]} for name in names), *joins])


def long_commands(way: Way, count: int) -> None:
    way.run([{"command": [TRUE, *(f"--in={n}-{word:040}" for word in range(400))]} for n in range(count)])


def small_workloads(way: Way, count: int) -> None:
    for _ in range(count):
        way.run([{"command": [TRUE]}] * 3)


def chatty_output(way: Way, count: int) -> None:
    way.read_output(way.run([{"command": ["seq", str(n), str(n + 20_000)]} for n in range(count)]))


def small_files(way: Way, count: int) -> None:
    paths = [f"in-{chance.getrandbits(48):x}" for _ in range(count)]
    for path in paths:
        Path(path).write_text(path * 20)
    batches = [paths[first : first + 10] for first in range(0, count, 10)]
    units = [{"command": "for f in in-*; do echo $f >$f.out; done", "inputs": batch} for batch in batches]
    way.fetch(way.run([unit | {"outputs": ["*.out"]} for unit in units]))


JOBS: list[tuple[str, Job, int]] = [
    ("scattered hosts: declare, drain a tenth, list", scattered_hosts, 3000),
    ("units of mixed shapes: run, list", mixed_shapes, 500),
    ("units that five others wait for by name", wide_fan_in, 500),
    ("commands of 20 kB", long_commands, 100),
    ("workloads of three units, one after another", small_workloads, 3),
    ("units that print 110 kB: run, read", chatty_output, 50),
    ("small files in, and as many out: run, fetch", small_files, 300),
]


async def rows() -> AsyncIterator[Row]:
    with PrivatePostgres() as postgres:
        for what, job, usual in JOBS:
            for store in ("Postgres", "SQLite"):
                times = measure(job, usual, postgres.new_database() if store == "Postgres" else None)
                print(f"{job.__name__} on {store}: {times}", file=sys.stderr)
                name = max(times, key=lambda name: times[name][-1])
                *_, before, largest = times[name]
                yield Row(f"{10 * usual:,} {what} ({store}, {name})", "s", largest, before, "a tenth", 12)


def measure(job: Job, usual: int, database: str | None) -> dict[str, list[float]]:
    with TemporaryDirectory() as folder, Service(Path(folder, "home"), database) as service, chdir(folder):
        if job is not scattered_hosts:
            service.start_agents("bench", cores=8)

        def timed(way: Way, size: int) -> float:
            start = perf_counter()
            job(way, size)
            return round(perf_counter() - start, 3)

        sizes = (max(1, usual // 10), usual, 10 * usual)
        return {name: [timed(way(service), size) for size in sizes] for name, way in WAYS.items()}
