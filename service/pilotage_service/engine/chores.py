"""Housekeeping that runs beside the writer."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial

from pilotage_service.engine import files, retention
from pilotage_service.engine.leader import Leader
from pilotage_service.engine.workloads import sweep
from pilotage_service.store.logs import trim
from pilotage_service.store.workloads import read_deleted

log = logging.getLogger("pilotage")

_FIRST_PAUSE = 5


def chores(leader: Leader) -> list[Coroutine[None, None, None]]:
    jobs = [_every(5, _trim_logs, leader), _every(3600, _sweep_leftovers, leader)]
    if age := leader.settings.forget_after:
        jobs.append(_every(min(max(age / 10, 1), 3600), partial(retention.forget_old, age=age), leader))
        jobs.append(_every(min(max(age, 1), 86_400), partial(retention.forget_strays, age=age), leader))
    return jobs


async def _every(seconds: float, chore: Callable[[Leader], Awaitable[None]], leader: Leader) -> None:
    await asyncio.sleep(min(_FIRST_PAUSE, seconds))
    while True:
        try:
            await chore(leader)
        except Exception as error:  # the lease notices a store that is gone
            log.warning("housekeeping failed, and will be tried again: %r", error)
        await asyncio.sleep(seconds)


async def _trim_logs(leader: Leader) -> None:
    first_seq = leader.outlets.resources.seq - leader.settings.event_window
    first_history_id = leader.state.last_history_id - leader.settings.history_window + 1
    if max(first_seq, first_history_id) > 0:
        await leader.committed()
        await trim(leader.database, first_seq, first_history_id)


async def _sweep_leftovers(leader: Leader) -> None:
    for row in await read_deleted(leader.database):
        await sweep(leader, row)
    await files.expire_uploads(leader)
    await leader.blobs.remove_abandoned()
