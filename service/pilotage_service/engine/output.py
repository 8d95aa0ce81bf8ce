"""Reads an attempt's output: from its agent while it runs, and from the store afterwards."""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from contextlib import aclosing

from pilotage.protocol.channel import Peek
from pilotage.protocol.units import Stream
from pilotage_service.core.units.work import Unit
from pilotage_service.engine.leader import Leader
from pilotage_service.store.files import read_file
from pilotage_service.store.workloads import read_attempt

_peek_ids = itertools.count()
_PEEK_SECONDS = 10


async def read_output(
    leader: Leader,
    unit: Unit,
    stream: Stream,
    attempt: int | None,
    offset: int,
    tail: int | None,
    follow: bool,
) -> AsyncGenerator[bytes]:
    """`tail` skips to that many bytes before the end of what there is."""
    workload = unit.workload.id
    if follow and attempt is None:
        await leader.until(lambda: unit.state not in ("waiting", "ready", "placed"), None, workload)
    attempt = attempt or unit.attempts

    def is_running() -> bool:
        return unit.agent is not None and unit.attempts == attempt

    if tail is not None and is_running():
        kept = b""
        while is_running() and (data := await _peek(leader, unit, stream, offset, wait=False)):
            kept, offset = (kept + data)[-tail:], offset + len(data)
        tail = None
        yield kept
    while is_running():
        if data := await _peek(leader, unit, stream, offset, wait=follow):
            offset += len(data)
            yield data
        elif not follow and is_running():
            return
        elif is_running():
            await leader.progress(workload)

    await leader.committed()
    if row := await read_attempt(leader.database, workload, unit.number, attempt):
        inline, blob = (row.stdout, row.stdout_blob) if stream == "stdout" else (row.stderr, row.stderr_blob)
        if blob and not await read_file(leader.database, workload, blob):
            return  # its agent named a file that it never sent for this workload
        if tail is not None:
            offset = max(offset, (await leader.blobs.size(blob) if blob else len(inline or b"")) - tail)
        if inline:
            yield inline[offset:]
        elif blob:
            async with aclosing(leader.blobs.read(blob, offset)) as chunks:
                async for chunk in chunks:
                    yield chunk


async def _peek(leader: Leader, unit: Unit, stream: Stream, offset: int, *, wait: bool) -> bytes:
    agent = unit.agent
    if not agent or not agent.channel:
        return b""
    peek: Peek = {"id": next(_peek_ids), "key": unit.key, "stream": stream, "offset": offset, "wait": wait}
    key = agent.channel, peek["id"]
    leader.apply(lambda state: state.orders_for(agent).setdefault("peek", []).append(peek))
    answer = leader.outlets.peeks[key] = asyncio.get_running_loop().create_future()
    try:
        await asyncio.wait([answer], timeout=None if wait else _PEEK_SECONDS)
        return answer.result() if answer.done() else b""
    finally:
        del leader.outlets.peeks[key]
