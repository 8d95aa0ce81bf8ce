"""Early binding: a unit gets a pilot at submit, active or not, and another if that one ends."""

from collections.abc import Collection

from pilotage_service.core.pilots.pilot import Pilot
from pilotage_service.core.state import State
from pilotage_service.core.units.description import shape
from pilotage_service.core.units.staging import known_inputs
from pilotage_service.core.units.work import ON_A_NODE, Needs, Party, Unit, Workload

_MOST_PREFETCHED = 10_000  # files, for one pilot


def could_run(state: State, pilot: Pilot, needs: Needs) -> bool:
    return (
        not pilot.has_ended
        and needs.nodes <= pilot.nodes
        and needs.cores <= pilot.cores
        and needs.gpus <= pilot.gpus
        and (needs.runtime or 0) < pilot.time_left(state.now)
        and all(name in state.sites[pilot.site].values for name in needs.values)
    )


def bind(state: State, unit: Unit) -> None:
    """Keep the unit's pilot if it will do; else take the one with the least of this workload for its size."""
    workload, needs, party = unit.workload, unit.entry.needs, unit.party
    pilot = state.pilots.get((party.pilot if party else unit.pilot) or 0)
    if not (pilot and (could_run(state, pilot, needs) or (party and is_at_work(workload, party)))):
        shapes = unended_shapes(workload, party) if party else [needs]
        allowed = state.pilots if workload.pilots is None else workload.pilots
        choices = (
            p for id in allowed if (p := state.pilots.get(id)) and all(could_run(state, p, s) for s in shapes)
        )
        pilot = min(choices, key=lambda p: workload.bound_cores[p.id] / (p.nodes * p.cores), default=None)
        if party and party.pilot != (id := pilot.id if pilot else None):
            party.pilot = id
            workload.unsettled |= party.members - workload.ended
    if pilot and pilot.id != unit.pilot:
        workload.bound_cores[pilot.id] += needs.nodes * needs.cores
    _set_pilot(state, unit, pilot.id if pilot else None)
    if pilot and pilot.state != "active" and len(pilot.prefetch) < _MOST_PREFETCHED:
        for file in known_inputs(unit):
            pilot.prefetch.setdefault(
                file["hash"], {"workload": workload.id, "hash": file["hash"], "size": file["size"]}
            )


def unended_shapes(workload: Workload, party: Party) -> Collection[Needs]:
    if len(party.shapes) == 1 or not party.members.intersect(workload.ended):
        return party.shapes
    return {shape(workload.units[number].entry.needs) for number in party.members - workload.ended}


def is_at_work(workload: Workload, party: Party) -> bool:
    return any(party.members.intersect(workload.by_state[name]) for name in ON_A_NODE)


def reconsider(state: State) -> None:
    """A pilot has come or gone."""
    for workload in state.workloads.values():
        if workload.binds_early and workload.state == "active":
            workload.unsettled |= workload.by_state["waiting"] | workload.by_state["ready"]
            state.changed[workload] = None


def leave_short_pilots(state: State) -> None:
    """As time passes, a pilot may have too little left for units that were bound to it."""
    if any(workload.binds_early for workload in state.workloads.values()):
        for group in state.queues.groups.values():
            workload, allowed = group.key.workload, group.key.pilots
            pilot = state.pilots.get(allowed[0]) if allowed and workload.binds_early else None
            if pilot and not could_run(state, pilot, group.key.needs):
                workload.unsettled |= group.units
                state.changed[workload] = None


def _set_pilot(state: State, unit: Unit, pilot: int | None) -> None:
    if unit.pilot != pilot:
        with state.queues.regrouping(unit):
            unit.pilot = pilot
        unit.workload.dirty.add(unit.number)
        state.changed[unit.workload] = None
