"""Real workflow traces, replayed on one agent and Postgres, against an ideal list schedule on the same slots.

The ideal takes ready tasks by their critical path, and starting one or moving a file costs it nothing. Each
trace's time is scaled so that the ideal takes 20 s. Files have a hundredth of their size, and are staged.
Ours is from the submit until the wait returns. The traces are WfFormat files from WfInstances, in
../shared/samples/wfinstances; `python -m benchmarks.traces SECONDS FILE...` replays others.
"""

import asyncio
import heapq
import sys
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from time import perf_counter

from benchmarks.report import HEADER, Row
from benchmarks.staging import fresh_service
from pilotage import Client
from pilotage.formats import WorkloadFile
from pilotage.formats.wfformat import Scale
from pilotage.protocol.workload import UnitSpec

TRACES = Path(__file__).resolve().parents[2] / "shared/samples/wfinstances"
SECONDS, SIZE_SCALE = 20.0, 0.01
SLOTS = 8  # units that sleep need no core


async def rows(seconds: float = SECONDS, paths: Sequence[Path] = ()) -> AsyncIterator[Row]:
    paths = paths or sorted(path for path in TRACES.glob("*.json") if path.name != "index.json")
    if not paths:
        print(f"no traces in {TRACES}, so none is replayed", file=sys.stderr)
    for path in paths:
        time_scale = seconds / ideal(WorkloadFile.read(path).workload["units"])
        units = WorkloadFile.read(path, scale=Scale(time_scale, SIZE_SCALE)).workload["units"]
        with fresh_service() as service, Client(service.url, service.token) as client:
            service.start_agents("bench", cores=SLOTS)
            start = perf_counter()
            waited = client.submit(units).wait()
            elapsed = perf_counter() - start
        assert waited["ok"], waited
        what = f"Replaying {path.stem.partition('-')[0]}, {len(units)} tasks on {SLOTS} slots"
        yield Row(what, "s", elapsed, ideal(units), "ideal list schedule", at_most=1.1)


def ideal(units: list[UnitSpec]) -> float:
    """The makespan when the most urgent tasks that are ready and fit always start at once."""
    waiting = sorted(units, key=lambda unit: -unit["priority"])
    running: list[tuple[float, str, int]] = []
    now, free, done = 0.0, SLOTS, set[str]()
    while waiting or running:
        for unit in list(waiting):
            if unit["cores"] <= free and done.issuperset(unit.get("after", ())):
                heapq.heappush(running, (now + unit["runtime"], unit["name"], unit["cores"]))
                waiting.remove(unit)
                free -= unit["cores"]
        if not running:
            sys.exit(f"a task needs more than the {SLOTS} slots")
        now = running[0][0]
        while running and running[0][0] == now:
            _, name, cores = heapq.heappop(running)
            done.add(name)
            free += cores
    return now


async def main() -> None:
    print(HEADER)
    seconds = float(sys.argv[1]) if sys.argv[1:] else SECONDS
    async for row in rows(seconds, [Path.cwd() / path for path in sys.argv[2:]]):
        print(row.markdown(), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
