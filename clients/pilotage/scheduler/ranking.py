"""Which node a unit goes to. Nodes that look the same to every unit share a shelf, and one decision."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from pilotage.scheduler.view import Kind, Needs, Node

Label = TypeVar("Label", bound=tuple[object, ...])


class Room(NamedTuple):
    """What a node has left, memory aside. Sorted, the tightest comes first, and free GPUs are spent last."""

    gpus: int
    cores: int
    queue: int
    widest_queued: int
    reserved: Kind | tuple[()]

    @classmethod
    def of(cls, node: Node, reserved: Kind | None) -> "Room":
        # A wide unit waits here, where it can reserve a node, and not in an agent's queue.
        return cls(node.gpus, node.cores, node.queue, max(1, node.ad["cores"] // 2), reserved or ())

    def starts(self, needs: Needs, spare_seconds: float) -> bool:
        """`spare_seconds` is how long the node will be busy in any case."""
        if needs.cores > self.cores or needs.gpus > self.gpus:
            return False
        if needs.runtime is not None and needs.runtime <= spare_seconds:
            return True
        return self._is_open_to(needs) or needs[:4] == self.reserved

    def queues(self, needs: Needs) -> bool:
        fits = needs.cores <= min(self.cores + self.queue, self.widest_queued) and needs.gpus <= self.gpus
        return fits and needs.rerun and self._is_open_to(needs)

    def _is_open_to(self, needs: Needs) -> bool:
        if not self.reserved or needs.priority > self.reserved.priority:
            return True
        return self.reserved.gpus > self.gpus and not needs.gpus


class Shelves(Generic[Label]):
    """Ranks under sorted labels, and under each label by memory."""

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self._shelves: dict[Label, list[tuple[int, int]]] = {}
        self._places: dict[int, tuple[Label, int]] = {}

    def put(self, rank: int, label: Label, memory: int) -> None:
        if self._places.get(rank) == (label, memory):
            return
        self.discard(rank)
        self._places[rank] = label, memory
        if label not in self._shelves:
            self._shelves[label] = []
            insort(self.labels, label)
        insort(self._shelves[label], (memory, rank))

    def discard(self, rank: int) -> None:
        if rank in self._places:
            label, memory = self._places.pop(rank)
            shelf = self._shelves[label]
            del shelf[bisect_left(shelf, (memory, rank))]
            if not shelf:
                del self._shelves[label], self.labels[bisect_left(self.labels, label)]

    def ranks(self, label: Label, memory: int) -> Iterator[int]:
        """Those with at least this much memory, the least first."""
        shelf = self._shelves[label]
        for at in range(bisect_left(shelf, (memory,)), len(shelf)):
            yield shelf[at][1]


class Ranking:
    """`best` and `accepts` agree: a unit has a best node if and only if some node accepts it."""

    def __init__(self) -> None:
        self._nodes: dict[int, tuple[Node, Room]] = {}  # those that could take anything at all
        self._rooms = Shelves[Room]()
        self._sizes = Shelves[tuple[int, int]]()

    def update(self, node: Node, reserved: Kind | None) -> None:
        self._sizes.put(node.rank, (node.ad["cores"], node.ad["gpus"]), node.ad["memory"])
        if node.cores + node.queue > 0:
            room = Room.of(node, reserved)
            self._nodes[node.rank] = node, room
            self._rooms.put(node.rank, room, node.memory)
        elif self._nodes.pop(node.rank, None):
            self._rooms.discard(node.rank)

    def remove(self, rank: int) -> None:
        self._nodes.pop(rank, None)
        self._rooms.discard(rank)
        self._sizes.discard(rank)

    def is_full(self, rank: int) -> bool:
        return rank not in self._nodes

    def big_enough(self, cores: int, gpus: int, memory: int) -> Iterator[int]:
        for size in self._sizes.labels:
            if cores <= size[0] and gpus <= size[1]:
                yield from self._sizes.ranks(size, memory)

    def accepts(self, rank: int, needs: Needs, now: float) -> bool:
        node, room = self._nodes[rank]
        return needs.memory <= node.memory and (
            room.starts(needs, node.busy_until - now) or room.queues(needs)
        )

    def best(self, needs: Needs, shunned: int | None, now: float) -> Node | None:
        """The tightest fit among the nodes with room; failing that, the emptiest queue."""
        rooms = self._rooms
        for room in rooms.labels:
            if room.starts(needs, float("inf")):
                for rank in rooms.ranks(room, needs.memory):
                    node = self._nodes[rank][0]
                    if rank != shunned and room.starts(needs, node.busy_until - now):
                        return node
        queues = [room for room in rooms.labels if room.queue and room.queues(needs)]
        for room in sorted(queues, key=lambda room: -room.cores / room.queue):
            for rank in rooms.ranks(room, needs.memory):
                if rank != shunned:
                    return self._nodes[rank][0]
        return None
