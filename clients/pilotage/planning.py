"""Derives the pilots that a workload needs from its width, its critical path and a site's limits. No I/O.

It plays the workload through: once without limits, for the width and the critical path, and once within
them. An array counts as one step. The units of a cluster never use more than one pilot at once.
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from pilotage.formats.outline import Outline, about
from pilotage.protocol.pilots import margin
from pilotage.protocol.text import counted
from pilotage.protocol.units import INDEX

if TYPE_CHECKING:
    from pilotage.protocol.workload import WorkloadSpec

ASSUMED_RUNTIME = 600.0
_HEADROOM = 1.1  # runtimes are estimates
_START_SECONDS = 60.0  # for agents to start and inputs to arrive
_ROUNDING = 1e-6  # shares of a node are floats


class Limits(NamedTuple):
    """The largest pilot, and how many may run at once. `cores`, `gpus` and `memory` (MiB) are a node's."""

    nodes: int
    cores: int
    walltime: float
    pilots: int
    gpus: int = 0
    memory: int | None = None


class Pilots(TypedDict):
    """`count` pilots of one shape. Those of a `round` run together, once the round before has ended."""

    round: int
    count: int
    nodes: int
    cores: int
    gpus: int
    walltime: float


class Plan(TypedDict):
    """`width` is cores and times are seconds. `assumed` units had no runtime, and got `assumed_runtime`."""

    units: int
    width: int
    critical_path: float
    assumed: int
    assumed_runtime: float
    duration: float
    pilots: list[Pilots]
    core_hours: float
    used_core_hours: float


@dataclass(eq=False)
class _Step:
    """One item of `units`. `share` is how much of a node each of its `count` units takes."""

    name: str
    count: int
    runtime: float
    nodes: int
    cores: int
    gpus: int
    share: float
    cluster: str | None


_Graph = dict[_Step | str, list[_Step | str]]  # what each step or stage waits for


class _Round(NamedTuple):
    """How long it lasts, and the most that is in use at once."""

    seconds: float
    nodes: float
    cores: int
    gpus: int


def plan(workload: "WorkloadSpec", limits: Limits, runtime: float | None = None) -> Plan:
    """`runtime` is for units that give none. Raises `Invalid` for a unit that no pilot could run."""
    usable = limits.walltime - margin(limits.walltime)
    runtime = runtime or min(ASSUMED_RUNTIME, usable / 2)
    outline = Outline(specs := workload.get("units", []))
    named = {name: _step(name, outline, limits, runtime, usable) for name in outline.specs}
    steps = list(named.values())
    graph: _Graph = {
        named.get(name, name): [named.get(parent, parent) for parent in parents]
        for name, parents in outline.parents.items()
    }
    peaks = defaultdict[str, float](float)
    unlimited = next(_rounds(graph, math.inf, math.inf, math.inf, peaks), _Round(0, 0, 0, 0))

    # Neither a multi-node unit nor a cluster can span two pilots.
    widest_cluster = min(limits.nodes, math.ceil(max(peaks.values(), default=0) - _ROUNDING))
    widest = max(1, widest_cluster, *(step.nodes for step in steps))
    size = limits.nodes // widest * widest
    rounds = list(_rounds(graph, size * limits.pilots, size, usable, peaks))
    pilots = [each for at, round in enumerate(rounds, 1) for each in _pilots(at, round, limits, size, widest)]
    return {
        "units": sum(step.count for step in steps),
        "width": unlimited.cores,
        "critical_path": unlimited.seconds,
        "assumed": sum(step.count for spec, step in zip(specs, steps, strict=True) if "runtime" not in spec),
        "assumed_runtime": runtime,
        "duration": sum(round.seconds for round in rounds),
        "pilots": pilots,
        "core_hours": sum(map(core_hours, pilots)),
        "used_core_hours": sum(s.count * s.nodes * s.cores * s.runtime for s in steps) / 3600,
    }


def core_hours(pilots: Pilots) -> float:
    return pilots["count"] * pilots["nodes"] * pilots["cores"] * pilots["walltime"] / 3600


def _step(name: str, outline: Outline, limits: Limits, assumed: float, usable: float) -> _Step:
    spec = outline.specs[name]
    nodes, cores, gpus = spec.get("nodes", 1), spec.get("cores", 1), spec.get("gpus", 0)
    runtime = spec.get("runtime") or min(assumed, spec.get("timeout", assumed))
    sizes = [(cores, limits.cores, "core"), (gpus, limits.gpus, "GPU")]
    if limits.memory:
        sizes.append((spec.get("memory", 0), limits.memory, "mebibyte"))
    with about(name):
        for needed, most, noun in sizes:
            if needed > most:
                raise ValueError(f"it needs {counted(needed, noun)}, and a node has {most:,}")
        if nodes > limits.nodes:
            raise ValueError(f"it needs {nodes:,} nodes, and a pilot has at most {limits.nodes:,}")
        if runtime >= usable:
            limit = f"a pilot has {usable:g} s before its closing margin"
            raise ValueError(f"its runtime of {runtime:g} s can never fit: {limit}")
    a_node = min(most // needed for needed, most, _ in sizes if needed)
    count, cluster = len(outline.arrays[name]) if "array" in spec else 1, spec.get("cluster")
    if count > 1 and INDEX in (cluster or ""):
        cluster = None  # each unit is in another
    return _Step(name, count, runtime, nodes, cores, gpus, nodes / a_node, cluster)


class _Clusters:
    """Holds back a cluster that fills a pilot of `size` nodes. `peaks` gets the most nodes that each used."""

    def __init__(self, size: float, peaks: defaultdict[str, float]) -> None:
        self._size, self._peaks = size, peaks
        self._used = defaultdict[str, float](float)
        self._held = defaultdict[str, deque[_Step]](deque)

    def room(self, step: _Step) -> float:
        """For how many of its units."""
        return (self._size - self._used[step.cluster] + _ROUNDING) / step.share if step.cluster else math.inf

    def hold(self, step: _Step) -> None:
        self._held[step.cluster or ""].append(step)

    def start(self, step: _Step, count: int) -> None:
        if cluster := step.cluster:
            self._used[cluster] += count * step.share
            self._peaks[cluster] = max(self._peaks[cluster], self._used[cluster])

    def end(self, step: _Step, count: int) -> Iterator[_Step]:
        """Gives the held steps that there is room for now."""
        if cluster := step.cluster:
            self._used[cluster] -= count * step.share
            held, room = self._held[cluster], self._size - self._used[cluster] + _ROUNDING
            while held and held[0].share <= room:
                room -= held[0].share
                yield held.popleft()

    def leftover(self) -> list[_Step]:
        return [step for held in self._held.values() for step in held]


def _rounds(
    graph: _Graph, capacity: float, size: float, usable: float, peaks: defaultdict[str, float]
) -> Iterator[_Round]:
    """Starts units in order on `capacity` nodes. What does not fit the time left goes to the next round."""
    order = TopologicalSorter(graph)
    order.prepare()
    started, ended, serial = Counter[_Step](), Counter[_Step](), itertools.count()
    ready = deque[_Step]()

    def release() -> None:
        while freed := order.get_ready():
            ready.extend(each for each in freed if isinstance(each, _Step))
            order.done(*(each for each in freed if isinstance(each, str)))

    release()
    while ready:
        running: list[tuple[float, int, _Step, int]] = []
        later: list[_Step] = []
        clusters = _Clusters(size, peaks)
        now, nodes, cores, gpus = most = _Round(0, 0, 0, 0)
        while True:
            while ready:
                step = ready[0]
                if now + step.runtime >= usable:
                    later.append(ready.popleft())
                    continue
                if (room := clusters.room(step)) < 1:
                    clusters.hold(ready.popleft())
                    continue
                count = int(
                    min(step.count - started[step], (capacity - nodes + _ROUNDING) / step.share, room)
                )
                if not count:
                    break
                heapq.heappush(running, (now + step.runtime, next(serial), step, count))
                nodes, cores, gpus = _plus(nodes, cores, gpus, step, count)
                clusters.start(step, count)
                started[step] += count
                if started[step] == step.count:
                    ready.popleft()
            most = _Round(now, max(most.nodes, nodes), max(most.cores, cores), max(most.gpus, gpus))
            if not running:
                break
            now = running[0][0]
            while running and running[0][0] == now:
                _, _, step, count = heapq.heappop(running)
                nodes, cores, gpus = _plus(nodes, cores, gpus, step, -count)
                ready.extend(clusters.end(step, count))
                ended[step] += count
                if ended[step] == step.count:
                    order.done(step)
            release()
        ready.extend([*later, *clusters.leftover()])
        yield most


def _plus(nodes: float, cores: int, gpus: int, step: _Step, count: int) -> tuple[float, int, int]:
    places = count * step.nodes
    return nodes + count * step.share, cores + places * step.cores, gpus + places * step.gpus


def _pilots(number: int, round: _Round, limits: Limits, size: int, widest: int) -> Iterator[Pilots]:
    needed = round.seconds * _HEADROOM + _START_SECONDS
    walltime = 60.0 * math.ceil(needed / 60)
    while walltime - margin(walltime) < needed:
        walltime += 60
    full, rest = divmod(max(1, math.ceil(round.nodes - 2 * _ROUNDING)), size)
    for count, nodes in ((full, size), (1 if rest else 0, max(rest, widest))):
        if count:
            yield {
                "round": number,
                "count": count,
                "nodes": nodes,
                "cores": min(limits.cores, round.cores),
                "gpus": min(limits.gpus, round.gpus),
                "walltime": min(walltime, limits.walltime),
            }
