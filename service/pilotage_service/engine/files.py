"""Keeps the blob store in step with the rows that use it.

A blob is removed only if no row uses it. One lock keeps a new use from slipping between that check
and the removal.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from pilotage_service.core.rows import TokenRow
from pilotage_service.core.units import files
from pilotage_service.core.units.files import HASH
from pilotage_service.engine.leader import Leader
from pilotage_service.store import files as stored


async def put(
    leader: Leader, caller: TokenRow, hash: str, workload: int | None, chunks: AsyncIterator[bytes]
) -> int:
    """An agent's file is for a workload; a user's is an upload that a submission may name."""
    if workload is not None:
        leader.apply(files.unit_of_agent, caller, workload, None)
    async with leader.blobs.receive(hash, chunks) as arrival, leader.lock("blobs"):
        if workload is not None:
            await leader.call(files.note_output, caller, workload, hash)
            await leader.blobs.keep(arrival)
        else:
            await leader.blobs.keep(arrival)  # first, since an upload's row says that it can be used
            await leader.call(files.note_upload, caller.name, [hash])
    return arrival.size


@asynccontextmanager
async def claiming(leader: Leader, owner: str, hashes: set[str]) -> AsyncIterator[set[str]]:
    """Counts as uploaded those that the owner's workloads already use, and gives the rest."""
    async with leader.lock("blobs"):
        await leader.committed()
        unknown = {hash for hash in hashes if (owner, hash) not in leader.state.uploads}
        used = await stored.blobs_in_use(leader.database, filter(HASH.fullmatch, unknown), owner=owner)
        leader.apply(files.note_upload, owner, used)
        yield unknown - used


async def release(leader: Leader, workload: int) -> None:
    async with leader.lock("blobs"):
        await _remove_unused(leader, await stored.blobs_of(leader.database, workload), but_for=workload)
        await stored.forget_files(leader.database, workload)


async def expire_uploads(leader: Leader) -> None:
    async with leader.lock("blobs"):
        state = leader.state
        old = [key for key, row in state.uploads.items() if row.time < state.now - files.UPLOAD_SECONDS]
        await leader.call(files.drop_uploads, old)
        await _remove_unused(leader, {hash for _, hash in old})


async def remove_strays(leader: Leader, hashes: set[str]) -> None:
    async with leader.lock("blobs"):
        await leader.committed()
        await _remove_unused(leader, hashes)


async def _remove_unused(leader: Leader, hashes: set[str], but_for: int = 0) -> None:
    hashes -= {hash for _, hash in leader.state.uploads}
    hashes -= await stored.blobs_in_use(leader.database, hashes, but_for=but_for)

    def while_leading() -> Iterator[str]:
        """No epoch guards the blob store, and after a freeze a successor may have stored these again."""
        while hashes and leader.is_certain:
            yield hashes.pop()

    while hashes:
        await leader.committed()  # only the leader knows that no use is on its way
        await leader.blobs.remove(while_leading())
