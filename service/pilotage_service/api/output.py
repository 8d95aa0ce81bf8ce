"""Routes for what one unit has produced."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from pilotage.protocol.problems import NotFound
from pilotage.protocol.text import counted, quoted
from pilotage.protocol.units import AttemptList, Stream
from pilotage_service.api.auth import AsUser, Call
from pilotage_service.api.routing import QueryModel, new_router
from pilotage_service.api.streaming import ByteStream
from pilotage_service.api.workloads import own
from pilotage_service.core.units.control import unit_named
from pilotage_service.engine.output import read_output
from pilotage_service.store.workloads import read_attempts

router = new_router("workloads")


class OutputQuery(QueryModel):
    attempt: int | None = Field(None, ge=1, description="Default: the latest.")
    offset: int = Field(0, ge=0, le=2**40, description="Skip this many bytes.")
    tail: int | None = Field(None, ge=1, le=2**26, description="Start this many bytes before the end.")
    follow: bool = Field(False, description="Wait for the unit to start, and go on until the attempt ends.")


@router.get("/workloads/{id}/units/{name:path}/stdout", response_class=ByteStream)
async def stdout(call: AsUser, id: str, name: str, query: Annotated[OutputQuery, Query()]) -> ByteStream:
    return await _output(call, id, name, "stdout", query)


@router.get("/workloads/{id}/units/{name:path}/stderr", response_class=ByteStream)
async def stderr(call: AsUser, id: str, name: str, query: Annotated[OutputQuery, Query()]) -> ByteStream:
    return await _output(call, id, name, "stderr", query)


@router.get("/workloads/{id}/units/{name:path}/attempts")
async def list_attempts(call: AsUser, id: str, name: str) -> AttemptList:
    unit = unit_named(await own(call, id), name)
    await call.leader.committed()
    return {"attempts": await read_attempts(call.leader.database, unit.workload.id, unit.number)}


async def _output(call: Call, id: str, name: str, stream: Stream, query: OutputQuery) -> ByteStream:
    unit = unit_named(await own(call, id), name)
    if query.attempt and query.attempt > unit.attempts:
        raise NotFound(
            f"unit {quoted(name)} has had {counted(unit.attempts, 'attempt')}, not {query.attempt}"
        )
    await call.leader.committed()
    return ByteStream(
        call, read_output(call.leader, unit, stream, query.attempt, query.offset, query.tail, query.follow)
    )
