"""A local pilot's start, one large input, and many small files, on Postgres with fsync on.

`python -m benchmarks.staging MEGABYTES UNITS` measures other sizes. The large file needs four times its
size in the temporary folder.
"""

import asyncio
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.report import HEADER, Row
from benchmarks.runners import SLOTS, TRUE
from pilotage import Client
from tests.rig.postgres import PrivatePostgres, binaries
from tests.rig.service import Service
from tests.rig.wait import until

MEGABYTES, UNITS, PILOTS = 2_000, 5_000, 5


async def rows(megabytes: int = MEGABYTES, units: int = UNITS) -> AsyncIterator[Row]:
    if not binaries():
        sys.exit("this benchmark needs the Postgres server (on Debian: postgresql)")
    with fresh_service() as service:
        (agent,) = service.start_agents("bench", cores=SLOTS)
        plain = copy_and_sum(large := random_file("large", megabytes))
        with ProcessPoolExecutor(1, get_context("spawn")) as process:  # a client whose peak is its own
            seconds, client_peak = process.submit(stage_in, service.url, service.token, large).result()
        what = f"Staging {megabytes:,} MB, from the client to a sandbox"
        yield Row(what, "s", seconds, plain, "cp and sha256sum", at_most=2)
        peaks = {"client": client_peak, "service": peak(service.process.pid), "agent": peak(agent.pid)}
        for name, memory in peaks.items():
            yield Row(f"The {name}'s peak memory for that", "MB", memory, at_most=200)
    with fresh_service() as service:
        service.start_agents("bench", cores=SLOTS)
        what = f"{units:,} units that each stage one small file in and one out"
        yield Row(what, "/s", units / small_files(service, units), at_least=300)
    with fresh_service() as service:
        what = f"From the request of a local pilot to its first unit's result, median of {PILOTS}"
        yield Row(what, "s", median(pilot_starts(service)), at_most=1.5)


@contextmanager
def fresh_service() -> Iterator[Service]:
    with (
        TemporaryDirectory() as folder,
        PrivatePostgres() as postgres,
        Service(Path(folder, "home"), postgres.new_database()) as service,
        chdir(folder),
    ):
        yield service


def random_file(name: str, megabytes: int) -> str:
    with Path(name).open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(10**6))
        os.fsync(file)
    return name


def copy_and_sum(path: str) -> float:
    start = perf_counter()
    subprocess.run(["cp", "--reflink=never", path, "copy"], check=True)
    subprocess.run(["sha256sum", "copy"], check=True, capture_output=True)
    elapsed = perf_counter() - start
    Path("copy").unlink()
    return elapsed


def stage_in(url: str, token: str, path: str) -> tuple[float, float]:
    """Seconds until a unit has seen the whole file, and this process's peak memory."""
    command = f"[ $(stat -c %s {path}) = {Path(path).stat().st_size} ]"
    with Client(url, token) as client:
        return run(client, [{"command": command, "inputs": [path]}]), peak(os.getpid())


def small_files(service: Service, units: int) -> float:
    for index in range(units):
        Path(f"in{index}").write_text(f"{index:100}")
    array = {"array": f"0-{units - 1}", "inputs": ["in{{index}} > in"], "outputs": ["out"]}
    with Client(service.url, service.token) as client:
        return run(client, [{"name": "copy", "command": ["cp", "in", "out"], **array}])


def pilot_starts(service: Service) -> Iterator[float]:
    site = service.spawn("site", "here", "--launcher", "local", stderr=subprocess.DEVNULL)
    with Client(service.url, service.token) as client:
        until(lambda: any(each["connected"] for each in client.sites()), "the site")
        for _ in range(PILOTS):
            start = perf_counter()
            id = client.start_pilot("here", nodes=1, cores=SLOTS, walltime=600)["id"]
            run(client, [{"command": [TRUE]}])
            yield perf_counter() - start
            client.cancel_pilot(id)
    site.terminate()
    site.wait()


def run(client: Client, units: list[dict[str, object]]) -> float:
    start = perf_counter()
    waited = client.submit(units).wait()
    assert waited["ok"], waited
    return perf_counter() - start


def peak(pid: int) -> float:
    """The most that a process has had resident, in MB."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 10**6


async def main() -> None:
    print(HEADER)
    async for row in rows(*map(int, sys.argv[1:])):
        print(row.markdown(), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
