"""What waits for what in a workload, worked out with no service.

An array is one vertex and a stage is one meeting point, so n units after m cost n + m.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from pilotage.formats.graph import Cycle, parents_first
from pilotage.protocol.files import Transfer
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_ID, MAX_UNITS
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import clipped, quoted
from pilotage.protocol.units import INDEX
from pilotage.protocol.workload import UnitSpec


@contextmanager
def about(name: str) -> Iterator[None]:
    """Makes a ValueError a refusal of this unit, in the form that `WorkloadFile.blame` finds a line for."""
    try:
        yield
    except ValueError as error:
        raise Invalid(f"unit {quoted(name)}: {error}") from None


class Outline:
    """Raises `Invalid` for a name that is unknown or comes twice, and for a cycle."""

    def __init__(self, units: list[UnitSpec]) -> None:
        self.specs: dict[str, UnitSpec] = {}
        self.arrays: dict[str, IdSet] = {}
        self.stages: dict[str, list[str]] = {}
        self._count = 0
        for position, spec in enumerate(units):
            with about(name := spec.get("name", str(position))):
                self._add(name, spec)
        self.parents: dict[str, list[str]] = dict(self.stages)  # of each unit, array and stage
        for name, spec in self.specs.items():
            with about(name):
                if name in self.stages or (self.arrays and self._array_of(name)):
                    raise ValueError("duplicate name")
                self.parents[name] = self._awaited_by(name, spec)
        try:
            self.order = parents_first(self.parents)
        except Cycle as cycle:
            name = next(member for member in cycle.members if member in self.specs)
            raise Invalid(f"unit {quoted(name)}: {cycle}") from None

    def members(self, name: str) -> Iterator[tuple[str, int | None]]:
        """The name and the index of each unit that this name stands for."""
        for entry in self.stages.get(name, [name]):
            if entry in self.arrays:
                yield from ((f"{entry}.{index}", index) for index in self.arrays[entry])
            else:
                yield entry, None if entry in self.specs else int(entry.rpartition(".")[2])

    def producer(self, source: str) -> str | None:
        """The name in an input's source, if this is another unit's output."""
        name, colon, _ = source.partition(":")
        return name if colon and self._vertex(name.removesuffix(f".{INDEX}")) else None

    def _add(self, name: str, spec: UnitSpec) -> None:
        if name in self.specs:
            raise ValueError("duplicate name")
        self.specs[name] = spec
        if "array" in spec:
            self.arrays[name] = IdSet.parse_typed(spec["array"], most=MAX_UNITS)
            if not self.arrays[name]:
                raise ValueError("its array is empty")
        if "stage" in spec:
            self.stages.setdefault(spec["stage"], []).append(name)
        self._count += len(self.arrays[name]) if "array" in spec else 1
        if self._count > MAX_UNITS:
            raise ValueError(f"a workload may have at most {MAX_UNITS:,} units")

    def _awaited_by(self, name: str, spec: UnitSpec) -> list[str]:
        producers = (self.producer(Transfer.parse(text).source) for text in spec.get("inputs", ()))
        after = [*spec.get("after", ()), *filter(None, producers)]
        paired = [each.removesuffix(f".{INDEX}") for each in after if each.endswith(f".{INDEX}")]
        parents = [self._pair(name, other) for other in (*paired, *spec.get("after_each", ()))]
        for other in (
            *(each for each in after if not each.endswith(f".{INDEX}")),
            *spec.get("after_any", ()),
        ):
            if not (vertex := self._vertex(other)):
                raise ValueError(f"there is no unit, array or stage {quoted(other)}")
            parents.append(vertex)
        return parents

    def _pair(self, name: str, other: str) -> str:
        if plain := [each for each in (name, other) if each not in self.arrays]:
            raise ValueError(f"after_each pairs arrays, and {quoted(plain[0])} is not one")
        if missing := self.arrays[name] - self.arrays[other]:
            raise ValueError(f"{quoted(other)} has no index {clipped(str(missing))}")
        return other

    def _vertex(self, name: str) -> str | None:
        return name if name in self.specs or name in self.stages else self._array_of(name)

    def _array_of(self, name: str) -> str | None:
        array, _, index = name.rpartition(".")
        is_index = (
            array in self.arrays and index.isdecimal() and len(index) <= 10 and str(int(index)) == index
        )
        return array if is_index and int(index) <= MAX_ID and int(index) in self.arrays[array] else None
