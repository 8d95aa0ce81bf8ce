"""A pilot's life: requested, launched, active, ended, and at last released by its site."""

from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_REASON_LENGTH
from pilotage.protocol.pilot_requests import ReportJob, RequestPilot
from pilotage.protocol.pilots import Launch, PilotInfo, PilotShape, PilotState
from pilotage.protocol.problems import Conflict, Forbidden
from pilotage.protocol.text import clipped, printable
from pilotage_service.core import tokens
from pilotage_service.core.nodes.acquire import Reshaping, announce
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.nodes.seating import hang_up, unseat
from pilotage_service.core.pilots import binding, sites
from pilotage_service.core.pilots.listing import pilot_info
from pilotage_service.core.pilots.pilot import Pilot, Site
from pilotage_service.core.rows import TokenRow
from pilotage_service.core.state import State
from pilotage_service.core.units import attempts

_KEPT_STDERR = 8000
_EXPIRY_GRACE = 5.0


def request(state: State, caller: TokenRow, body: RequestPilot) -> PilotInfo:
    site = sites.named(state, body.site)
    return pilot_info(state, create(state, site, caller.name, sites.filled(body, site.defaults)))


def create(state: State, site: Site, owner: str, shape: PilotShape) -> Pilot:
    id = state.settings.get("last_pilot", 0) + 1
    state.store_setting("last_pilot", id)
    # The term keeps the name apart from those of other services, and of an older copy of this store.
    pilot = Pilot(
        id, site.name, owner, **shape, job_name=f"pilotage-{id}-{state.term[:8]}", requested=state.now
    )
    state.pilots[id] = pilot
    store(state, pilot)
    binding.reconsider(state)
    return pilot


def cancel(state: State, caller: TokenRow, pilot: Pilot) -> PilotInfo:
    if not (caller.acts_for(pilot.owner) or caller.acts_for(state.sites[pilot.site].owner)):
        raise Forbidden(f"pilot {pilot.id} belongs to {pilot.owner}, not to {caller.name}")
    end(state, pilot, "canceled", f"canceled by {caller.name}")
    return pilot_info(state, pilot)


def launch(state: State, caller: TokenRow, pilot: Pilot, secret: str) -> Launch:
    """Stores the intent before the site submits. Only the latest launch's agents can claim the pilot."""
    sites.own(state, caller, pilot.site)
    if pilot.state != "pending":
        raise Conflict(f"pilot {pilot.id} is {pilot.state}, so it cannot be launched")
    pilot.launched = state.now
    tokens.replace(state, pilot.token_name, secret)
    store(state, pilot)
    return {"token": secret}


def report_job(state: State, caller: TokenRow, pilot: Pilot, status: ReportJob) -> PilotInfo:
    sites.own(state, caller, pilot.site)
    reason = status.reason and printable(clipped(status.reason, MAX_REASON_LENGTH))
    pilot.job = status.job or pilot.job
    if status.state != "gone":
        if pilot.state == "pending" and status.state == "submitted":
            pilot.state = "queued"
        if not pilot.has_ended:
            pilot.reason = reason
    elif not any(_may_be_alive(state, state.agents[id]) for id in pilot.agents):
        if status.stderr:
            pilot.stderr = "\n".join(map(printable, status.stderr[-_KEPT_STDERR:].splitlines()))
        pilot.released = True
        if pilot.state == "active":
            end_with_its_agents(state, pilot, reason or "its job ended", orderly=False)
        elif not pilot.has_ended:
            last_line = (pilot.stderr or "").strip().rpartition("\n")[2]
            why = ": ".join(
                filter(None, [reason or "its job ended before an agent called in", clipped(last_line, 300)])
            )
            sites.note_start(state, pilot, why)
            end(state, pilot, "failed", why)
    store(state, pilot)
    return pilot_info(state, pilot)


def of_token(state: State, caller: TokenRow) -> Pilot | None:
    kind, _, id = caller.name.partition(":")
    return state.pilots[int(id)] if kind == "pilot" and id else None


def activate(state: State, pilot: Pilot, age: float) -> None:
    if pilot.state != "active":
        pilot.state, pilot.reason = "active", None
        pilot.started = state.now - (age if 0 <= age <= pilot.walltime else 0)
        pilot.last_busy = state.now
        pilot.prefetch.clear()
        sites.note_start(state, pilot, None)
        store(state, pilot)


def end_with_its_agents(state: State, pilot: Pilot, why: str, *, orderly: bool) -> None:
    if pilot.time_left(state.now) <= 0:
        end(state, pilot, "done", "its walltime ran out")
    else:
        end(state, pilot, "done" if orderly else "failed", why)


def end(state: State, pilot: Pilot, final: PilotState, why: str) -> None:
    """Its nodes leave in one message, and its units go elsewhere."""
    if pilot.has_ended:
        return
    pilot.state, pilot.reason, pilot.ended = final, why, state.now
    pilot.released |= pilot.launched is None
    pilot.prefetch.clear()
    tokens.replace(state, pilot.token_name, None)
    shape = Reshaping()
    for agent in [state.agents[id] for id in sorted(pilot.agents)]:
        for unit in list(agent.units):
            attempts.lose(state, unit, f"pilot {pilot.id} ended: {why}")
        hang_up(state, agent, {"leave": why})
        unseat(state, agent, shape)
    announce(state, IdSet(), shape)
    store(state, pilot)
    binding.reconsider(state)


def end_the_idle_and_the_expired(state: State) -> None:
    for pilot in [pilot for pilot in state.pilots.values() if pilot.state == "active"]:
        if any(state.agents[id].units for id in pilot.agents):
            pilot.last_busy = state.now
        if pilot.expires and state.now > pilot.expires + _EXPIRY_GRACE and not state.agents_may_still_return:
            end(state, pilot, "done", "its walltime ran out")
        elif pilot.idle_timeout and state.now - pilot.last_busy >= pilot.idle_timeout:
            end(state, pilot, "done", f"idle for {pilot.idle_timeout:g} s")


def store(state: State, pilot: Pilot) -> None:
    state.out.pilots[pilot.id] = pilot.row()
    if pilot.released:
        state.pilots.pop(pilot.id, None)


def _may_be_alive(state: State, agent: Agent) -> bool:
    return bool(agent.channel) or (
        state.agents_may_still_return and agent.last_heard <= state.listening_since
    )
