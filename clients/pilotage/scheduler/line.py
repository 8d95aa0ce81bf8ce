"""The groups that no node has room for, in order, so that a node finds the first that it can take."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import islice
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
    easiest: list[tuple[Needs, Group]] | None = None  # a node that takes none of these takes nothing here


class Line:
    def __init__(self) -> None:
        self.turns: dict[Group, Turn] = {}
        self._likenesses: dict[Group, Hashable] = {}
        self._blocks: list[_Block] = []

    def add(self, turn: Turn, likeness: Hashable) -> None:
        """Groups of one likeness match the same nodes."""
        self.turns[turn.group], self._likenesses[turn.group] = turn, likeness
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
            del self._likenesses[group]
            at = self._block_of(turn)
            turns = self._blocks[at].turns
            del turns[bisect_left(turns, turn)]
            if not turns:
                del self._blocks[at]

    def first(
        self, accepts: Callable[[Needs], bool], matches: Callable[[Group], bool], after: Turn | None
    ) -> Turn | None:
        """What `accepts` some needs must also accept smaller, shorter and more urgent ones."""
        verdicts: dict[Hashable, bool] = {None: True}

        def takes(needs: Needs, group: Group) -> bool:
            if not accepts(needs):
                return False
            if (likeness := self._likenesses.get(group, group)) not in verdicts:
                verdicts[likeness] = matches(group)
            return verdicts[likeness]

        for block in self._blocks[self._block_of(after) if after else 0 :]:
            if block.easiest is None or any(takes(*easy) for easy in block.easiest):
                start = bisect_right(block.turns, after) if after else 0
                for turn in islice(block.turns, start, None):
                    if takes(turn.group.needs, turn.group):
                        return turn
                block.easiest = _easiest(block.turns, self._likenesses)
        return None

    def _block_of(self, turn: Turn) -> int:
        return bisect_left(self._blocks, turn, hi=len(self._blocks) - 1, key=lambda block: block.turns[-1])


def _easiest(turns: list[Turn], likenesses: dict[Group, Hashable]) -> list[tuple[Needs, Group]]:
    """For each shape, the least memory and runtime and the highest priority."""
    shapes: dict[object, list[Group]] = {}
    for turn in turns:
        needs = turn.group.needs
        # A team may need nodes that are reserved for its very kind, so nothing easier can stand for it.
        shape = Kind.of(needs) if needs.nodes > 1 else (needs.cores, needs.gpus, needs.filter)
        shapes.setdefault((shape, needs.rerun, needs.runtime is None, likenesses[turn.group]), []).append(
            turn.group
        )
    return [(_least([group.needs for group in alike]), alike[0]) for alike in shapes.values()]


def _least(alike: list[Needs]) -> Needs:
    return alike[0]._replace(
        memory=min(needs.memory for needs in alike),
        runtime=min((needs.runtime for needs in alike if needs.runtime is not None), default=None),
    )
