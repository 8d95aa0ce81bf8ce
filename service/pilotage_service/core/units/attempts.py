"""How an attempt ends, and what that means for its unit."""

import signal as signals
from binascii import a2b_base64

from pydantic_core import to_json

from pilotage.protocol.channel import Output, Result
from pilotage_service.core.nodes import quarantine
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.pilots import parties
from pilotage_service.core.rows import AttemptRow
from pilotage_service.core.state import State
from pilotage_service.core.units import files
from pilotage_service.core.units.lifecycle import CANCELED, move, settle_unit, take_back
from pilotage_service.core.units.work import Unit

MOST_LOSSES = 5
MOST_EXPIRIES = 3
AVOID_SECONDS = 10.0  # how long a retry holds out for another node

_SIGNAL_NAMES = {number.value: f" ({number.name})" for number in signals.Signals}
_NO_OUTPUT: Output = {}


def give_back(state: State, unit: Unit) -> None:
    """The unit was never started, so this was no attempt."""
    take_back(state, unit)
    unit.attempts -= 1
    unit.host = unit.term = None
    if not unit.workload.binds_early:
        unit.pilot = None
    if unit.party:
        parties.note_return(state, unit, unit.party)
    settle_unit(state, unit)


def lose(state: State, unit: Unit, why: str) -> None:
    if unit.agent and unit.others:  # the node that went may not be the one with the command
        state.orders_for(unit.agent).setdefault("forget", []).append(unit.key)
    started = unit.started or state.now
    end(
        state,
        unit,
        {"key": unit.key, "outcome": "lost", "started": started, "ended": state.now, "reason": why},
    )


def end(state: State, unit: Unit, result: Result) -> None:
    agent = unit.agent
    assert agent
    if _was_cut_short(state, agent, result):
        result["outcome"], result["reason"] = "expired", "its pilot's walltime ran out"
    outcome = result["outcome"]
    reason = None if outcome == "done" else _reason(result)
    has_progressed = _keep_files(state, unit, result)
    _record(state, unit, result, reason)
    take_back(state, unit)
    if outcome == "done":
        move(state, unit, "done")
        quarantine.note_success(state, unit, agent)
    elif outcome == "canceled" or unit.number in unit.workload.canceling:
        move(state, unit, "canceled", CANCELED)
    elif outcome == "expired":
        unit.expiries = 0 if has_progressed else unit.expiries + 1
        if not unit.entry.needs.rerun:
            move(state, unit, "failed", f"{reason}, and rerun is false")
        elif unit.expiries >= MOST_EXPIRIES:
            move(state, unit, "failed", f"{unit.expiries} pilots ran out under it, with no new checkpoint")
        else:
            settle_unit(state, unit)
    elif outcome == "lost":
        unit.losses += 1
        if not unit.entry.needs.rerun:
            move(state, unit, "failed", f"lost, and rerun is false: {reason}")
        elif unit.losses > MOST_LOSSES:
            move(state, unit, "failed", f"lost {unit.losses} times: {reason}")
        else:
            settle_unit(state, unit)
    else:
        unit.failures += 1
        if unit.failures > unit.entry.retries:
            move(state, unit, "failed", reason)
        else:
            unit.avoid = agent.rank
            state.queues.avoiding.append((state.now + AVOID_SECONDS, unit))
            settle_unit(state, unit)
        quarantine.note_failure(state, unit, agent, reason or "")


def stop_avoiding(state: State) -> None:
    avoiding = state.queues.avoiding
    while avoiding and avoiding[0][0] <= state.now:
        unit = avoiding.popleft()[1]
        if unit.avoid is not None:
            with state.queues.regrouping(unit):
                unit.avoid = None


def _was_cut_short(state: State, agent: Agent, result: Result) -> bool:
    """At walltime a batch system kills in no order, so a unit may die before its agent knows why."""
    killed = result["outcome"] == "failed" and ("signal" in result or result.get("exit_code") in (137, 143))
    if not agent.pilot or not (result["outcome"] == "lost" or (killed and "reason" not in result)):
        return False
    return agent.pilot.time_left(min(state.now, result["ended"])) <= 0


def _keep_files(state: State, unit: Unit, result: Result) -> bool:
    """Returns whether there is a new checkpoint."""
    if "outputs" not in result and "checkpoint" not in result:
        return False
    outputs, checkpoint = result.get("outputs", []), result.get("checkpoint", [])
    for file in outputs + checkpoint:
        if "data" in file:
            files.keep(state, unit.workload.id, file)
    unit.outputs, earlier = to_json(outputs).decode(), unit.checkpoint
    if checkpoint:
        unit.checkpoint = to_json(sorted(checkpoint, key=lambda file: file["path"])).decode()
    return unit.checkpoint != earlier


def _reason(result: Result) -> str:
    if "reason" in result:
        return result["reason"]
    if "signal" in result:
        return f"killed by signal {result['signal']}{_SIGNAL_NAMES.get(result['signal'], '')}"
    return f"exit code {result['exit_code']}" if "exit_code" in result else result["outcome"]


def _record(state: State, unit: Unit, result: Result, reason: str | None) -> None:
    unit.exit_code, unit.signal = result.get("exit_code"), result.get("signal")
    unit.started, unit.ended = result["started"], result["ended"]
    stdout, stderr = result.get("stdout", _NO_OUTPUT), result.get("stderr", _NO_OUTPUT)
    if "overflow" in stdout or "overflow" in stderr:
        unit.overflow = ", ".join(output["overflow"] for output in (stdout, stderr) if "overflow" in output)
    state.out.attempts[unit.key] = AttemptRow(
        *unit.key,
        result["outcome"],
        reason,
        unit.exit_code,
        unit.signal,
        unit.host or "",
        unit.started,
        unit.ended,
        a2b_base64(stdout["data"]) if "data" in stdout else None,
        a2b_base64(stderr["data"]) if "data" in stderr else None,
        stdout.get("blob"),
        stderr.get("blob"),
    )
