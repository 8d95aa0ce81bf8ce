"""Brings a workload's timeline up to date, in slices. Nothing is summed until somebody looks."""

import asyncio
import time
from collections.abc import AsyncIterator
from itertools import chain

from pilotage.protocol.idset import IdSet
from pilotage.protocol.overview import Timeline
from pilotage_service.core.units.progress import still_here
from pilotage_service.core.units.timeline import HOST, STARTED, Attempt, Chart, Grid, in_natural_order
from pilotage_service.core.units.work import Unit, Workload
from pilotage_service.engine.leader import Leader
from pilotage_service.store.workloads import read_spans

_SLICE = 4000
_MOST_SKEW = 3600.0  # between an agent's clock and the service's


async def timeline_of(leader: Leader, workload: Workload) -> Timeline:
    async with leader.lock("timeline", workload.id):
        # The chart is put back only whole, and only if no retry has dropped its stand-in meanwhile.
        chart, workload.chart = workload.chart or Chart(), Chart()
        now = time.time()
        fresh = workload.ended - chart.settled
        active = workload.by_state["running"] | workload.by_state["staging_out"]
        running = [
            [_attempt(unit, now, "running") for unit in units if unit.started and not unit.ended]
            async for units in _in_slices(leader, workload, active)
        ]
        ended = [
            await _ended(leader, chart, units, fresh)
            async for units in _in_slices(leader, workload, fresh | active)
        ]

        grid = Grid(now, now)
        if batches := list(filter(None, ended + running)):
            if not chart.grid:
                earliest = min(map(STARTED, chain(*batches)))
                start = min(max(earliest, workload.submitted - _MOST_SKEW), now + _MOST_SKEW)
                chart.grid = Grid(start, start)
            for host in in_natural_order(set(map(HOST, chain(*batches))) - chart.grid.hosts.keys()):
                nodes = leader.state.cluster.nodes_of.get(host, ())
                chart.grid.add_host(host, sum(len(node.hardware.cores) for node in nodes) or None)
        if chart.grid:
            await _add(chart.grid, ended, now)
            grid = await _add(chart.grid.copy(), running, now)
        chart.settled |= fresh
        workload.chart = workload.chart and chart
    await leader.committed()
    return grid.describe()


async def _in_slices(leader: Leader, workload: Workload, numbers: IdSet) -> AsyncIterator[list[Unit]]:
    for first in range(0, len(numbers), _SLICE):
        await asyncio.sleep(0)
        units = leader.apply(still_here, workload).units
        yield [units[number] for number in numbers[first : first + _SLICE]]


async def _ended(leader: Leader, chart: Chart, units: list[Unit], fresh: IdSet) -> list[Attempt]:
    """Memory has only a unit's last attempt, which is enough for one that was done at its first."""
    attempts: list[Attempt] = []
    eventful: dict[int, tuple[Unit, int]] = {}  # with how many attempts have ended
    for unit in units:
        if unit.attempts == 1 and unit.state == "done":
            if unit.number in fresh:  # else it ended during this look, and the next one counts it
                attempts.append(_attempt(unit, unit.ended or 0, "done"))
        elif (count := unit.attempts - bool(unit.agent)) > chart.counted.get(unit.number, 0):
            eventful[unit.number] = unit, count
    if eventful:
        await leader.committed()
        for number, attempt, host, started, ended, outcome in await read_spans(
            leader.database, units[0].workload.id, list(eventful)
        ):
            unit, count = eventful[number]
            if chart.counted.get(number, 0) < attempt <= count:
                chart.counted[number] = attempt
                attempts.append((unit.name, host, _cores(unit), started or ended, ended, outcome))
    return attempts


async def _add(grid: Grid, batches: list[list[Attempt]], now: float) -> Grid:
    for attempts in filter(None, batches):
        grid.add(attempts, now + _MOST_SKEW)
        await asyncio.sleep(0)
    return grid


def _attempt(unit: Unit, ended: float, outcome: str) -> Attempt:
    return unit.name, unit.host or "", _cores(unit), unit.started or ended, ended, outcome


def _cores(unit: Unit) -> int:
    return unit.entry.needs.cores * unit.entry.needs.nodes
