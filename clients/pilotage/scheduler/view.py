"""A queue stream, folded: the nodes that take units, and the units that are ready."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pilotage.classad import Meter
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_ID
from pilotage.protocol.queue import Cached, Free, NodeAd, Placement, QueueMessage, ReadyGroup
from pilotage.scheduler import ads
from pilotage.scheduler.caches import Caches
from pilotage.scheduler.filters import ANYWHERE, Filter, Traits, passes


class Needs(NamedTuple):
    cores: int
    gpus: int
    memory: int
    priority: int
    nodes: int
    filter: Filter
    runtime: float | None
    rerun: bool

    @classmethod
    def of(cls, ready: ReadyGroup) -> "Needs":
        needs = ready["needs"]
        size = needs["cores"], needs["gpus"], needs["memory"]
        return cls(
            *size, needs["priority"], needs["nodes"], Filter.of(ready), needs["runtime"], needs["rerun"]
        )

    def may_use(self, traits: Traits, now: float) -> bool:
        """Once false, it stays false."""
        has_time = (self.runtime or 0) < traits.closes - now
        return has_time and (self.filter is ANYWHERE or passes(self.filter, traits))


class Kind(NamedTuple):
    """The needs that decide whether a unit has room, and whom it may pass."""

    cores: int
    gpus: int
    memory: int
    priority: int
    nodes: int
    filter: Filter

    @classmethod
    def of(cls, needs: Needs) -> "Kind":
        return cls(*needs[:6])

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.nodes, self.cores, self.gpus


@dataclass(slots=True, eq=False)
class Node:
    """A node that is up. `ad` is all that it offers; the other fields are what is left, as in `Free`."""

    rank: int
    ad: NodeAd
    traits: Traits
    cores: int = 0
    gpus: int = 0
    memory: int = 0
    queue: int = 0
    busy_until: float = 0.0

    def is_big_enough(self, needs: Needs | Kind) -> bool:
        return (
            needs.cores <= self.ad["cores"]
            and needs.gpus <= self.ad["gpus"]
            and needs.memory <= self.ad["memory"]
        )

    def has_room(self, needs: Needs | Kind) -> bool:
        return needs.cores <= self.cores and needs.gpus <= self.gpus and needs.memory <= self.memory


def teams(nodes: Iterable[Node], size: int) -> Iterator[list[Node]]:
    """The nodes in lists of `size` that share a pilot, or have none. Each comes as soon as it is full."""
    forming: dict[int, list[Node]] = {}
    for node in nodes:
        team = forming.setdefault(node.traits.pilot, [])
        team.append(node)
        if len(team) == size:
            yield forming.pop(node.traits.pilot)


@dataclass(slots=True, eq=False)
class Group:
    """Ready units that are equal for scheduling, as in `ReadyGroup`."""

    id: int
    workload: int
    attempt: int
    needs: Needs
    avoid: int | None
    units: IdSet
    ready: ReadyGroup  # as it was first told

    @property
    def files(self) -> dict[str, int]:
        return self.ready.get("files", {})


class Changes(NamedTuple):
    """The ranks that a message spoke of, and the groups that it began and ended; new ads, and caches."""

    ranks: list[int]
    added: list[Group]
    gone: list[Group]
    ads: list[NodeAd]
    cached: list[Cached]


class QueueView:
    """`apply` each message of the stream, and `take` each unit that you place."""

    def __init__(self) -> None:
        self.seq = 0
        self.nodes: dict[int, Node] = {}
        self.groups: dict[int, Group] = {}
        self.caches = Caches()
        self.ranks = ads.DEFAULT_RANKS

    def apply(self, message: QueueMessage) -> Changes:
        self.seq = message["seq"]
        changes = Changes([], [], [], [], [])
        if message["type"] == "snapshot":
            changes.ranks.extend(self.nodes)
            changes.gone.extend(self.groups.values())
            self.nodes, self.groups, self.caches = {}, {}, Caches()
        elif message["type"] == "delta":
            for rank in _ids(message["shrink"]) if "shrink" in message else ():
                self.caches.empty(rank)
                if self.nodes.pop(rank, None):
                    changes.ranks.append(rank)
            for taken in message.get("taken", ()):
                if group := self.groups.get(taken["id"]):
                    group.units -= _ids(taken["units"])
                    if not group.units:
                        changes.gone.append(self.groups.pop(group.id))
        else:
            return changes
        for ad in message.get("nodes", ()):
            self._set_ad(ad, changes)
        for free in message.get("free", ()):
            self._set_free(free, changes)
        for cached in message.get("cached", ()):
            self.caches.remove(cached["rank"], cached["remove"])
            self.caches.add(cached["rank"], cached["add"])
            changes.cached.append(cached)
            changes.ranks.append(cached["rank"])
        self.ranks = message.get("ranks", self.ranks)
        for ready in message.get("ready", ()):
            self._add(ready, changes)
        return changes

    def matches(self, group: Group, node: Node, now: float) -> bool:
        """Whether each meets the other's requirements at this moment, as the service will check."""
        if "requirements" not in group.ready and not node.ad["attributes"]:
            return True
        ad = ads.node_ad(node.ad)
        ads.refresh(ad, node.cores, node.gpus, node.memory, node.ad["closes"], now)
        ad["cachedbytes"] = ads.cached_bytes(group.files, self.caches.files.get(node.rank, set()))
        needs, ready = group.needs, group.ready
        mine = ads.unit_ad(*needs[:3], ready["owner"], ready.get("input_bytes", 0), ready)
        return ads.matches(mine, ad, Meter())

    def take(self, group: Group, team: list[Node], now: float) -> Placement:
        """The placement of a group's first unit, counted at once. It is queued if the node has no room."""
        needs, unit = group.needs, group.units.min()
        placement: Placement = {
            "workload": group.workload,
            "unit": unit,
            "attempt": group.attempt,
            "ranks": [node.rank for node in team],
        }
        if not team[0].has_room(needs):
            placement["queue"] = True
        group.units.remove(unit)
        if not group.units:
            del self.groups[group.id]
        for node in team:
            node.cores -= needs.cores
            node.gpus -= needs.gpus
            node.memory -= needs.memory
            if needs.runtime:
                node.busy_until = max(node.busy_until, now + needs.runtime)
            if node is not team[0]:
                node.queue = 0  # its agent does not know that these cores are taken
        return placement

    def _set_ad(self, ad: NodeAd, changes: Changes) -> None:
        rank = ad["rank"]
        changes.ranks.append(rank)
        if ad["up"]:
            traits = Traits.of(ad)
            if rank not in self.nodes or self.nodes[rank].ad != ad:
                node = self.nodes.setdefault(rank, Node(rank, ad, traits))
                node.ad, node.traits = ad, traits
                changes.ads.append(ad)
        else:
            self.nodes.pop(rank, None)

    def _set_free(self, free: Free, changes: Changes) -> None:
        if node := self.nodes.get(free["rank"]):
            node.cores, node.gpus, node.memory = free["cores"], free["gpus"], free["memory"]
            node.queue, node.busy_until = free["queue"], free["busy_until"]
            changes.ranks.append(node.rank)

    def _add(self, ready: ReadyGroup, changes: Changes) -> None:
        id, units = ready["id"], _ids(ready["units"])
        if group := self.groups.get(id):
            group.units |= units
        else:
            needs = Needs.of(ready)
            group = Group(id, ready["workload"], ready["attempt"], needs, ready["avoid"], units, ready)
            self.groups[id] = group
            changes.added.append(group)


def _ids(text: str) -> IdSet:
    return IdSet([int(text)]) if text.isdecimal() else IdSet.parse(text, most=MAX_ID)
