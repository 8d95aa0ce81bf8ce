"""With `--forget-after`, and only then, old results go without their owner asking."""

import logging
from contextlib import suppress

from pilotage.protocol.problems import NotFound
from pilotage_service.core.units import control
from pilotage_service.engine import files
from pilotage_service.engine.leader import Leader
from pilotage_service.engine.workloads import find_row, sweep
from pilotage_service.store.pilots import forget_pilots
from pilotage_service.store.workloads import read_ended_before

log = logging.getLogger("pilotage")


async def forget_old(leader: Leader, age: float) -> None:
    before, last = leader.state.now - age, 0
    while ids := await read_ended_before(leader.database, before, after=last):
        for last in ids:
            with suppress(NotFound):  # its owner was quicker
                await _forget_workload(leader, last, before)
    await forget_pilots(leader.database, before)


async def forget_strays(leader: Leader, age: float) -> None:
    """Blobs that no row names: a crash or a restored backup leaves some."""
    async for hashes in leader.blobs.older_than(leader.state.now - age):
        await files.remove_strays(leader, hashes)


async def _forget_workload(leader: Leader, id: int, before: float) -> None:
    async with leader.lock("load", id):
        row = await find_row(leader, id)
        if row.state == "active" or not row.ended or row.ended >= before:
            return  # it was retried meanwhile
        await leader.call(control.delete, row)
    await sweep(leader, row)
    log.info("forgot workload %d, as --forget-after says", id)
