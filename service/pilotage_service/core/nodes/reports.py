"""Takes in what an agent reports. What is not about one of its own current attempts is ignored."""

import re

from pilotage.protocol.channel import Key, Report, Result
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_INLINE_OUTPUT, MAX_REASON_LENGTH
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import clipped, printable, quoted
from pilotage.protocol.units import UNIT_STATES
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.nodes.agents import dismiss, note_cache
from pilotage_service.core.state import State
from pilotage_service.core.units import attempts
from pilotage_service.core.units.files import HASH, checked_data
from pilotage_service.core.units.lifecycle import move
from pilotage_service.core.units.work import UNSTARTED, Unit

LONGEST_QUEUE = 4096
_BASE64 = re.compile(r"[A-Za-z0-9+/]*(?<=[^=])={0,2}|")


def receive(state: State, agent: Agent, channel: int, report: Report) -> None:
    if agent.channel != channel:
        return  # from a connection that has been replaced
    for result in report.get("results", ()):
        _clean(result)
    agent.last_heard = state.now
    if "queue" in report and agent.queue != (queue := max(0, min(report["queue"], LONGEST_QUEUE))):
        agent.queue = queue
        state.queues.changed_room[agent] = None
    note_cache(state, agent, report.get("cached", []), report.get("uncached", []))
    for step in report.get("steps", ()):
        unit = _own(state, agent, step["key"])
        if unit and UNIT_STATES.index(step["state"]) > UNIT_STATES.index(unit.state):
            move(state, unit, step["state"])
            _lend_cores(state, agent, unit)
            if step["state"] == "running":
                unit.started = _time(step["time"])
    for result in report.get("results", ()):
        if unit := _own(state, agent, result["key"]):
            attempts.end(state, unit, result)
    for key in report.get("returned", ()):
        if (unit := _own(state, agent, key)) and unit.state in UNSTARTED:
            attempts.give_back(state, unit)
    if agent.recall and report.get("empty") == agent.recall and not agent.empty:
        agent.empty = True
        state.out.agents[agent.id] = agent.row()
    if agent.recall:
        state.cluster.refresh(IdSet([agent.rank]))
    state.orders_for(agent)["ack"] = report["number"]
    if report.get("goodbye"):
        for unit in [unit for unit in agent.units if unit.state == "placed" and unit.agent is agent]:
            attempts.give_back(state, unit)
        dismiss(state, agent, f"the agent on {agent.host} left", orderly=True)
        state.orders[channel] = {"ack": report["number"]}


def _lend_cores(state: State, agent: Agent, unit: Unit) -> None:
    """A transfer holds no core. Only so many may wait for inputs, or the whole queue would pour in."""
    may_lend = not unit.others and not agent.guests  # an agent counts its guests' cores as free
    waits = unit.state == "staging_in" and may_lend and agent.transfers < _most_transfers(state, agent)
    holds_cores = not waits and unit.state != "staging_out"
    if agent.units[unit] != holds_cores:
        agent.set_holding(unit, holds_cores)
        state.queues.changed_room[agent] = None


def _most_transfers(state: State, agent: Agent) -> int:
    """Zero, if the next unit would fetch inputs here, find the core taken, and fetch them again elsewhere."""
    if (
        len(state.agents) > 1
        and not agent.queue
        and (oldest := next(iter(state.queues.groups.values()), None))
    ):
        workload = oldest.key.workload
        if workload.units[oldest.units.min()].data:
            return 0
    return 2 * len(agent.cores)


def _own(state: State, agent: Agent, key: Key) -> Unit | None:
    workload = state.workloads.get(key[0])
    if workload is None or not 0 <= key[1] < len(workload.units):
        return None
    unit = workload.units[key[1]]
    return unit if unit.agent is agent and unit.attempts == key[2] else None


def _clean(result: Result) -> None:
    """One value that the store refuses would fail a whole batch."""
    result["started"], result["ended"] = _time(result["started"]), _time(result["ended"])
    if not (-(2**31) < result.get("exit_code", 0) < 2**31 and 0 <= result.get("signal", 0) < 256):
        raise Invalid(f"the exit code or the signal of attempt {result['key']} is out of range")
    if "reason" in result:
        result["reason"] = _printable(result["reason"])
    for file in (*result.get("outputs", ()), *result.get("checkpoint", ())):
        checked_data(file)
    for output in filter(None, (result.get("stdout"), result.get("stderr"))):
        data = output.get("data", "")
        if len(data) > 2 * MAX_INLINE_OUTPUT or len(data) % 4 or not _BASE64.fullmatch(data):
            raise Invalid(f"the output of attempt {result['key']} is too long, or not base64")
        if "blob" in output and not HASH.fullmatch(output["blob"]):
            raise Invalid(f"{quoted(output['blob'])} is not a SHA-256")
        if "overflow" in output:
            output["overflow"] = _printable(output["overflow"])


def _time(time: float) -> float:
    return time if 0 <= time < 1e10 else 0.0  # or no client could show it


def _printable(text: str) -> str:
    return printable(clipped(text, MAX_REASON_LENGTH))
