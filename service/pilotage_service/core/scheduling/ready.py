"""Ready units in groups of equals, and what schedulers have yet to be told."""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from pilotage.protocol.idset import IdSet
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.units.work import Data, Needs, Unit, Workload


class GroupKey(NamedTuple):
    """What equal units have in common. Look-ups use a plain tuple, which is equal and cheaper to make."""

    workload: Workload
    needs: Needs
    attempts: int  # so far
    avoid: int | None  # a rank
    pilots: tuple[int, ...] | None  # that they may use; `None` for any
    data: Data | None


_Key = tuple[Workload, Needs, int, int | None, tuple[int, ...] | None, Data | None]


@dataclass(slots=True, eq=False)
class Group:
    id: int
    key: GroupKey
    units: IdSet = field(default_factory=IdSet)
    touched: IdSet = field(default_factory=IdSet)  # added or taken since the last message


@dataclass
class Queues:
    seq: int = 0
    groups: dict[_Key, Group] = field(default_factory=dict)
    readers: Counter[str] = field(default_factory=Counter)  # open queue streams, by scheduler
    avoiding: deque[tuple[float, Unit]] = field(default_factory=deque)  # with the time when that ends
    changed_groups: dict[Group, None] = field(default_factory=dict)
    changed_ads: dict[Agent, None] = field(default_factory=dict)
    changed_room: dict[Agent, None] = field(default_factory=dict)
    changed_caches: dict[Agent, set[str]] = field(default_factory=dict)
    ranks_changed: bool = False
    hosted_is_behind: bool = False  # it stopped at its budget, and wants another pass
    shrunk: IdSet = field(default_factory=IdSet)
    _ids: "count[int]" = field(default_factory=count)

    @property
    def has_changes(self) -> bool:
        changed = self.changed_groups or self.changed_room or self.changed_ads or self.changed_caches
        return bool(changed or self.shrunk or self.ranks_changed)

    def add(self, unit: Unit) -> None:
        group = self._changing(_key(unit))
        group.units.add(unit.number)
        group.touched.add(unit.number)

    def holds(self, unit: Unit) -> bool:
        group = self.groups.get(_key(unit))
        return group is not None and unit.number in group.units

    def add_untried(self, workload: Workload, needs: Needs, numbers: IdSet) -> None:
        group = self._changing(
            (workload, needs, 0, None, () if workload.binds_early else workload.pilots, None)
        )
        group.units |= numbers
        group.touched |= numbers

    def remove(self, unit: Unit) -> None:
        group = self._changing(_key(unit))
        group.units.remove(unit.number)
        group.touched.add(unit.number)
        if not group.units:
            del self.groups[group.key]

    @contextmanager
    def regrouping(self, unit: Unit) -> Iterator[None]:
        """Around a change to anything in its `GroupKey`."""
        if unit.state == "ready":
            self.remove(unit)
        yield
        if unit.state == "ready":
            self.add(unit)

    def _changing(self, key: _Key) -> Group:
        group = self.groups.get(key)
        if group is None:
            group = Group(next(self._ids), GroupKey._make(key))
            self.groups[group.key] = group
        self.changed_groups[group] = None
        return group


def _key(unit: Unit) -> _Key:
    return unit.workload, unit.needs, unit.attempts, unit.avoid, allowed_pilots(unit), unit.data


def allowed_pilots(unit: Unit) -> tuple[int, ...] | None:
    if unit.workload.binds_early:
        return (unit.pilot,) if unit.pilot else ()
    if party := unit.party:
        return party.choices if party.pilot is None else (party.pilot,)
    return unit.workload.pilots
