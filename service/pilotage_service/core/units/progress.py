"""What owners see of workloads and units, and when a wait is over."""

import json

from pilotage.protocol.idset import IdSet
from pilotage.protocol.problems import Unavailable
from pilotage.protocol.units import (
    FINAL_STATES,
    UNIT_STATES,
    Progress,
    UnitInfo,
    UnitPage,
    UnitState,
    Waited,
    WorkloadInfo,
)
from pilotage_service.core.paging import page_of
from pilotage_service.core.rows import TokenRow, WorkloadRow
from pilotage_service.core.scheduling.reasons import Reasons
from pilotage_service.core.state import State
from pilotage_service.core.units.work import Unit, Workload

_UNITS_A_MESSAGE = 1000


def workload_info(state: State, caller: TokenRow, row: WorkloadRow) -> WorkloadInfo:
    """`row` serves for a workload that has left memory."""
    reason = None
    if workload := state.workloads.get(row.id):
        row = workload.row()
        if caller.acts_for(row.owner):  # a reason names units
            reason = Reasons(state, workload).of_standstill(workload.numbers)
    return {
        "id": row.id,
        "name": row.name,
        "owner": row.owner,
        "state": row.state,  # type: ignore[typeddict-item]
        "open": row.open,
        "counts": json.loads(row.counts),
        "reason": reason,
        "submitted": row.submitted,
        "ended": row.ended,
    }


def unit_info(unit: Unit, reasons: Reasons) -> UnitInfo:
    return {
        "number": unit.number,
        "name": unit.name,
        "state": unit.state,
        "reason": reasons.of(unit),
        "exit_code": unit.exit_code,
        "signal": unit.signal,
        "attempts": unit.attempts,
        "host": unit.host,
        "pilot": unit.pilot,
        "started": unit.started,
        "ended": unit.ended,
        "overflow": unit.overflow,
    }


def unit_page(state: State, workload: Workload, numbers: IdSet, after: int | None, limit: int) -> UnitPage:
    page, next = page_of(numbers, after, limit)
    reasons = Reasons(state, workload)
    units = [unit_info(workload.units[number], reasons) for number in page]
    return {"units": units, "next": next}


class Waiting:
    """A wait for a fixed set of units. One that has reached the state counts, even if it later goes back."""

    def __init__(self, workload: Workload, numbers: IdSet, until: UnitState | None) -> None:
        self._workload = workload
        self._numbers = numbers
        self._pending = numbers.copy()
        self._passed = UNIT_STATES[UNIT_STATES.index(until) : -len(FINAL_STATES)] if until else ()

    def is_over(self) -> bool:
        self._pending -= self._workload.ended
        for name in self._passed:
            self._pending -= self._workload.by_state[name]
        return not self._pending

    def outcome(self, state: State, with_states: bool) -> Waited:
        workload, reached = still_here(state, self._workload), self.is_over()
        counts = workload.counts(self._numbers)
        ok = reached and "failed" not in counts and "canceled" not in counts
        waited: Waited = {"reached": reached, "ok": ok, "counts": counts}
        if not reached and (reason := Reasons(state, workload).of_standstill(self._pending)):
            waited["reason"] = reason
        if with_states:
            waited["states"] = {workload.units[n].name: workload.units[n].state for n in self._numbers}
        return waited


class Watch:
    """Tells one subscriber how some units get on. Without `numbers`, it follows a workload as it grows."""

    def __init__(self, workload: Workload, numbers: IdSet | None, shown: list[UnitState]) -> None:
        self._workload = workload
        self._numbers = numbers
        self._told = {name: IdSet() for name in shown}
        self._started = False
        self.has_more = False

    def next_message(self, state: State) -> Progress:
        workload = still_here(state, self._workload)
        numbers = workload.numbers if self._numbers is None else self._numbers
        news, self.has_more = IdSet(), False
        for name, told in self._told.items():
            members = workload.by_state[name] & numbers
            told &= members
            fresh = members - told
            self.has_more |= len(fresh) > _UNITS_A_MESSAGE
            if fresh := fresh[:_UNITS_A_MESSAGE]:
                told |= fresh
                news |= fresh
        reasons = Reasons(state, workload)
        units = [unit_info(workload.units[number], reasons) for number in news]
        over = numbers <= workload.ended and not (self._numbers is None and workload.open)
        started, self._started = self._started, True
        return {
            "type": "delta" if started else "snapshot",
            "cursor": state.term,
            "counts": workload.counts(numbers),
            "reason": reasons.of_standstill(numbers),
            "stuck": reasons.is_stuck(numbers),
            "reached": over and not self.has_more,
            "units": sorted(units, key=lambda unit: unit["ended"] or unit["started"] or 0),
        }


def still_here(state: State, workload: Workload) -> Workload:
    if not workload.live:
        raise Unavailable(f"workload {workload.id} has left memory; ask again")
    workload.last_used = state.now
    return workload
