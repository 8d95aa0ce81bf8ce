"""Routes for the inventory, nodes, holds and history."""

from functools import partial
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field
from pydantic_core import to_json

from pilotage.protocol import requests
from pilotage.protocol.acquire import Message
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_DOCUMENT_BYTES, MAX_ID
from pilotage.protocol.nodes import (
    Changed,
    Emptied,
    HistoryPage,
    HoldPage,
    NodePage,
    NodeState,
    NodeSummary,
    Undrained,
)
from pilotage.protocol.resources import R
from pilotage_service.api.auth import AsAdmin, AsMonitor, AsViewer
from pilotage_service.api.routing import NEXT, AfterId, BodyLimit, Limit, QueryModel, new_router
from pilotage_service.api.streaming import MessageStream, Resumption, describe_stream
from pilotage_service.core.nodes import inventory, listings, targets, verbs
from pilotage_service.engine.subscription import follow_resources
from pilotage_service.store.logs import read_history

router = new_router("nodes")


class Selection(QueryModel):
    targets: str | None = Field(None, description="An idset of ranks, or a hostlist. Absent, every node.")


class NodeQuery(Selection):
    after: int | None = Field(None, ge=0, le=MAX_ID, description=NEXT)
    limit: Limit = 1000


class SummaryQuery(Selection):
    state: list[NodeState] = Field([], description="It may be repeated.")


class HoldQuery(Selection):
    after: str | None = Field(None, description=NEXT)
    limit: Limit = 1000


class HistoryQuery(Selection):
    after: AfterId = None
    limit: Limit = 1000


@router.get("/resource.acquire", **describe_stream(Message))
async def acquire(call: AsViewer, query: Annotated[Resumption, Query()]) -> MessageStream:
    """A snapshot of which ranks are included and up, then a delta for each change."""
    await call.leader.committed()
    return MessageStream(call, partial(follow_resources, call.leader, query.cursor(call)))


@router.put("/inventory")
async def declare_inventory(call: AsAdmin, body: Annotated[R, BodyLimit(MAX_DOCUMENT_BYTES)]) -> Changed:
    """Make this *R* the set of declared nodes. With an `If-Match` that is out of date, it gives 412."""
    resources, if_match = inventory.read(body), call.header("if-match")
    return await call.leader.call(inventory.declare_if, call.token.name, resources, if_match)


@router.get("/inventory", response_model=R)
async def get_inventory(call: AsViewer) -> Response:
    """The declared nodes, with an `ETag` for `If-Match`."""
    document = await call.leader.call(inventory.declared)
    return Response(to_json(document), 200, {"ETag": inventory.etag(document)}, "application/json")


@router.post("/nodes/drain")
async def drain(call: AsMonitor, body: requests.Drain) -> Changed:
    """Add a hold. Nothing more is placed there, and running units finish."""
    return await call.leader.call(verbs.drain, call.token, body)


@router.post("/nodes/undrain")
async def undrain(call: AsMonitor, body: requests.Undrain) -> Undrained:
    """Release one holder's hold, or everyone's."""
    return await call.leader.call(verbs.undrain, call.token, body)


@router.post("/nodes/exclude")
async def exclude(call: AsAdmin, body: requests.Membership) -> Changed:
    """Take nodes out of the set that counts for satisfiability."""
    return await call.leader.call(verbs.exclude, call.token, body)


@router.post("/nodes/include")
async def include(call: AsAdmin, body: requests.Membership) -> Changed:
    """Undo an exclusion. Holds are kept."""
    return await call.leader.call(verbs.include, call.token, body)


@router.post("/nodes/online")
async def online(call: AsMonitor, body: requests.Liveness) -> Changed:
    """Report that nodes are alive."""
    return await call.leader.call(verbs.report_liveness, call.token, body, online=True)


@router.post("/nodes/offline")
async def offline(call: AsMonitor, body: requests.Liveness) -> Changed:
    """Report that nodes do not answer."""
    return await call.leader.call(verbs.report_liveness, call.token, body, online=False)


@router.post("/nodes/properties")
async def properties(call: AsAdmin, body: requests.Properties) -> Changed:
    """Add and remove properties."""
    return await call.leader.call(verbs.change_properties, call.token, body)


@router.post("/nodes/wait")
async def wait_until_empty(call: AsViewer, body: requests.WaitUntilEmpty) -> Emptied:
    """Wait until none of the targets is draining."""
    leader = call.leader
    cluster = leader.state.cluster
    ranks = cluster.ranks_of(await leader.call(lambda state: targets.hosts_named(cluster, body.targets)))
    await call.while_connected(leader.until(lambda: not cluster.draining(ranks), body.timeout))
    draining = await leader.call(lambda state: cluster.draining(ranks))
    return {"reached": not draining, "draining": str(draining)}


@router.get("/nodes")
async def list_nodes(call: AsViewer, query: Annotated[NodeQuery, Query()]) -> NodePage:
    """Nodes in order of rank."""
    return await call.leader.call(listings.node_page, query.targets, query.after, query.limit)


@router.get("/nodes/summary")
async def summarise_nodes(call: AsViewer, query: Annotated[SummaryQuery, Query()]) -> NodeSummary:
    """Nodes grouped by state and reason."""
    return await call.leader.call(listings.node_summary, query.targets, query.state)


@router.get("/holds")
async def list_holds(call: AsViewer, query: Annotated[HoldQuery, Query()]) -> HoldPage:
    """Holds and exclusions, also of hosts that are away."""
    return await call.leader.call(listings.hold_page, query.targets, query.after, query.limit)


@router.get("/history")
async def list_history(call: AsViewer, query: Annotated[HistoryQuery, Query()]) -> HistoryPage:
    """Who did what, when and why. Host names need not be those of present nodes."""
    named = None if query.targets is None else targets.parse(call.leader.state.cluster, query.targets)
    if isinstance(named, IdSet):
        named = await call.leader.call(lambda state: targets.hosts_named(state.cluster, str(named)))
    named = named and targets.at_every_site(call.leader.state.cluster, named)
    await call.leader.committed()
    return await read_history(call.leader.database, named, query.after, query.limit)
