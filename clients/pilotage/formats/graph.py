"""Orders a graph of dependencies, in a fraction of the time and memory that `graphlib` takes."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from pilotage.protocol.text import clipped

Vertex = TypeVar("Vertex", bound=Hashable)

_SHOWN = 8


class Cycle(ValueError):
    """Each of `members` is a parent of the next, and the last is the first again."""

    def __init__(self, members: Sequence[Any]) -> None:
        shown = members if len(members) <= _SHOWN + 1 else [*members[: _SHOWN - 2], "...", *members[-2:]]
        self.members, self.path = members, " -> ".join(clipped(str(member)) for member in shown)
        super().__init__(f"the dependencies form a cycle: {self.path}")


def parents_first(parents: Mapping[Vertex, Collection[Vertex]]) -> list[Vertex]:
    """Every vertex, each after its parents. One without parents need not be a key. Raises `Cycle`."""
    ordered: dict[Vertex, None] = {}
    for start, awaited in parents.items():
        if start in ordered:
            continue
        if all(map(ordered.__contains__, awaited)):  # the usual case, which needs no search
            ordered[start] = None
            continue
        path, on_path = [(start, iter(awaited))], {start}
        while path:
            for parent in path[-1][1]:
                if parent in on_path:
                    members = [vertex for vertex, _ in path]
                    raise Cycle([parent, *reversed(members[members.index(parent) :])])
                if parent not in ordered:
                    path.append((parent, iter(parents.get(parent, ()))))
                    on_path.add(parent)
                    break
            else:
                vertex, _ = path.pop()
                on_path.remove(vertex)
                ordered[vertex] = None
    return list(ordered)
