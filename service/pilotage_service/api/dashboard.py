"""Routes that serve a dashboard's needs: logging in, the overview, timelines and reports."""

import secrets
from functools import partial
from typing import Annotated

from fastapi import Query, Security
from fastapi.responses import HTMLResponse

from pilotage.protocol.overview import Occupants, Overview, Timeline
from pilotage.protocol.tokens import Login, Session
from pilotage_service.api import pages
from pilotage_service.api.auth import VIEWERS, Admits, AsUser, AsViewer, Call
from pilotage_service.api.nodes import Selection
from pilotage_service.api.routing import Limit, new_router
from pilotage_service.api.streaming import MessageStream, describe_stream
from pilotage_service.api.workloads import own
from pilotage_service.core import overview, sessions
from pilotage_service.engine.overview import follow_overview
from pilotage_service.engine.report import gather_report
from pilotage_service.engine.timeline import timeline_of

router = new_router("dashboard")

AsNewcomer = Annotated[Call, Security(Admits(*VIEWERS, stand_in="code"))]


class OccupantQuery(Selection):
    limit: Limit = 1000


@router.post("/logins", status_code=201)
async def create_login(call: AsViewer) -> Login:
    """Make a code that opens one session for this token, within five minutes."""
    code = secrets.token_urlsafe(24)
    return {"code": code, "expires": await call.leader.call(sessions.grant, call.token, "code", code)}


@router.post("/session", status_code=201)
async def open_session(call: AsNewcomer) -> Session:
    """Trade the bearer's code, or token, for a session: a bearer that lasts 12 hours.

    It may read, drain, undrain, exclude, include, cancel and retry, as far as its token may.
    """
    secret = secrets.token_urlsafe(32)
    call.leader.apply(sessions.end, "code", call.secret)
    expires = await call.leader.call(sessions.grant, call.token, "session", secret)
    return {"token": secret, "name": call.token.name, "role": call.token.role, "expires": expires}


@router.delete("/session")
async def end_session(call: AsViewer) -> dict[str, str]:
    """End the bearer's session."""
    await call.leader.call(sessions.end, "session", call.secret)
    return {"name": call.token.name}


@router.get("/overview", **describe_stream(Overview))
async def read_overview(call: AsViewer) -> MessageStream:
    """The nodes by state, their load, and how workloads and pilots stand. It starts with a snapshot."""
    await call.leader.committed()
    return MessageStream(call, partial(follow_overview, call.leader))


@router.get("/nodes/units")
async def list_occupants(call: AsViewer, query: Annotated[OccupantQuery, Query()]) -> Occupants:
    """The units that are placed on these nodes."""
    return await call.leader.call(overview.occupants, call.token, query.targets, query.limit)


@router.get("/workloads/{id}/timeline")
async def get_timeline(call: AsUser, id: str) -> Timeline:
    """Where and when its attempts ran, in at most 48 lanes and 256 columns."""
    return await timeline_of(call.leader, await own(call, id))


@router.get("/workloads/{id}/report", response_class=HTMLResponse)
async def get_report(call: AsUser, id: str) -> HTMLResponse:
    """One page that needs nothing else: the timeline, utilisation, and the slowest and failed units."""
    report = await gather_report(call.leader, call.token, await own(call, id))
    return HTMLResponse(pages.report_page(report))
