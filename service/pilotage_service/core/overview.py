"""The cluster at a glance, and what runs on a node."""

from itertools import islice
from typing import Any

from pilotage.protocol.idset import IdSet
from pilotage.protocol.overview import Load, Occupant, Occupants
from pilotage_service.core.nodes.targets import ranks_named
from pilotage_service.core.rows import TokenRow
from pilotage_service.core.state import State

_NEWEST = 200


def urgent(state: State) -> dict[str, Any]:
    """The part of an `Overview` that costs a few set operations, however large the cluster."""
    return {"states": state.cluster.states(state.cluster.ranks), "history": state.last_history_id}


def whole(state: State) -> dict[str, Any]:
    workloads = islice(reversed(state.workloads.values()), _NEWEST)
    return urgent(state) | {
        "resources": state.cluster.document(),
        "load": _load(state),
        "workloads": {workload.id: workload.counts() for workload in workloads},
        "pilots": {pilot.id: pilot.state for pilot in islice(reversed(state.pilots.values()), _NEWEST)},
    }


def occupants(state: State, caller: TokenRow, targets: str | None, limit: int) -> Occupants:
    nodes = state.cluster.nodes
    agents = [agent for rank in ranks_named(state.cluster, targets) if (agent := nodes[rank].agent)]
    units: list[Occupant] = [
        {
            "rank": rank,
            "workload": unit.workload.id,
            "owner": unit.workload.owner,
            "name": unit.name if caller.acts_for(unit.workload.owner) else None,
            "state": unit.state,
            "cores": unit.entry.needs.cores,
            "started": unit.started,
        }
        for rank, unit in islice(((agent.rank, unit) for agent in agents for unit in agent.units), limit)
    ]
    return {"units": units, "count": sum(len(agent.units) for agent in agents)}


def _load(state: State) -> Load:
    working = [agent for agent in state.agents.values() if agent.units]
    return {
        "working": str(IdSet([agent.rank for agent in working])),
        "cores": sum(len(agent.cores) for agent in state.agents.values() if agent.online),
        # A queue on the agent makes `free_cores` negative.
        "busy_cores": sum(len(agent.cores) - max(agent.free_cores, 0) for agent in working if agent.online),
    }
