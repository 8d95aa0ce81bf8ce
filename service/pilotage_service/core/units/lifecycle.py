"""How a unit goes from state to state, and a workload ends."""

from collections.abc import Iterable
from itertools import groupby

from pilotage.protocol.idset import IdSet
from pilotage.protocol.text import counted
from pilotage.protocol.units import FINAL_STATES, UnitState
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.pilots import binding, parties
from pilotage_service.core.state import State
from pilotage_service.core.units import dependencies, staging
from pilotage_service.core.units.work import UNSTARTED, Entry, Unit, Workload

SLICE = 4000  # units in each commit of a big change, so that drains and heartbeats keep flowing
_UNTRIED = ("waiting", "ready")  # which of these a unit is in follows from other rows, so it needs none
CANCELED = "canceled on request"


def move(state: State, unit: Unit, to: UnitState, reason: str | None = None) -> None:
    """The only place where a unit's state changes."""
    workload, number = unit.workload, unit.number
    if unit.state == "ready" and workload.live:
        state.queues.remove(unit)
    workload.by_state[unit.state].remove(number)
    workload.by_state[to].add(number)
    if unit.attempts or not (unit.state in _UNTRIED and to in _UNTRIED):
        workload.dirty.add(number)
    unit.state, unit.reason = to, reason
    if to in FINAL_STATES:
        workload.ended.add(number)
        workload.canceling.discard(number)
        dependencies.note_end(unit)
    if not workload.live:
        return
    state.changed[workload] = None
    if to == "ready":
        _enqueue(state, unit)
    elif to in FINAL_STATES:
        if to == "failed" and len(workload.by_state[to]) == workload.options.get("max_failures"):
            workload.unsettled |= workload.numbers - workload.ended
        finish_if_over(state, workload)


def go_live(state: State, workload: Workload, entries: Iterable[Entry]) -> None:
    """Show the workload, and the ready units of these entries."""
    parties.offer_choices(state, workload)
    for (needs, varies), alike in groupby(entries, lambda e: (e.needs, bool(e.inputs) or e.needs_vary)):
        run = list(alike)
        if ready := workload.by_state["ready"] & IdSet(range(run[0].first, run[-1].span.stop)):
            # The groups of these depend on more than their needs.
            apart = ready if varies or workload.parties else ready & workload.dirty
            if plain := ready - apart:
                state.queues.add_untried(workload, needs, plain)
            for number in apart:
                _enqueue(state, workload.units[number])
    if not workload.live:
        workload.dirty.clear()  # loading it changed nothing
    workload.live = True
    state.workloads[workload.id] = workload
    if workload.state == "active":
        state.changed[workload] = None
        finish_if_over(state, workload)


def _enqueue(state: State, unit: Unit) -> None:
    if unit.entry.inputs or unit.checkpoint:
        unit.data = staging.data_of(unit)
    state.queues.add(unit)


def finish_if_over(state: State, workload: Workload) -> None:
    if len(workload.ended) == len(workload.units) and not workload.open:
        workload.state = next((name for name in FINAL_STATES[1:] if workload.by_state[name]), "done")
        workload.finished = workload.last_used = state.now
        state.changed[workload] = None


def settle(state: State, workload: Workload, most: int = SLICE) -> int:
    """Look at up to `most` unsettled units, and return how many. A restart finds the rest again."""
    settled = 0
    while workload.unsettled and settled < most:
        numbers = workload.unsettled[: most - settled]
        workload.unsettled -= numbers
        settled += len(numbers)
        for number in numbers:
            if number not in workload.ended:
                settle_unit(state, workload.units[number])
    return settled


def settle_unit(state: State, unit: Unit) -> None:
    """Put a unit that has not ended where it belongs, or ask its agent for it."""
    workload = unit.workload
    canceled = unit.number in workload.canceling
    if unit.agent:
        if canceled:
            state.orders_for(unit.agent).setdefault("cancel", []).append(unit.key)
        elif unit.state in UNSTARTED and workload.is_halted:
            state.orders_for(unit.agent).setdefault("recall", unit.agent.recall)
    elif canceled:
        move(state, unit, "canceled", CANCELED)
    elif spoiler := dependencies.spoiler(unit):
        ending = "failed" if spoiler.state == "failed" else "was canceled"
        move(state, unit, "canceled", f"its dependency {spoiler.name} {ending}")
    elif workload.is_halted:
        failures = counted(workload.options["max_failures"], "failure")
        move(state, unit, "canceled", f"the workload reached its max_failures: {failures}")
    else:
        if workload.binds_early:
            binding.bind(state, unit)
        to: UnitState = "ready" if dependencies.is_free_to_start(unit) else "waiting"
        if to != unit.state:
            move(state, unit, to)


def take_back(state: State, unit: Unit) -> None:
    """Take a unit from its agent. The caller moves it on."""
    assert unit.agent
    for agent in (unit.agent, *unit.others):
        state.queues.changed_room[agent] = None
        agent.remove(unit)
        if agent.recall:
            state.cluster.refresh(IdSet([agent.rank]))
    unit.agent, unit.others, unit.reads = None, (), None


def hand_over(unit: Unit, agents: list[Agent]) -> None:
    unit.agent, unit.others = agents[0], tuple(agents[1:])
    for agent in agents:
        agent.add(unit)
