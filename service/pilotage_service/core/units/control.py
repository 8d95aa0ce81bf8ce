"""What an owner does to a workload: select units, cancel, retry, close and delete."""

from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_UNITS
from pilotage.protocol.problems import Conflict, Invalid, NotFound
from pilotage.protocol.text import clipped, quoted
from pilotage.protocol.units import Affected
from pilotage.protocol.workload import Selection
from pilotage_service.core.rows import WorkloadRow
from pilotage_service.core.state import State
from pilotage_service.core.units import dependencies
from pilotage_service.core.units.lifecycle import finish_if_over, move, settle
from pilotage_service.core.units.submission import forget_keys
from pilotage_service.core.units.work import Entry, Label, Unit, Workload


def unit_named(workload: Workload, name: str) -> Unit:
    if name in workload.labels:
        raise NotFound(f"{quoted(name)} stands for several units of workload {workload.id}; name one")
    if name not in workload.named:
        raise NotFound(f"workload {workload.id} has no unit {quoted(name)}")
    return workload.named[name]


def select(workload: Workload, selection: Selection) -> IdSet:
    if selection.units is None and selection.numbers is None:
        return workload.numbers
    try:
        numbers = IdSet.parse_typed(selection.numbers or "", most=MAX_UNITS)
    except ValueError as error:
        raise Invalid(f"numbers: {error}") from None
    if unknown := numbers - workload.numbers:
        raise NotFound(f"workload {workload.id} has no unit number {clipped(str(unknown))}")
    for name in dict.fromkeys(selection.units or ()):
        if parts := workload.labels.get(name):
            numbers.update(*(part.members for part in parts))
        else:
            numbers.add(unit_named(workload, name).number)
    return numbers


def cancel(state: State, workload: Workload, selection: Selection) -> Affected:
    """Stores the intent; `settle` carries it out in slices. Canceling everything also closes the workload."""
    numbers = select(workload, selection) - workload.ended
    if numbers:
        workload.canceling |= numbers
        workload.unsettled |= numbers
        state.changed[workload] = None
        settle(state, workload)
    if selection.units is None and selection.numbers is None:
        close(state, workload)
    return {"id": workload.id, "units": len(numbers)}


def close(state: State, workload: Workload) -> None:
    if workload.open:
        workload.open = False
        state.changed[workload] = None
        finish_if_over(state, workload)


def retry(state: State, workload: Workload, selection: Selection) -> Affected:
    numbers = (select(workload, selection) & workload.ended) - workload.by_state["done"]
    if not numbers:
        return {"id": workload.id, "units": 0}
    if len(numbers) < len(workload.ended) - len(workload.by_state["done"]):
        numbers = _with_canceled_dependents(workload, numbers)
    workload.state, workload.finished = "active", None
    workload.ended -= numbers
    workload.chart = None
    for number in numbers:
        unit = workload.units[number]
        unit.failures = unit.losses = unit.expiries = 0
        unit.avoid = None
        move(state, unit, "waiting")
    for parts in workload.labels.values():
        for label in parts:
            dependencies.count_label(workload, label)
    for entry in workload.entries:
        if entry.after or entry.after_any:
            dependencies.count_entry(workload, entry)
            entry.data = None
            if entry.after_any:  # if ready, it must wait again
                workload.unsettled.add_range(entry.first, entry.span.stop)
    workload.unsettled |= numbers
    settle(state, workload)
    return {"id": workload.id, "units": len(numbers)}


def delete(state: State, row: WorkloadRow) -> None:
    """Hides a finished workload. Its other rows are then swept away."""
    if workload := state.workloads.get(row.id):
        row = workload.row()
    if row.state == "active":
        raise Conflict(f"workload {row.id} is still active; cancel it first")
    if workload:
        workload.state = "deleted"
        state.changed.pop(workload, None)  # its last changes may be uncommitted, and now need no rows
        state.workloads.pop(row.id).drop_units()
    state.out.workloads[row.id] = row._replace(state="deleted")
    forget_keys(state, row.id)


def _with_canceled_dependents(workload: Workload, numbers: IdSet) -> IdSet:
    revived, frontier = numbers.copy(), list(numbers)
    seen: set[Unit | Label | Entry] = set()
    while frontier:
        unit = workload.units[frontier.pop()]
        found = IdSet(
            [u.number for u in dependencies.partners(unit, workload.each_followers.get(unit.entry, ()))]
        )
        fresh: list[Unit | Label] = [unit, *(label for label in unit.entry.labels if label not in seen)]
        seen.update(unit.entry.labels)
        for entry in (entry for awaited in fresh for entry in workload.followers.get(awaited, ())):
            if entry not in seen:
                seen.add(entry)
                found.add_range(entry.first, entry.span.stop)
        if found := (found & workload.by_state["canceled"]) - revived:
            revived |= found
            frontier += found
    return revived
