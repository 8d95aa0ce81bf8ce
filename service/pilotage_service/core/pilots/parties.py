"""Units with one `cluster` label run in one pilot. The nodes that have no pilot count as one.

Under late binding, a party's first placement decides its pilot. `binding` does it under early binding.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache

from pilotage.protocol.queue import NO_PILOT
from pilotage_service.core.pilots.binding import could_run, is_at_work, unended_shapes
from pilotage_service.core.state import State
from pilotage_service.core.units.work import Needs, Party, Unit, Workload

_FRESH_SECONDS = 10  # choices depend on the time that pilots have left


def note_placement(state: State, unit: Unit, party: Party) -> None:
    party.attempts += 1
    if party.pilot is None:
        with _regrouping(state, unit.workload, party):
            party.pilot = unit.pilot or NO_PILOT


def note_return(state: State, unit: Unit, party: Party) -> None:
    """A party of which nothing has started is free to go elsewhere."""
    party.attempts -= 1
    if party.attempts <= 0 and not unit.workload.binds_early:
        _release(state, unit.workload, party)


def restore(workload: Workload) -> None:
    """A party is where its latest member is, or was."""
    for party in workload.parties.values():
        members = [workload.units[number] for number in party.members & workload.dirty]
        if known := [unit for unit in members if unit.host or unit.pilot]:
            latest = max(known, key=lambda unit: (bool(unit.agent), unit.ended is None, unit.ended))
            party.pilot, party.attempts = latest.pilot or NO_PILOT, sum(unit.attempts for unit in known)


def review(state: State) -> None:
    """Frees each party whose pilot has ended, or cannot run a member that is ready."""
    late = dict.fromkeys(
        w for w in state.workloads.values() if w.parties and not w.binds_early and w.state == "active"
    )
    if not late:
        return
    can_run = cache(lambda pilot, needs: _can_run(state, pilot, needs))
    for group in list(state.queues.groups.values()):
        workload, needs, allowed = group.key.workload, group.key.needs, group.key.pilots
        if workload in late and allowed and len(allowed) == 1 and not can_run(allowed[0], needs):
            for party in {workload.units[number].party for number in group.units}:
                if party and party.pilot is not None and not is_at_work(workload, party):
                    _release(state, workload, party)
    for workload in late:
        offer_choices(state, workload)


def offer_choices(state: State, workload: Workload) -> None:
    """Where members differ, the first to be placed must not lead the others to a pilot too small for them."""
    if not workload.parties or workload.binds_early:
        return
    pilots = [id for id, pilot in state.pilots.items() if pilot.state == "active"]
    as_of = pilots, len(state.agents), state.now // _FRESH_SECONDS
    if workload.choices_as_of == as_of:
        return
    workload.choices_as_of = as_of
    can_run = cache(lambda pilot, needs: _can_run(state, pilot, needs))
    allowed = workload.pilots or (NO_PILOT, *pilots)
    for party in workload.parties.values():
        if party.pilot is None and len(party.shapes) > 1:
            shapes = unended_shapes(workload, party)
            choices = tuple(id for id in allowed if all(can_run(id, shape) for shape in shapes))
            if choices != party.choices:
                with _regrouping(state, workload, party):
                    party.choices = choices


def envelope(shapes: Collection[Needs]) -> Needs:
    """Needs that cover each of these."""
    return Needs(
        max(shape.cores for shape in shapes),
        max(shape.gpus for shape in shapes),
        max(shape.memory for shape in shapes),
        0,
        max(shape.runtime or 0 for shape in shapes) or None,
        True,
        max(shape.nodes for shape in shapes),
        tuple(sorted({name for shape in shapes for name in shape.values})),
    )


def _can_run(state: State, pilot_id: int, needs: Needs) -> bool:
    if pilot_id == NO_PILOT:
        agents = [agent for agent in state.agents.values() if not agent.pilot]
        return not needs.values and sum(agent.is_big_enough(needs) for agent in agents) >= needs.nodes
    pilot = state.pilots.get(pilot_id)
    if not pilot or not could_run(state, pilot, needs):
        return False
    return not pilot.agents or any(state.agents[id].is_big_enough(needs) for id in pilot.agents)


def _release(state: State, workload: Workload, party: Party) -> None:
    with _regrouping(state, workload, party):
        party.pilot, party.attempts = None, 0
    workload.choices_as_of = None


@contextmanager
def _regrouping(state: State, workload: Workload, party: Party) -> Iterator[None]:
    ready = [workload.units[number] for number in party.members & workload.by_state["ready"]]
    queued = [unit for unit in ready if state.queues.holds(unit)]  # new members are not, yet
    for unit in queued:
        state.queues.remove(unit)
    yield
    for unit in queued:
        state.queues.add(unit)
