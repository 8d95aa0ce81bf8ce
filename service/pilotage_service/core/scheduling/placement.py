"""Schedulers propose; this decides."""

from collections.abc import Iterable

from pilotage.protocol.channel import Run
from pilotage.protocol.idset import IdSet
from pilotage.protocol.queue import NO_PILOT, Placement, Verdict, Verdicts
from pilotage.protocol.text import counted, printable, quoted
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.pilots import parties
from pilotage_service.core.scheduling.matching import Inquiry, is_particular
from pilotage_service.core.scheduling.ready import allowed_pilots
from pilotage_service.core.state import State
from pilotage_service.core.units import dependencies, staging
from pilotage_service.core.units.lifecycle import hand_over, move
from pilotage_service.core.units.work import Unit

_ACCEPTED: Verdict = {"accepted": True, "reason": None}
_STEPS = 1_000_000  # for the requirements of one request: enough for the most placements, if they are plain


class _Refused(Exception):
    pass


def place(state: State, placements: Iterable[Placement]) -> Verdicts:
    verdicts, inquiry = [], Inquiry(state, _STEPS)
    for placement in placements:
        try:
            _place(state, placement, inquiry)
            verdicts.append(_ACCEPTED)
        except _Refused as refusal:
            verdicts.append({"accepted": False, "reason": str(refusal)})
    return {"seq": state.queues.seq + state.queues.has_changes, "placements": verdicts}


def _place(state: State, placement: Placement, inquiry: Inquiry) -> None:
    # Whatever the verdict, the scheduler is told again of the node and the unit, so that its view heals.
    ranks = _ranks(placement["ranks"])
    agents = [node.agent for rank in ranks if (node := state.cluster.nodes.get(rank)) and node.agent]
    for agent in agents:
        state.queues.changed_room[agent] = None
    unit = _unit(state, placement)
    if unit.state != "ready" or placement["attempt"] != unit.attempts + 1:
        if placement["attempt"] == unit.attempts and agents and _is_repeat(unit, agents[0]):
            return
        raise _Refused(f"unit {quoted(unit.name)} is {unit.state}, and has had {unit.attempts} attempts")
    try:
        _check(state, unit, ranks, agents, queue=placement.get("queue", False))
        if unit.entry.needs.matching or any(agent.has_requirements for agent in agents):
            _check_requirements(unit, agents, inquiry)
    except _Refused:
        state.queues.add(unit)
        raise
    _assign(state, unit, agents)


def _ranks(ranks: str | list[int]) -> list[int]:
    try:
        return list(IdSet.parse_typed(ranks, most=2**16)) if isinstance(ranks, str) else ranks
    except ValueError as error:
        raise _Refused(f"ranks: {error}") from None


def _unit(state: State, placement: Placement) -> Unit:
    workload, name = state.workloads.get(placement["workload"]), placement["unit"]
    if workload is None:
        raise _Refused(f"workload {placement['workload']} is not active")
    if isinstance(name, int) and 0 <= name < len(workload.units):
        return workload.units[name]
    if isinstance(name, str) and name in workload.named:
        return workload.named[name]
    raise _Refused(f"workload {workload.id} has no unit {quoted(name)}")


def _is_repeat(unit: Unit, agent: Agent) -> bool:
    return unit.agent is agent if unit.agent else unit.host == agent.host


def _check(state: State, unit: Unit, ranks: list[int], agents: list[Agent], *, queue: bool) -> None:
    workload, needs = unit.workload, unit.entry.needs
    if unit.number in workload.canceling or workload.is_halted:
        raise _Refused(f"unit {quoted(unit.name)} is being canceled")
    if not dependencies.is_free_to_start(unit):
        raise _Refused(f"unit {quoted(unit.name)} waits again, for a unit that is being retried")
    if len(set(ranks)) != needs.nodes or len(ranks) != needs.nodes:
        raise _Refused(
            f"unit {quoted(unit.name)} needs {counted(needs.nodes, 'rank')}, not {len(set(ranks))}"
        )
    if absent := set(ranks).difference(agent.rank for agent in agents if agent.channel):
        raise _Refused(f"rank {min(absent)} has no connected agent")
    pilot, allowed = agents[0].pilot, allowed_pilots(unit)
    if allowed is not None and (agents[0].pilot_id or NO_PILOT) not in allowed:
        raise _Refused(f"rank {ranks[0]} is not of a pilot that unit {quoted(unit.name)} may use")
    for agent in agents:
        if agent.pilot is not pilot:
            raise _Refused(f"ranks {ranks[0]} and {agent.rank} are not of one pilot")
        if not agent.may_run(needs, state.now):
            raise _Refused(
                f"rank {agent.rank} lacks the time, or a site's value, for unit {quoted(unit.name)}"
            )
        if agent.rank not in state.announced.up:
            raise _Refused(f"rank {agent.rank} is down")
        if not agent.is_big_enough(needs):
            raise _Refused(f"rank {agent.rank} is too small for unit {quoted(unit.name)}")
        if agent is not agents[0]:
            agent.reclaim_lent_cores()
        if not agent.has_room(needs, queue=queue):
            raise _Refused(f"rank {agent.rank} has no room for unit {quoted(unit.name)}")


def _check_requirements(unit: Unit, agents: list[Agent], inquiry: Inquiry) -> None:
    if inquiry.is_spent and any(is_particular(unit, agent) for agent in agents):
        raise _Refused("the requirements before this one took too long to check; propose it again")
    if unmatched := set(agents).difference(inquiry.matching(unit, agents)):
        rank = min(agent.rank for agent in unmatched)
        raise _Refused(f"unit {quoted(unit.name)} and rank {rank} do not meet each other's requirements")


def _assign(state: State, unit: Unit, agents: list[Agent]) -> None:
    agent, entry = agents[0], unit.entry
    try:
        inputs = staging.inputs_of(unit) if entry.inputs or unit.checkpoint else None
    except ValueError as error:
        unit.ended = state.now
        move(state, unit, "failed", printable(str(error)))
        raise _Refused(f"unit {quoted(unit.name)} has failed: {error}") from None
    move(state, unit, "placed")
    hand_over(unit, agents)
    unit.attempts, unit.term = unit.attempts + 1, state.term
    unit.host, unit.pilot = agent.host, agent.pilot_id
    unit.avoid = unit.exit_code = unit.signal = None
    unit.started = unit.ended = unit.overflow = unit.outputs = None
    if unit.party:
        parties.note_placement(state, unit, unit.party)
    if runtime := entry.needs.runtime:
        for each in agents:
            each.busy_until = max(each.busy_until, state.now + runtime)
    run: Run = {
        "key": unit.key,
        "term": state.term,
        "name": unit.name,
        "index": unit.index,
        "spec": entry.spec,
    }
    if inputs:
        run["inputs"], unit.reads = inputs, frozenset(file["hash"] for file in inputs)
    if unit.others:
        run["hosts"] = [each.host for each in agents]
    state.orders_for(agent).setdefault("run", []).append(run)
