"""Which node a unit goes to. Nodes that look the same to every unit share a shelf, and one decision."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from pilotage.scheduler.filters import Traits
from pilotage.scheduler.view import Kind, Needs, Node, teams

Label = TypeVar("Label", bound=tuple[object, ...])


class Room(NamedTuple):
    """What a node has left, memory aside. Sorted, the tightest comes first, and free GPUs are spent last."""

    gpus: int
    cores: int
    queue: int
    widest_queued: int
    reserved: Kind | tuple[()]

    @staticmethod
    def of(node: Node, reserved: Kind | None) -> "Room":
        # A wide unit waits here, where it can reserve a node, and not in an agent's queue.
        return _shared_room(node.gpus, node.cores, node.queue, node.ad["cores"] // 2 or 1, reserved or ())

    @property
    def fullness(self) -> float:
        """Of its queue, which it must have."""
        return -self.cores / self.queue

    def starts(self, needs: Needs, spare_seconds: float) -> bool:
        """`spare_seconds` is how long the node will be busy in any case."""
        if needs.cores > self.cores or needs.gpus > self.gpus:
            return False
        if needs.runtime is not None and needs.runtime <= spare_seconds:
            return True
        return self._is_open_to(needs) or Kind.of(needs) == self.reserved

    def queues(self, needs: Needs) -> bool:
        fits = needs.cores <= min(self.cores + self.queue, self.widest_queued) and needs.gpus <= self.gpus
        return fits and needs.rerun and needs.nodes == 1 and self._is_open_to(needs)

    def _is_open_to(self, needs: Needs) -> bool:
        if not self.reserved or needs.priority > self.reserved.priority:
            return True
        return self.reserved.gpus > self.gpus and not needs.gpus


_shared_room = lru_cache(4096)(Room)  # as for traits


class Shelves(Generic[Label]):
    """Ranks under sorted labels, and under each label by traits and then memory."""

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self._shelves: dict[Label, list[tuple[Traits, int, int]]] = {}
        self._places: dict[int, tuple[Label, tuple[Traits, int, int]]] = {}

    def put(self, node: Node, label: Label, memory: int) -> None:
        entry = node.traits, memory, node.rank
        if self._places.get(node.rank) == (label, entry):
            return
        self.discard(node.rank)
        self._places[node.rank] = label, entry
        if label not in self._shelves:
            self._shelves[label] = []
            insort(self.labels, label)
        insort(self._shelves[label], entry)

    def discard(self, rank: int) -> None:
        if rank in self._places:
            label, entry = self._places.pop(rank)
            shelf = self._shelves[label]
            del shelf[bisect_left(shelf, entry)]
            if not shelf:
                del self._shelves[label], self.labels[bisect_left(self.labels, label)]

    def holds(self, label: Label, traits: Traits, memory: int) -> bool:
        """Whether one there has these traits, and at least this much memory."""
        shelf = self._shelves.get(label, [])
        at = bisect_left(shelf, (traits, memory))
        return at < len(shelf) and shelf[at][0] == traits

    def ranks(self, label: Label, needs: Needs, now: float) -> Iterator[int]:
        """Those that it may use and that have the memory, the least first. Equal traits are asked once."""
        shelf, at = self._shelves[label], 0
        while at < len(shelf):
            traits = shelf[at][0]
            if needs.may_use(traits, now):
                at = bisect_left(shelf, (traits, needs.memory), at)
                while at < len(shelf) and shelf[at][0] == traits:
                    yield shelf[at][2]
                    at += 1
            else:
                at = bisect_left(shelf, (traits, math.inf), at)


class Ranking:
    """`best` and `accepts` agree: a unit has a best team if and only if some node accepts it."""

    def __init__(self) -> None:
        self._nodes: dict[int, tuple[Node, Room]] = {}  # those that could take anything at all
        self._rooms = Shelves[Room]()
        self._sizes = Shelves[tuple[int, int]]()

    def update(self, node: Node, reserved: Kind | None) -> None:
        self._sizes.put(node, (node.ad["cores"], node.ad["gpus"]), node.ad["memory"])
        self.update_room(node, reserved)

    def update_room(self, node: Node, reserved: Kind | None) -> None:
        if node.cores + node.queue > 0:
            room = Room.of(node, reserved)
            self._nodes[node.rank] = node, room
            self._rooms.put(node, room, node.memory)
        elif self._nodes.pop(node.rank, None):
            self._rooms.discard(node.rank)

    def remove(self, rank: int) -> None:
        self._nodes.pop(rank, None)
        self._rooms.discard(rank)
        self._sizes.discard(rank)

    def room(self, rank: int) -> Room | None:
        """None if it is full."""
        found = self._nodes.get(rank)
        return found[1] if found else None

    def has_place(self, needs: Needs, now: float, *, queued: bool) -> bool:
        if not queued:
            return any(self._with_room(needs, now))
        rooms = (room for room in self._rooms.labels if room.queue and room.queues(needs))
        return any(True for room in rooms for _ in self._rooms.ranks(room, needs, now))

    def has_one_like(self, node: Node) -> bool:
        return self._sizes.holds((node.ad["cores"], node.ad["gpus"]), node.traits, node.ad["memory"])

    def suitable(self, needs: Needs, now: float) -> Iterator[int]:
        """The ranks that could take it if they were empty."""
        for size in self._sizes.labels:
            if needs.cores <= size[0] and needs.gpus <= size[1]:
                yield from self._sizes.ranks(size, needs, now)

    def accepts(self, rank: int, needs: Needs, now: float) -> bool:
        node, room = self._nodes[rank]
        if needs.memory > node.memory or not needs.may_use(node.traits, now):
            return False
        if room.starts(needs, node.busy_until - now):
            return needs.nodes == 1 or self.best(needs, None, now) is not None
        return room.queues(needs)

    def best(self, needs: Needs, shunned: int | None, now: float) -> list[Node] | None:
        """The tightest fit among the nodes with room; failing that, the emptiest queue."""
        if needs.nodes > 1:
            return next(teams(self._with_room(needs, now), needs.nodes), None)
        for node in self._with_room(needs, now):
            if node.rank != shunned:
                return [node]
        queues = [room for room in self._rooms.labels if room.queue and room.queues(needs)]
        for room in sorted(queues, key=lambda room: room.fullness):
            for rank in self._rooms.ranks(room, needs, now):
                if rank != shunned:
                    return [self._nodes[rank][0]]
        return None

    def _with_room(self, needs: Needs, now: float) -> Iterator[Node]:
        for room in self._rooms.labels:
            if room.starts(needs, math.inf):
                for rank in self._rooms.ranks(room, needs, now):
                    node = self._nodes[rank][0]
                    if room.starts(needs, node.busy_until - now):
                        yield node
