"""Early binding: a unit gets a pilot at submit, active or not, and another if that one ends."""

from pilotage_service.core.allocation import Pilot
from pilotage_service.core.staging import known_inputs
from pilotage_service.core.state import State
from pilotage_service.core.work import Needs, Unit

_MOST_PREFETCHED = 10_000  # files a pilot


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
    workload, needs = unit.workload, unit.entry.needs
    pilot = state.pilots.get(unit.pilot or 0)
    if not (pilot and could_run(state, pilot, needs)):
        allowed = state.pilots if workload.pilots is None else workload.pilots
        choices = (p for id in allowed if (p := state.pilots.get(id)) and could_run(state, p, needs))
        pilot = min(choices, key=lambda p: workload.bound_cores[p.id] / (p.nodes * p.cores), default=None)
        if pilot:
            workload.bound_cores[pilot.id] += needs.nodes * needs.cores
        _set_pilot(state, unit, pilot.id if pilot else None)
    if pilot and pilot.state != "active" and len(pilot.prefetch) < _MOST_PREFETCHED:
        for file in known_inputs(unit):
            pilot.prefetch.setdefault(
                file["hash"], {"workload": workload.id, "hash": file["hash"], "size": file["size"]}
            )


def reconsider(state: State) -> None:
    """A pilot has come or gone."""
    for workload in state.workloads.values():
        if workload.binds_early and workload.state == "active":
            workload.unsettled |= workload.by_state["waiting"] | workload.by_state["ready"]
            state.changed[workload] = None


def _set_pilot(state: State, unit: Unit, pilot: int | None) -> None:
    if unit.pilot != pilot:
        with state.queues.regrouping(unit):
            unit.pilot = pilot
        unit.workload.dirty.add(unit.number)
        state.changed[unit.workload] = None
