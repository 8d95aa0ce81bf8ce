"""Sites: what they tell the service of themselves, and what they are to do."""

from typing import cast

from pilotage.protocol.pilot_requests import RegisterSite, Shape
from pilotage.protocol.pilots import Duties, PilotShape, SiteInfo, SiteList
from pilotage.protocol.problems import Conflict, Forbidden, NotFound
from pilotage.protocol.text import nearest, quoted
from pilotage_service.core.pilots.listing import pilot_info
from pilotage_service.core.pilots.pilot import Pilot, Site
from pilotage_service.core.rows import TokenRow
from pilotage_service.core.state import State

_DEFAULTS: PilotShape = {
    "nodes": 1,
    "cores": 1,
    "gpus": 0,
    "walltime": 3600.0,
    "queue": None,
    "account": None,
    "idle_timeout": None,
}


def filled(shape: Shape, defaults: PilotShape) -> PilotShape:
    return cast(PilotShape, defaults | shape.model_dump(include=set(defaults), exclude_none=True))


def named(state: State, name: str) -> Site:
    if name not in state.sites:
        hint = nearest(name, list(state.sites)) or "; a site is known once `pilotage site` has connected"
        raise NotFound(f"unknown site {quoted(name)}{hint}")
    return state.sites[name]


def own(state: State, caller: TokenRow, name: str) -> Site:
    site = named(state, name)
    if not caller.acts_for(site.owner):
        raise Forbidden(f"the site {name} belongs to {site.owner}, not to {caller.name}")
    return site


def register(state: State, caller: TokenRow, name: str, request: RegisterSite) -> SiteInfo:
    defaults = filled(request.defaults, _DEFAULTS)
    site = Site(
        name, caller.name, request.launcher, request.values, defaults, request.max_pilots, request.revision
    )
    if name in state.sites:
        old = check_free(state, caller, name)
        if old.revision == site.revision:
            site.failed_starts = old.failed_starts
            site.last_failure, site.failed_at = old.last_failure, old.failed_at
    state.sites[name] = site
    state.cluster.site_names.add(name)
    state.out.sites[name] = site.row()
    return _info(site)


def check_free(state: State, caller: TokenRow, name: str) -> Site:
    site = own(state, caller, name)
    if site.connected:
        raise Conflict(f"the site {name} is already connected")
    return site


def connect(state: State, caller: TokenRow, name: str) -> Site:
    site = check_free(state, caller, name)
    site.connected = True
    return site


def resume(state: State, caller: TokenRow, name: str) -> SiteInfo:
    site = own(state, caller, name)
    site.failed_starts = 0
    state.out.sites[name] = site.row()
    return _info(site)


def note_start(state: State, pilot: Pilot, failure: str | None) -> None:
    site = state.sites[pilot.site]
    site.failed_starts = site.failed_starts + 1 if failure else 0
    if failure:
        site.last_failure, site.failed_at = failure, state.now
    state.out.sites[site.name] = site.row()


def listing(state: State) -> SiteList:
    return {"sites": [_info(site) for _, site in sorted(state.sites.items())]}


def duties(state: State, name: str) -> Duties:
    return {
        "type": "snapshot",
        "cursor": state.term,
        "duties": [
            {
                "pilot": pilot_info(state, pilot),
                "job_name": pilot.job_name,
                "launched": pilot.launched,
                "prefetch": list(pilot.prefetch.values()),
            }
            for pilot in state.pilots.values()
            if pilot.site == name
        ],
    }


def _info(site: Site) -> SiteInfo:
    return {
        "name": site.name,
        "connected": site.connected,
        "launcher": site.launcher,
        "values": site.values,
        "defaults": site.defaults,
        "max_pilots": site.max_pilots,
        "paused": site.paused,
    }
