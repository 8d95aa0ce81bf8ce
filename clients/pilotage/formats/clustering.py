"""Gives units `cluster` labels, by Pegasus's rules."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

from pilotage.formats.expansion import single_units
from pilotage.formats.graph import Cycle, parents_first
from pilotage.formats.outline import Outline, about
from pilotage.formats.pmc_file import TRANSFORMATION
from pilotage.protocol import quantities
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import quoted
from pilotage.protocol.workload import UnitSpec, WorkloadSpec

Rule = Callable[[list[UnitSpec]], list[UnitSpec]]
_Member = tuple[str, UnitSpec]  # a unit, after the name of its item in `units`
_Divide = Callable[[list[_Member]], list[list[_Member]]]

_ROUNDING = 1e-6  # seconds


def rule(text: str) -> Rule:
    """`whole`, `size=N`, `count=N` or `runtime=TIME`. Raises ValueError."""
    word, _, value = (part.strip() for part in text.lower().partition("="))
    if word == "whole" and not value:
        return lambda units: [{**unit, "cluster": "whole"} for unit in units]
    if word == "runtime" and value and (budget := quantities.seconds(value)):
        return partial(_by_level, partial(_within_runtime, budget))
    if word in ("size", "count") and value.isdecimal() and int(value):
        return partial(_by_level, partial(_of_size if word == "size" else _in_count, int(value)))
    raise ValueError(f"it takes whole, or size=N, count=N or runtime=TIME above 0, not {quoted(text)}")


def clustered(workload: WorkloadSpec, rule: Rule) -> WorkloadSpec:
    """Raises `Invalid`, also if the clusters would wait for each other."""
    units = rule(workload.get("units", []))
    _check_for_cycles(Outline(units))
    return {**workload, "units": units}


def _by_level(divide: _Divide, specs: list[UnitSpec]) -> list[UnitSpec]:
    """Divides the units that have no label yet, apart for each level and transformation."""
    outline, levels = Outline(specs), dict[str, int]()
    for name in outline.order:
        levels[name] = max(map(levels.__getitem__, outline.parents[name]), default=0) + (
            name in outline.specs
        )
    units: list[UnitSpec] = []
    alike: dict[tuple[int, str], list[_Member]] = {}
    for entry, index, unit in single_units(outline):
        units.append(unit)
        if index is not None:
            unit["env"] = {**unit.get("env", {}), "PILOTAGE_INDEX": str(index)}
        if "cluster" not in unit:
            transformation = str(unit.get("attributes", {}).get(TRANSFORMATION))
            alike.setdefault((levels[entry], transformation), []).append((entry, unit))
    taken, labels = {unit["cluster"] for unit in units if "cluster" in unit}, dict[int, Iterator[str]]()
    for (level, _), members in alike.items():
        unused = labels.setdefault(level, _labels(level, taken))
        for cluster, label in zip(divide(members), unused, strict=False):
            for _, unit in cluster:
                unit["cluster"] = label
    return units


def _labels(level: int, taken: set[str]) -> Iterator[str]:
    return (label for number in itertools.count(1) if (label := f"level{level}-{number}") not in taken)


def _of_size(size: int, members: list[_Member]) -> list[list[_Member]]:
    return [members[start : start + size] for start in range(0, len(members), size)]


def _in_count(count: int, members: list[_Member]) -> list[list[_Member]]:
    size, larger = divmod(len(members), count)
    ends = [number * size + min(number, larger) for number in range(min(count, len(members)) + 1)]
    return [members[start:end] for start, end in itertools.pairwise(ends)]


def _within_runtime(budget: float, members: list[_Member]) -> list[list[_Member]]:
    """The longest first, each into the first cluster with room. One that is over the budget stays alone."""
    for entry, unit in members:
        with about(entry):
            if "runtime" not in unit:
                raise ValueError("it has no 'runtime' to cluster by")
    leaves = 1 << (len(members) - 1).bit_length()
    room = [budget] * (2 * leaves)  # a tree: each leaf is a cluster, and a branch has the most room below it
    clusters: dict[int, list[_Member]] = {}
    for member in sorted(members, key=lambda member: -member[1]["runtime"]):
        runtime, at = min(member[1]["runtime"], budget), 1
        while at < leaves:
            at = 2 * at + (room[2 * at] + _ROUNDING < runtime)
        clusters.setdefault(at, []).append(member)
        room[at] -= runtime
        while at := at // 2:
            room[at] = max(room[2 * at], room[2 * at + 1])
    return list(clusters.values())


def _check_for_cycles(outline: Outline) -> None:
    """With each cluster as one vertex."""

    def vertex(name: str) -> str:
        label = outline.specs[name].get("cluster") if name in outline.specs else None
        return f"cluster {label!r}" if label else repr(name)

    parts = {stage: dict.fromkeys(map(vertex, names)) for stage, names in outline.stages.items()}
    parents = {repr(stage): dict(within) for stage, within in parts.items()}
    insiders: dict[str, str] = {}  # for a stage, the cluster that both has a part of it and waits for it
    try:
        for name in outline.specs:
            awaited = parents.setdefault(own := vertex(name), {})
            for parent in outline.parents[name]:
                if own not in parts.get(parent, ()):
                    awaited[vertex(parent)] = None
                elif parent not in insiders:
                    insiders[parent] = own
                    awaited |= parts[parent]
                elif insiders[parent] != own:
                    raise Cycle([own, insiders[parent], own])
            awaited.pop(own, None)
        parents_first(parents)
    except Cycle as cycle:
        raise Invalid(f"the clusters would form a cycle: {cycle.path}") from None
