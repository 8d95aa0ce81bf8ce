"""Checks one submission's units and builds them, apart from the workload until they are attached."""

from collections.abc import Container, Iterator

from pydantic_core import to_json

from pilotage.protocol.files import File
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_UNITS, MAX_VARYING_BYTES
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import clipped, nearest, quoted
from pilotage.protocol.units import INDEX, UnitState
from pilotage.protocol.workload import UnitSpec
from pilotage_service.core.units import dependencies, description, staging
from pilotage_service.core.units.description import Awaits
from pilotage_service.core.units.lifecycle import SLICE
from pilotage_service.core.units.work import Entry, Label, Needs, Party, Unit, Workload


class Draft:
    """It uses up `specs`."""

    def __init__(
        self,
        workload: Workload,
        specs: list[UnitSpec],
        files: dict[str, list[File]],
        site_values: Container[str],
    ) -> None:
        self.files = files
        self._site_values = site_values
        self._checked: set[str] = set()
        self._varying_bytes = 0
        self.workload = workload
        self._specs = specs
        self.descriptions: dict[int, str] = {}  # the JSON of each slice of them, by its first unit
        self.first = len(workload.units)
        self.entries: list[Entry] = []
        self.units: list[Unit] = []
        self._named: dict[str, Unit] = {}
        self._arrays: dict[str, Entry] = {}
        self._stages: dict[str, list[Entry]] = {}
        self._parties: dict[str, Party] = {}
        self._joining: dict[Party, tuple[IdSet, set[Needs]]] = {}
        self._dependent: list[tuple[Entry, Awaits]] = []

    def build(self) -> Iterator[None]:
        """Works in slices, and raises `Invalid` before anything has changed."""
        for spec in self._take_specs():
            name = spec.get("name") or str(len(self.workload.entries) + len(self.entries))
            try:
                entry = self._add_entry(name, spec)
                state: UnitState = "ready"
                if not description.NOT_FOR_AGENTS.isdisjoint(spec) and any(
                    awaits := description.awaits(spec, entry.inputs)
                ):
                    self._dependent.append((entry, awaits))
                    state = "waiting"
                for index in entry.indices or (None,):
                    unit = self._add_unit(entry, index, state)
                    matching = unit.needs.matching if entry.needs_vary else entry.needs.matching
                    if matching and matching not in self._checked:
                        description.check_matching(matching)
                        self._checked.add(matching)
                        yield  # parsing is slow
                    if "cluster" in spec:
                        self._join(unit, spec["cluster"])
                    if entry.inputs_vary or (entry.inputs and unit.number == entry.first):
                        staging.inputs_of(unit, uploaded_only=True)
                    if len(self.units) % SLICE == 0:
                        yield
            except ValueError as error:
                raise Invalid(f"unit {quoted(name)}: {error}") from None
        for stage, members in self._stages.items():
            if self._unit(stage) or self._array(stage):
                raise Invalid(
                    f"unit {quoted(members[0].name)}: the stage {quoted(stage)} is also a unit's name"
                )
        yield from self._check_dependencies()

    def attach(self) -> None:
        workload = self.workload
        workload.units += self.units
        workload.entries += self.entries
        if workload.named:
            workload.named |= self._named
        else:
            workload.named = self._named
        workload.arrays |= self._arrays
        workload.parties |= self._parties
        for party, (numbers, shapes) in self._joining.items():
            party.members |= numbers
            party.shapes |= shapes
            workload.choices_as_of = None
        waiting = IdSet()
        for entry, _ in self._dependent:
            waiting.add_range(entry.first, entry.span.stop)
        added = IdSet(range(self.first, len(workload.units)))
        workload.by_state["waiting"] |= waiting
        workload.by_state["ready"] |= added - waiting

        for name, array in self._arrays.items():
            self._label(name, [array])
        for name, members in self._stages.items():
            self._label(name, members)
        for entry, awaits in self._dependent:
            self._link(entry, awaits)
        if workload.is_halted or workload.binds_early:
            workload.unsettled |= added

    def _take_specs(self) -> Iterator[UnitSpec]:
        """Empties the list as it goes, so that the units can have the memory of their descriptions."""
        while specs := self._specs[:SLICE]:
            del self._specs[:SLICE]
            self.descriptions[self.first + len(self.units)] = to_json(specs).decode()
            yield from specs

    def _add_entry(self, name: str, spec: UnitSpec) -> Entry:
        description.check_names(name, spec)
        indices = description.indices(spec["array"]) if "array" in spec else None
        first, size = self.first + len(self.units), len(indices) if indices else 1
        if first + size > MAX_UNITS:
            raise ValueError(f"a workload may have at most {MAX_UNITS:,} units")
        json = description.for_agent(spec)
        needs = description.needs(spec, json, self._site_values)
        entry = Entry(name, first, size, indices, json, needs, spec.get("retries", 0), self.files)
        if indices and needs.matching and INDEX in needs.matching:
            entry.needs_vary = True
            self._varying_bytes += size * len(needs.matching)
            if self._varying_bytes > MAX_VARYING_BYTES:
                raise ValueError(
                    f"written out for each index, the requirements, rank and attributes that hold {INDEX} "
                    f"are larger than {MAX_VARYING_BYTES:,} bytes"
                )
        if "inputs" in spec:
            entry.inputs = description.inputs(spec, indices.min() if indices else None, self.files)
            entry.inputs_vary = INDEX in repr(entry.inputs)
        if "outputs" in spec or "checkpoint" in spec:
            entry.outputs = description.outputs(spec)
        self.entries.append(entry)
        if indices:
            self._check_unused(name)
            self._arrays[name] = entry
        if "stage" in spec:
            self._stages.setdefault(spec["stage"], []).append(entry)
        return entry

    def _add_unit(self, entry: Entry, index: int | None, state: UnitState) -> Unit:
        name = entry.name if index is None else f"{entry.name}.{index}"
        self._check_unused(name)
        number = entry.first if index is None else self.first + len(self.units)
        self._named[name] = unit = Unit(self.workload, entry, number, name, index, state)
        self.units.append(unit)
        return unit

    def _join(self, unit: Unit, label: str) -> None:
        label = staging.fill(label, unit.index)
        party = self.workload.parties.get(label) or self._parties.get(label)
        if not party:
            party = self._parties[label] = Party(choices=self.workload.pilots)
        if party not in self._joining:
            self._joining[party] = IdSet(), set()
        members, shapes = self._joining[party]
        members.add(unit.number)
        shapes.add(description.shape(unit.entry.needs))
        unit.party = party

    def _check_unused(self, name: str) -> None:
        if (
            name in self._named
            or name in self._arrays
            or name in self.workload.named
            or name in self.workload.labels
        ):
            raise Invalid(f"unit {quoted(name)}: duplicate name")

    def _unit(self, name: str) -> Unit | None:
        return self._named.get(name) or self.workload.named.get(name)

    def _array(self, name: str) -> Entry | None:
        return self._arrays.get(name) or self.workload.arrays.get(name)

    def _check_dependencies(self) -> Iterator[None]:
        """Old units cannot wait for new ones, so only the new entries and their stages can form a cycle."""
        edges: dict[Entry | str, list[Entry | str]] = {
            name: list(members) for name, members in self._stages.items()
        }
        for count, (entry, (after, after_any, after_each)) in enumerate(self._dependent):
            edges[entry] = [self._find(entry, name) for name in after + after_any]
            edges[entry] += (self._find_pair(entry, name) for name in after_each)
            self._check_outputs_exist(entry)
            if count % SLICE == SLICE - 1:
                yield
        if cycle := _find_cycle(edges):
            names = [step if isinstance(step, str) else step.name for step in cycle]
            shown = names if len(names) <= 12 else [*names[:6], "...", *names[-5:]]
            raise Invalid(f"unit {quoted(names[0])}: a cycle of dependencies: {' -> '.join(shown)}")

    def _check_outputs_exist(self, entry: Entry) -> None:
        for producer, source, _ in entry.inputs:
            maker = producer and self._find(entry, producer.removesuffix(f".{INDEX}"))
            if isinstance(maker, Entry) and not staging.may_declare(maker.outputs, source):
                raise Invalid(
                    f"unit {quoted(entry.name)}: {quoted(source)} is not among the outputs of {maker.name}"
                )

    def _find(self, entry: Entry, name: str) -> Entry | str:
        if unit := self._unit(name):
            return unit.entry
        if array := self._array(name):
            return array
        if name in self._stages or name in self.workload.labels:
            return name
        known = [*self._stages, *(other.name for other in self.entries[:2000])]
        raise Invalid(
            f"unit {quoted(entry.name)}: it waits for the unknown name {quoted(name)}{nearest(name, known)}"
        )

    def _find_pair(self, entry: Entry, name: str) -> Entry:
        self._find(entry, name)
        array = self._array(name)
        if not (entry.indices and array and array.indices):
            plain = name if entry.indices else entry.name
            raise Invalid(
                f"unit {quoted(entry.name)}: after_each pairs arrays, and {quoted(plain)} is not one"
            )
        if missing := entry.indices - array.indices:
            raise Invalid(f"unit {quoted(entry.name)}: {quoted(name)} has no index {clipped(str(missing))}")
        return array

    def _label(self, name: str, entries: list[Entry]) -> None:
        """Units that already wait for a stage do not wait for what later submissions add to it."""
        workload = self.workload
        parts = workload.labels.setdefault(name, [])
        if not parts or parts[-1] in workload.followers or parts[-1] in workload.any_followers:
            parts.append(Label(name, IdSet()))
        label = parts[-1]
        for entry in entries:
            label.members.add_range(entry.first, entry.span.stop)
            label.unended += entry.size
            entry.labels += (label,)

    def _link(self, entry: Entry, awaits: Awaits) -> None:
        workload = self.workload

        def resolve(names: list[str], followers: dict[Unit | Label, list[Entry]]) -> tuple[Unit | Label, ...]:
            found: list[Unit | Label] = []
            for name in dict.fromkeys(names):
                found += workload.labels.get(name) or [workload.named[name]]
            for awaited in found:
                followers.setdefault(awaited, []).append(entry)
            return tuple(found)

        entry.after = resolve(awaits.after, workload.followers)
        entry.after_any = resolve(awaits.after_any, workload.any_followers)
        entry.after_each = tuple(workload.arrays[name] for name in dict.fromkeys(awaits.after_each))
        for array in entry.after_each:
            workload.each_followers.setdefault(array, []).append(entry)
        dependencies.count_entry(workload, entry)
        if entry.spoiled_by or (workload.ended and (entry.after_each or not entry.unmet)):
            workload.unsettled.add_range(entry.first, entry.span.stop)


def _find_cycle(edges: dict[Entry | str, list[Entry | str]]) -> list[Entry | str] | None:
    """A depth-first search that uses up `edges`. `graphlib` would take several times the time and memory."""
    for start in list(edges):
        path = {start: None}
        while path:
            here = next(reversed(path))
            if not edges.get(here):
                path.popitem()
            elif (step := edges[here].pop()) in path:
                steps = list(path)
                return [*steps[steps.index(step) :], step]
            elif edges.get(step):
                path[step] = None
    return None
