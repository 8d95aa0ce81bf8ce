"""Finds workloads, in memory or in the store, and does the jobs on them that span several commits."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator
from contextlib import suppress

from pilotage.protocol.acquire import BOOKMARK_SECONDS
from pilotage.protocol.problems import Forbidden, NotFound
from pilotage.protocol.text import quoted
from pilotage_service.core.restore import restore_workloads
from pilotage_service.core.rows import Rows, TokenRow, WorkloadRow
from pilotage_service.core.units import control
from pilotage_service.core.units.progress import Watch
from pilotage_service.core.units.work import Workload
from pilotage_service.engine import files
from pilotage_service.engine.events import Frame, Push
from pilotage_service.engine.leader import Leader
from pilotage_service.store import workloads as stored
from pilotage_service.store.loading import load_units

_WATCH_PAUSE = 0.02  # between messages, so that a watcher costs little however fast units end


def number_of(id: str, what: str = "workload") -> int:
    if not id.isdecimal() or len(id) > 18:
        raise NotFound(f"there is no {what} {quoted(id)}")
    return int(id)


async def find_row(leader: Leader, id: int) -> WorkloadRow:
    if workload := leader.state.workloads.get(id):
        return workload.row()
    await leader.committed()
    if row := await stored.read_workload(leader.database, id):
        return row
    raise NotFound(f"there is no workload {id}")


async def find_own(leader: Leader, caller: TokenRow, id: int) -> Workload:
    """Loads a finished workload that has left memory. Use the result before the next `await`."""
    if id not in leader.state.workloads:
        async with leader.lock("load", id):
            row = await find_row(leader, id)
            _check_owner(caller, id, row.owner)
            if id not in leader.state.workloads:
                rows = Rows(workloads={id: row})
                await load_units(leader.database, rows)
                await leader.in_slices(restore_workloads(leader.state, rows))
    workload = leader.state.workloads[id]
    _check_owner(caller, id, workload.owner)
    workload.last_used = time.time()
    return workload


async def delete(leader: Leader, caller: TokenRow, id: int) -> WorkloadRow:
    async with leader.lock("load", id):
        row = await find_row(leader, id)
        _check_owner(caller, id, row.owner)
        await leader.call(control.delete, row)
    await sweep(leader, row)
    return row


async def sweep(leader: Leader, row: WorkloadRow) -> None:
    """Free a deleted workload's rows, and the files that nothing else uses."""
    await files.release(leader, row.id)
    await stored.sweep(leader.database, row)


async def watch(
    leader: Leader, id: int, watched: Watch, timeout: float | None, _push: Push
) -> AsyncGenerator[list[Frame]]:
    last, repeat_at = None, 0.0
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while True:
        changed = leader.outlets.signal(id)
        message = await leader.call(watched.next_message)
        news = (message["counts"], message["reason"], message["reached"])
        if message["units"] or news != last or time.monotonic() >= repeat_at:
            yield [Frame.of(message)]
            last, repeat_at = news, time.monotonic() + BOOKMARK_SECONDS - 1
        if message["reached"] or (time.monotonic() >= deadline and not watched.has_more):
            return
        await asyncio.sleep(0 if watched.has_more else _WATCH_PAUSE)
        if not watched.has_more:
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), timeout and deadline - time.monotonic())


def _check_owner(caller: TokenRow, id: int, owner: str) -> None:
    if not caller.acts_for(owner):
        raise Forbidden(f"workload {id} belongs to {owner}, not to {caller.name}")
