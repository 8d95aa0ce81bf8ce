"""What users see of a pilot."""

from typing import cast

from pilotage.protocol.idset import IdSet
from pilotage.protocol.pilots import PilotInfo
from pilotage_service.core.pilots.pilot import Pilot
from pilotage_service.core.rows import PilotRow, TokenRow
from pilotage_service.core.state import State

_AS_STORED = [name for name in PilotInfo.__annotations__ if name in PilotRow._fields]


def ranks_of(state: State, pilot: Pilot) -> IdSet:
    return IdSet([state.agents[id].rank for id in pilot.agents])


def pilot_info(state: State, pilot: Pilot, caller: TokenRow | None = None) -> PilotInfo:
    info = cast(PilotInfo, {name: getattr(pilot, name) for name in _AS_STORED})
    info["ranks"], info["expires"] = str(ranks_of(state, pilot)), pilot.expires
    if pilot.state == "pending" and not state.sites[pilot.site].connected:
        info["reason"] = f"the site {pilot.site} is not connected"
    if caller and caller.role in ("viewer", "monitor", "scheduler"):
        info["stderr"] = None  # it may show the site's environment
    return info


def expiries(state: State, ranks: IdSet) -> dict[str, float]:
    """When the pilots of these ranks end."""
    by_time: dict[float, IdSet] = {}
    for agent in state.agents_on(ranks):
        if agent.pilot and agent.pilot.expires:
            by_time.setdefault(agent.pilot.expires, IdSet()).add(agent.rank)
    return {str(members): time for time, members in by_time.items()}
