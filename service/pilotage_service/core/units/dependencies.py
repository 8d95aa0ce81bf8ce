"""Which units wait for which.

An entry counts what it still awaits, and a label counts its members that have not ended. So a
stage of n after a stage of m costs n + m.
"""

from collections.abc import Iterable, Iterator

from pilotage.protocol.units import UnitState
from pilotage_service.core.units.work import Entry, Label, Unit, Workload

_BROKEN: tuple[UnitState, ...] = ("failed", "canceled")


def has_ended(workload: Workload, awaited: Unit | Label) -> bool:
    return awaited.number in workload.ended if isinstance(awaited, Unit) else not awaited.unended


def is_broken(awaited: Unit | Label) -> bool:
    return awaited.state in _BROKEN if isinstance(awaited, Unit) else awaited.broken > 0


def partners(unit: Unit, arrays: Iterable[Entry]) -> Iterator[Unit]:
    """The units of these arrays that have the same index."""
    for array in arrays:
        if unit.index is not None and (number := array.number_at(unit.index)) is not None:
            yield unit.workload.units[number]


def spoiler(unit: Unit) -> Unit | None:
    """A unit that this one needs `done`, and that ended otherwise."""
    workload, spoiled_by = unit.workload, unit.entry.spoiled_by
    if isinstance(spoiled_by, Label):
        broken = (spoiled_by.members & workload.by_state[name] for name in _BROKEN)
        spoiled_by = unit.entry.spoiled_by = workload.units[next(filter(None, broken)).min()]
    if spoiled_by or not unit.entry.after_each:
        return spoiled_by
    return next(filter(is_broken, partners(unit, unit.entry.after_each)), None)


def is_free_to_start(unit: Unit) -> bool:
    entry = unit.entry
    if entry.unmet or entry.spoiled_by:
        return False
    return not entry.after_each or all(other.state == "done" for other in partners(unit, entry.after_each))


def awaited_by(unit: Unit) -> Iterator[Unit | Label]:
    entry = unit.entry
    for group in (entry.after, entry.after_any, partners(unit, entry.after_each)):
        yield from (awaited for awaited in group if not has_ended(unit.workload, awaited))


def count_label(workload: Workload, label: Label) -> None:
    ended = label.members.intersection_cardinality(workload.ended)
    label.unended = len(label.members) - ended
    label.broken = ended - label.members.intersection_cardinality(workload.by_state["done"])


def count_entry(workload: Workload, entry: Entry) -> None:
    entry.unmet = sum(not has_ended(workload, awaited) for awaited in entry.after + entry.after_any)
    entry.spoiled_by = next(filter(is_broken, entry.after), None)


def note_end(unit: Unit) -> None:
    """Marks as unsettled the units that this one's end frees or dooms."""
    workload, broken = unit.workload, unit.state != "done"
    _tell(workload, unit, ended=True, newly_broken=broken)
    for label in unit.entry.labels:
        label.unended -= 1
        label.broken += broken
        _tell(workload, label, ended=not label.unended, newly_broken=broken and label.broken == 1)
    if followers := workload.each_followers.get(unit.entry):
        workload.unsettled.update([follower.number for follower in partners(unit, followers)])


def _tell(workload: Workload, awaited: Unit | Label, *, ended: bool, newly_broken: bool) -> None:
    if newly_broken:
        for entry in workload.followers.get(awaited, ()):
            if not entry.spoiled_by:
                entry.spoiled_by = awaited
                workload.unsettled.add_range(entry.first, entry.first + entry.size)
    if ended:
        for followers in (workload.followers, workload.any_followers):
            for entry in followers.get(awaited, ()):
                entry.unmet -= 1
                if not entry.unmet:
                    workload.unsettled.add_range(entry.first, entry.first + entry.size)
