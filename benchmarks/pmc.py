"""`pilotage pmc` on large DAGs, and how soon the short commands answer. Start-up is always included."""

import os
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from benchmarks.report import Row
from pilotage.formats import read
from tests.rig.service import PILOTAGE, Service

HUGE, BAG, ROUNDS = 1_000_000, 10_000, 5
PMC_RATE = 910  # measured on two workers of a similar machine


class Start(NamedTuple):
    seconds: float
    megabytes: float


async def rows() -> AsyncIterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        tenth, huge = (write_dag(folder, size, "/bin/sleep 600") for size in (HUGE // 10, HUGE))
        what = f"Reading a DAG of {HUGE:,} tasks, for each task"
        yield Row(what, "µs", reading(huge) / HUGE, reading(tenth) * 10 / HUGE, "a tenth of it", at_most=1.5)
        start = first_task(huge)
        yield Row("`pilotage pmc` until the first of them starts", "s", start.seconds, at_most=15)
        yield Row("The peak memory of all its processes until then", "MB", start.megabytes, at_most=1000)
        start = first_task(write_pegasus_dag(folder))
        yield Row("The same time, with a `#@` line and an edge for each task", "s", start.seconds)
        yield Row("The same memory", "MB", start.megabytes)

        timed = partial(seconds_of, folder, os.environ | {"PILOTAGE_HOME": str(folder / "runs")})
        rate = BAG / timed("pmc", "-s", "--host-cpus=2", write_dag(folder, BAG, "/bin/true"))
        yield Row(f"`pilotage pmc` on {BAG:,} times /bin/true", "/s", rate, at_least=PMC_RATE)
        (one := folder / "one.json").write_text('{"units": [{"command": ["/bin/true"]}]}')
        yield Row("`pilotage run --fresh` of one unit", "s", timed("run", "--fresh", one), at_most=1.4)
        yield Row("`pilotage --help`", "s", timed("--help"), at_most=0.25)
        with Service(folder / "home") as service:
            service.start_agents("n1")
            yield Row("`pilotage drain`", "s", seconds_of(folder, service.env, "drain", "n1"), at_most=0.4)


def write_dag(folder: Path, size: int, command: str) -> Path:
    path = folder / f"{size}.dag"
    with path.open("w") as file:
        file.writelines(f"TASK t{number} {command} {number}e-9\n" for number in range(size))
    return path


def write_pegasus_dag(folder: Path) -> Path:
    path = folder / "pegasus.dag"
    with path.open("w") as file:
        file.writelines(f"#@ {n} wait:1 ID{n}\nTASK t{n} -m 10 /bin/sleep 600 {n}e-9\n" for n in range(HUGE))
        file.writelines(f"EDGE t{n - 1000} t{n}\n" for n in range(1000, HUGE))
    return path


def reading(dag: Path) -> float:
    """In microseconds."""
    start = time.perf_counter()
    workload = read(dag)
    elapsed = time.perf_counter() - start
    assert workload["units"]
    return elapsed * 1e6


def first_task(dag: Path) -> Start:
    """The sum of each process's peak, so pages that they share count more than once."""
    start, command = time.perf_counter(), [PILOTAGE, "pmc", "-q", str(dag)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        try:
            while not dag.with_name(f"{dag.name}.out.1").exists():
                assert run.poll() is None, "it ended before its first task"
                time.sleep(0.01)
            elapsed, master = time.perf_counter() - start, psutil.Process(run.pid)
            return Start(elapsed, sum(map(peak_megabytes, [master, *master.children(recursive=True)])))
        finally:
            run.terminate()


def peak_megabytes(process: psutil.Process) -> float:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return 0


def seconds_of(folder: Path, env: dict[str, str], *arguments: object) -> float:
    """The median, after one run that warms the caches."""
    samples, command = [], [PILOTAGE, *map(str, arguments)]
    for _ in range(ROUNDS + 1):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
        samples.append(time.perf_counter() - start)
    return median(samples[1:])
