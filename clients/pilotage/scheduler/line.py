"""The groups that no node has room for, in order, so that a node finds the first that it can take."""

from bisect import bisect_left, insort
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from pilotage.scheduler.view import Group, Kind, Needs

_LONGEST_BLOCK = 512


class Turn(NamedTuple):
    """A group's place in the order: priority, then submission. `serial` is unique."""

    minus_priority: int
    workload: int
    unit: int
    serial: int
    group: Group


@dataclass(slots=True)
class _Block:
    turns: list[Turn]
    easiest: list[Needs] | None = None  # a node that takes none of these takes nothing in the block


class Line:
    def __init__(self) -> None:
        self.turns: dict[Group, Turn] = {}
        self._blocks: list[_Block] = []

    def add(self, turn: Turn) -> None:
        self.turns[turn.group] = turn
        if not self._blocks:
            self._blocks.append(_Block([turn]))
            return
        at = self._block_of(turn)
        turns = self._blocks[at].turns
        insort(turns, turn)
        self._blocks[at].easiest = None
        if len(turns) > _LONGEST_BLOCK:
            half = len(turns) // 2
            self._blocks[at : at + 1] = _Block(turns[:half]), _Block(turns[half:])

    def discard(self, group: Group) -> None:
        if turn := self.turns.pop(group, None):
            at = self._block_of(turn)
            turns = self._blocks[at].turns
            del turns[bisect_left(turns, turn)]
            if not turns:
                del self._blocks[at]

    def first(self, accepts: Callable[[Needs], bool], allows: Callable[[Group], bool]) -> Turn | None:
        """What `accepts` some needs must also accept smaller, shorter and more urgent ones."""
        for block in self._blocks:
            if block.easiest is None or any(map(accepts, block.easiest)):
                for turn in block.turns:
                    if accepts(turn.group.needs) and allows(turn.group):
                        return turn
                block.easiest = _easiest(block.turns)
        return None

    def _block_of(self, turn: Turn) -> int:
        return bisect_left(self._blocks, turn, hi=len(self._blocks) - 1, key=lambda block: block.turns[-1])


def _easiest(turns: list[Turn]) -> list[Needs]:
    """For each shape, the least memory and runtime and the highest priority."""
    shapes: dict[object, list[Needs]] = {}
    for turn in turns:
        needs = turn.group.needs
        # A team may need nodes that are reserved for its very kind, so nothing easier can stand for it.
        shape = Kind.of(needs) if needs.nodes > 1 else (needs.cores, needs.gpus, needs.filter)
        shapes.setdefault((shape, needs.rerun, needs.runtime is None), []).append(needs)
    return [
        alike[0]._replace(
            memory=min(needs.memory for needs in alike),
            runtime=min((needs.runtime for needs in alike if needs.runtime is not None), default=None),
        )
        for alike in shapes.values()
    ]
