"""Routes for pilots and sites."""

import secrets
from functools import partial
from typing import Annotated

from fastapi import Query
from pydantic import Field

from pilotage.protocol.pilot_requests import RegisterSite, ReportJob, RequestPilot, SiteName
from pilotage.protocol.pilots import Duties, Launch, PilotInfo, PilotPage, PilotState, SiteInfo, SiteList
from pilotage.protocol.problems import NotFound
from pilotage.protocol.text import quoted
from pilotage_service.api.auth import AsSite, AsUser, AsUserOrSite, AsViewer, Call
from pilotage_service.api.routing import AfterId, Limit, QueryModel, new_router
from pilotage_service.api.streaming import MessageStream, describe_stream
from pilotage_service.core.pilots import pilots, sites
from pilotage_service.core.pilots.listing import pilot_info
from pilotage_service.core.pilots.pilot import Pilot
from pilotage_service.engine.duties import follow_duties
from pilotage_service.engine.workloads import number_of
from pilotage_service.store.pilots import read_pilots

router = new_router("pilots")


class PilotQuery(QueryModel):
    state: PilotState | None = None
    site: SiteName | None = None
    after: AfterId = None
    limit: Limit = 1000


class JobQuery(QueryModel):
    job_name: str | None = Field(
        None, description="From the duty. After a restore, the id alone may be another pilot's."
    )


@router.post("/pilots", status_code=201)
async def request_pilot(call: AsUser, body: RequestPilot) -> PilotInfo:
    """It stays `pending` while its site is away."""
    return await call.leader.call(pilots.request, call.token, body)


@router.get("/pilots")
async def list_pilots(call: AsViewer, query: Annotated[PilotQuery, Query()]) -> PilotPage:
    await call.leader.committed()
    equal = query.model_dump(include={"state", "site"}, exclude_none=True)
    rows = await read_pilots(call.leader.database, query.after, query.limit + 1, **equal)
    page = await call.leader.call(
        lambda state: [
            pilot_info(state, state.pilots.get(row.id) or Pilot.of(row), call.token)
            for row in rows[: query.limit]
        ]
    )
    return {"pilots": page, "next": page[-1]["id"] if len(rows) > query.limit else None}


@router.get("/pilots/{id}")
async def get_pilot(call: AsViewer, id: str) -> PilotInfo:
    return await call.leader.call(pilot_info, await _find(call, id), call.token)


@router.post("/pilots/{id}/cancel")
async def cancel_pilot(call: AsUserOrSite, id: str) -> PilotInfo:
    """End a pilot. Its running units are lost, and run again elsewhere."""
    return await call.leader.call(pilots.cancel, call.token, await _find(call, id))


@router.post("/pilots/{id}/launch")
async def launch_pilot(call: AsSite, id: str, query: Annotated[JobQuery, Query()]) -> Launch:
    """Record that the site is about to submit the pilot's job."""
    pilot = await _find_job(call, id, query.job_name)
    return await call.leader.call(pilots.launch, call.token, pilot, secrets.token_urlsafe(32))


@router.post("/pilots/{id}/job")
async def report_job(
    call: AsSite, id: str, query: Annotated[JobQuery, Query()], body: ReportJob
) -> PilotInfo:
    """Say what the batch system says of the pilot's job. A pilot stays a duty until `gone` is believed."""
    pilot = await _find_job(call, id, query.job_name)
    return await call.leader.call(pilots.report_job, call.token, pilot, body)


@router.get("/sites")
async def list_sites(call: AsViewer) -> SiteList:
    return await call.leader.call(sites.listing)


@router.put("/sites/{name}")
async def register_site(call: AsSite, name: SiteName, body: RegisterSite) -> SiteInfo:
    """A site does this before it reads its duties. The name then belongs to its token."""
    return await call.leader.call(sites.register, call.token, name, body)


@router.post("/sites/{name}/resume")
async def resume_site(call: AsSite, name: str) -> SiteInfo:
    """End the pause that follows three failed starts."""
    return await call.leader.call(sites.resume, call.token, name)


@router.get("/sites/{name}/duties", **describe_stream(Duties))
async def read_duties(call: AsSite, name: str) -> MessageStream:
    """The site's pilots that may have a job. A site has one reader; a second gets 409."""
    await call.leader.call(sites.check_free, call.token, name)
    return MessageStream(call, partial(follow_duties, call.leader, call.token, name))


async def _find_job(call: Call, id: str, job_name: str | None) -> Pilot:
    pilot = await _find(call, id)
    if job_name not in (None, pilot.job_name):
        raise NotFound(f"pilot {pilot.id} has no job {quoted(job_name)}")
    return pilot


async def _find(call: Call, id: str) -> Pilot:
    number = number_of(id, "pilot")
    if pilot := call.leader.state.pilots.get(number):
        return pilot
    await call.leader.committed()
    for row in await read_pilots(call.leader.database, None, 1, id=number):
        return call.leader.state.pilots.get(number) or Pilot.of(row)
    raise NotFound(f"there is no pilot {number}")
