"""Which workloads use which files."""

from collections.abc import Iterable
from itertools import islice

from sqlalchemy import delete, select
from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage_service.core.rows import FileRow
from pilotage_service.store.database import change, fetch
from pilotage_service.store.tables import files, workloads

_HASHES_A_QUERY = 1000
_BLOBS = select(files.c.hash).where(~files.c.inline)


async def read_file(database: AsyncEngine, workload: int, hash: str) -> FileRow | None:
    found = await fetch(database, select(files).filter_by(workload=workload, hash=hash))
    return FileRow(*found[0]) if found else None


async def read_inline(database: AsyncEngine, workload: int, hashes: list[str]) -> dict[str, bytes]:
    query = select(files.c.hash, files.c.data).filter_by(workload=workload, inline=True)
    return {row[0]: row[1] for row in await fetch(database, query.where(files.c.hash.in_(hashes)))}


async def blobs_of(database: AsyncEngine, workload: int) -> set[str]:
    return {hash for (hash,) in await fetch(database, _BLOBS.filter_by(workload=workload))}


async def blobs_in_use(
    database: AsyncEngine, hashes: Iterable[str], *, owner: str | None = None, but_for: int = 0
) -> set[str]:
    query = _BLOBS.where(files.c.workload != but_for).distinct()
    if owner:
        theirs = select(workloads).where(workloads.c.id == files.c.workload, workloads.c.state != "deleted")
        query = query.where(theirs.filter_by(owner=owner).exists())
    used: set[str] = set()
    rest = iter(hashes)
    while some := list(islice(rest, _HASHES_A_QUERY)):
        used.update(hash for (hash,) in await fetch(database, query.where(files.c.hash.in_(some))))
    return used


async def forget_files(database: AsyncEngine, workload: int) -> None:
    await change(database, delete(files).filter_by(workload=workload))
