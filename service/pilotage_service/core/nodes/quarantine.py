"""Holds a node that fails what succeeds elsewhere. A unit that fails everywhere blames no node."""

from pilotage.protocol.text import clipped
from pilotage_service.core.nodes.acquire import announce
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.nodes.holds import add_holds
from pilotage_service.core.nodes.seating import HOLDER
from pilotage_service.core.state import State
from pilotage_service.core.units.work import Unit, Workload

_SAME_UNITS = 5  # failed here and then done elsewhere, with no success here meanwhile
_ONLY_FAILURES = 10  # from a node that never had a success, of a workload that fails nowhere else


def note_failure(state: State, unit: Unit, agent: Agent, reason: str) -> None:
    agent.failures += 1
    agent.last_failure = reason
    unit.failed_on = agent
    unit.workload.failures_on[agent] += 1
    _judge_by_workload(state, unit.workload)


def note_success(state: State, unit: Unit, agent: Agent) -> None:
    agent.has_succeeded = True
    if agent.failures:
        agent.failures, agent.done_elsewhere = 0, []
    if (suspect := unit.failed_on) and suspect.failures:
        suspect.done_elsewhere.append(unit.name)
        if _SAME_UNITS <= len(suspect.done_elsewhere) <= suspect.failures:
            names = clipped(", ".join(suspect.done_elsewhere))
            _hold(
                state, suspect, f"failed {suspect.failures} units in a row; {names} then succeeded elsewhere"
            )
    if unit.workload.failures_on:
        _judge_by_workload(state, unit.workload)


def _judge_by_workload(state: State, workload: Workload) -> None:
    if len(workload.failures_on) == 1 and (done := len(workload.by_state["done"])) >= _SAME_UNITS:
        [(suspect, failures)] = workload.failures_on.items()
        failed = len(workload.by_state["failed"])
        if not suspect.has_succeeded and min(failures, failed, suspect.failures) >= _ONLY_FAILURES:
            evidence = f"failed all {failures} of its units of workload {workload.id}, while {done} succeeded"
            _hold(state, suspect, f"{evidence} elsewhere")


def _hold(state: State, agent: Agent, evidence: str) -> None:
    reason = f"{evidence} (last failure: {clipped(agent.last_failure)})"
    agent.failures, agent.done_elsewhere = 0, []
    host = f"{agent.pilot.site}:{agent.host}" if agent.pilot else agent.host
    if state.agents.get(agent.id) is agent and add_holds(state, [host], HOLDER, reason, update=False):
        state.record(HOLDER, "drain", [host], reason, f"holder {HOLDER}")
        announce(state, state.cluster.ranks_of([host]))
