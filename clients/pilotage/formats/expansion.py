"""Writes out arrays as single units that do the same."""

import posixpath
from collections.abc import Iterator
from typing import Any

from pilotage.formats.outline import Outline, about
from pilotage.protocol.files import Transfer, is_glob
from pilotage.protocol.units import INDEX
from pilotage.protocol.workload import UnitSpec

MOST_EDGES = 2**23
_FILLED: tuple[str, ...] = ("command", "cwd", "stdin", "stdout", "stderr", "outputs", "checkpoint", "cluster")
_FILLED += ("after", "inputs", "forward_files", "requirements", "rank", "attributes")
_VARIABLES = ("env", "forward_pipes")  # whose names stay as they are


def single_units(outline: Outline) -> Iterator[tuple[str, int | None, UnitSpec]]:
    """Each with the name of its item in `units`, and its index. Raises `Invalid`.

    An array's name lives on as a stage, unless it is in one already.
    """
    edges = 0
    for entry, spec in outline.specs.items():
        with about(entry):
            for name, index in outline.members(entry):
                unit = _single(outline, spec, name, index)
                if index is not None:
                    unit.setdefault("stage", entry)
                edges += sum(len(unit.get(key, ())) for key in ("after", "after_any", "inputs"))
                check_edges(edges)
                yield entry, index, unit


def check_edges(count: int) -> None:
    if count > MOST_EDGES:
        raise ValueError(
            f"written out, there are more than {MOST_EDGES:,} dependencies; "
            "where many units wait for many others, put one unit between them"
        )


def _single(outline: Outline, spec: Any, name: str, index: int | None) -> Any:
    unit = {**spec, "name": name}
    if not outline.arrays:
        return unit
    unit.pop("array", None)
    if paired := unit.pop("after_each", None):
        unit["after"] = [*unit.get("after", ()), *(f"{array}.{index}" for array in paired)]
    for key in unit.keys() & _FILLED:
        unit[key] = _filled(unit[key], index)
    for key in unit.keys() & _VARIABLES:
        unit[key] = {variable: _filled(value, index) for variable, value in unit[key].items()}
    for key in unit.keys() & {"after", "after_any"}:
        unit[key] = [each for awaited in unit[key] for each in _names(outline, awaited)]
    if "inputs" in unit:
        unit["inputs"] = [each for text in unit["inputs"] for each in _inputs(outline, text)]
    return unit


def _filled(value: Any, index: int | None) -> Any:
    if index is None:
        return value
    if isinstance(value, str):
        return value.replace(INDEX, str(index))
    if isinstance(value, list):
        return [_filled(each, index) for each in value]
    if isinstance(value, dict):
        return {_filled(key, index): _filled(each, index) for key, each in value.items()}
    return value


def _names(outline: Outline, awaited: str) -> list[str]:
    is_gone = awaited in outline.arrays and "stage" in outline.specs[awaited]
    return [name for name, _ in outline.members(awaited)] if is_gone else [awaited]


def _inputs(outline: Outline, text: str) -> Iterator[str]:
    """An input from an array or a stage is one from each unit, placed as in docs/staging.md."""
    source, target = Transfer.parse(text)
    producer, path = outline.producer(source), source.partition(":")[2]
    if producer is None or not (producer in outline.arrays or producer in outline.stages):
        yield text
        return
    for name, index in outline.members(producer):
        place = target
        if not is_glob(path) and INDEX not in path:
            place = posixpath.join(target or "", name, "")
        elif target and INDEX not in target:
            place = posixpath.join(target, "")
        yield _filled(f"{name}:{path} > {place}" if place else f"{name}:{path}", index)
