"""Routes for schedulers."""

from functools import partial
from typing import Annotated, cast

from fastapi import Query
from pydantic import Field

from pilotage.protocol.limits import MAX_PLACEMENTS
from pilotage.protocol.queue import Placement, QueueMessage, Ranks, Verdicts
from pilotage.protocol.requests import Name, SetRanks
from pilotage.protocol.workload import Proposal
from pilotage_service.api.auth import AsAdmin, AsScheduler, AsViewer
from pilotage_service.api.routing import new_router
from pilotage_service.api.streaming import MessageStream, Resumption, describe_stream
from pilotage_service.core.scheduling import matching, placement
from pilotage_service.engine.subscription import follow_queue

router = new_router("schedulers")


@router.get("/schedulers/{name}/queue", **describe_stream(QueueMessage))
async def read_queue(call: AsScheduler, name: Name, query: Annotated[Resumption, Query()]) -> MessageStream:
    """That scheduler's ready units, each node's ad and free capacity, and how these change."""
    await call.leader.committed()
    return MessageStream(call, partial(follow_queue, call.leader, name, query.cursor(call)))


@router.post("/placements")
async def place(
    call: AsScheduler, body: Annotated[list[Proposal], Field(max_length=MAX_PLACEMENTS)]
) -> Verdicts:
    """Each placement is accepted or refused by itself. It is safe to repeat."""
    return await call.leader.call(placement.place, [cast(Placement, vars(proposal)) for proposal in body])


@router.get("/ranks")
async def get_ranks(call: AsViewer) -> Ranks:
    """The service-wide pre-job and post-job ranks."""
    return await call.leader.call(lambda state: state.ranks)


@router.put("/ranks")
async def set_ranks(call: AsAdmin, body: SetRanks) -> Ranks:
    """They are stored, and apply from the next placement."""
    return await call.leader.call(matching.set_ranks, call.token.name, body)
