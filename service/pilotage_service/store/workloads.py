"""Reads what has left memory, and sweeps away what nobody may see."""

from sqlalchemy import delete, exists, select, update
from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage.protocol.units import AttemptInfo
from pilotage_service.core.rows import AttemptRow, WorkloadRow
from pilotage_service.store.database import change, fetch
from pilotage_service.store.tables import attempts, descriptions, lease, units, workloads

_VISIBLE = workloads.c.state.not_in(["incoming", "deleted"])
_SWEPT_A_STATEMENT = 10_000


async def read_workload(database: AsyncEngine, id: int) -> WorkloadRow | None:
    found = await fetch(database, select(workloads).where(workloads.c.id == id, _VISIBLE))
    return WorkloadRow(*found[0]) if found else None


async def read_workloads(
    database: AsyncEngine, before: int | None, limit: int, **equal: str
) -> list[WorkloadRow]:
    query = select(workloads).where(_VISIBLE, workloads.c.id < (before or 2**62)).filter_by(**equal)
    return [
        WorkloadRow(*row) for row in await fetch(database, query.order_by(workloads.c.id.desc()).limit(limit))
    ]


async def read_attempt(database: AsyncEngine, workload: int, unit: int, attempt: int) -> AttemptRow | None:
    found = await fetch(database, select(attempts).filter_by(workload=workload, unit=unit, attempt=attempt))
    return AttemptRow(*found[0]) if found else None


async def read_attempts(database: AsyncEngine, workload: int, unit: int) -> list[AttemptInfo]:
    columns = (attempts.c[name] for name in AttemptInfo.__annotations__)
    query = select(*columns).filter_by(workload=workload, unit=unit).order_by("attempt")
    return [row._asdict() for row in await fetch(database, query)]


async def read_spans(
    database: AsyncEngine, workload: int, numbers: list[int]
) -> list[tuple[int, int, str, float | None, float, str]]:
    columns = attempts.c["unit", "attempt", "host", "started", "ended", "outcome"]
    query = select(*columns).where(attempts.c.workload == workload, attempts.c.unit.in_(numbers))
    return await fetch(database, query.order_by("unit", "attempt"))


async def discard_unfinished(database: AsyncEngine, epoch: int) -> None:
    """Undo the submissions that an earlier leader stored only in part."""
    leading = exists().where(lease.c.epoch == epoch)
    await change(
        database, update(workloads).where(workloads.c.state == "incoming", leading).values(state="deleted")
    )
    growing = select(workloads.c.id, workloads.c.size).where(workloads.c.state == "active", workloads.c.open)
    for id, size in await fetch(database, growing):
        tail = descriptions.c.workload == id, descriptions.c.first >= size
        await change(database, delete(descriptions).where(*tail, leading))


async def read_ended_before(database: AsyncEngine, moment: float, after: int) -> list[int]:
    """The ids of some of them, from the lowest above `after`."""
    query = select(workloads.c.id).where(_VISIBLE, workloads.c.ended < moment, workloads.c.id > after)
    return [id for (id,) in await fetch(database, query.order_by("id").limit(1000))]


async def read_deleted(database: AsyncEngine) -> list[WorkloadRow]:
    return [WorkloadRow(*row) for row in await fetch(database, select(workloads).filter_by(state="deleted"))]


async def sweep(database: AsyncEngine, row: WorkloadRow) -> None:
    """Remove a deleted workload's rows, in slices, since on SQLite each keeps the writer waiting."""
    for table, number in (
        (attempts, attempts.c.unit),
        (units, units.c.number),
        (descriptions, descriptions.c.first),
    ):
        for end in (*range(_SWEPT_A_STATEMENT, row.size, _SWEPT_A_STATEMENT), 2**31 - 1):
            await change(database, delete(table).where(table.c.workload == row.id, number < end))
    await change(database, delete(workloads).filter_by(id=row.id))
