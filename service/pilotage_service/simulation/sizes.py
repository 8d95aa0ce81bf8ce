"""Files that have a size and no content. Nothing is read: a file's hash is made from what it is called."""

import hashlib
import posixpath
from collections.abc import Iterator

from pilotage.protocol.files import FILE_SIZES, File, Transfer, input_path, inside
from pilotage.protocol.limits import MAX_BLOB_BYTES
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import quoted
from pilotage.protocol.units import INDEX
from pilotage.protocol.workload import UnitSpec
from pilotage.sdk.inputs import find, local_sources
from pilotage_service.core.units import description
from pilotage_service.core.units.staging import fill, within_source

Sizes = dict[str, int]


def stated_sizes(units: list[UnitSpec]) -> dict[str, Sizes]:
    """By the name of the unit or array. Raises `Invalid`."""
    stated = {}
    for position, unit in enumerate(units):
        if (sizes := unit.get("attributes", {}).get(FILE_SIZES)) is not None:
            name = unit.get("name", str(position))
            if not isinstance(sizes, dict) or not all(map(_is_size, sizes.values())):
                raise Invalid(
                    f"unit {quoted(name)}: attributes.{FILE_SIZES} must give each path a whole number "
                    f"of bytes, up to {MAX_BLOB_BYTES:,}, and is {quoted(sizes)}"
                )
            stated[name] = {posixpath.normpath(path): size for path, size in sizes.items()}
    return stated


def manifest(units: list[UnitSpec], stated: dict[str, Sizes]) -> dict[str, list[File]]:
    """The local inputs. One that is on the disk has its size from there. Raises `Invalid`."""
    files: dict[str, list[File]] = {}
    absent = dict(_each_path(units, stated))
    for unit, source in local_sources(units):
        try:
            if (found := find(unit, source)) is not None:
                files[source] = [_file(each.within, each.identity, each.size) for each in found]
        except Invalid as error:
            if (path := posixpath.normpath(source)) not in absent:
                raise Invalid(
                    f"{error}; a simulation can take its size from attributes.{FILE_SIZES}"
                ) from None
            files[source] = [_file("", path, absent[path])]
    return files


def outputs(spec: UnitSpec, name: str, index: int | None, stated: Sizes) -> list[File]:
    """A folder or a glob takes in the stated paths that it matches. Any other output is an empty file."""
    sizes, made = {fill(path, index): size for path, size in stated.items()}, {}
    for text in spec["outputs"]:
        source, target = Transfer.parse(fill(text, index))
        source = inside(source)
        if source in sizes:
            matches = {source: ""}
        else:
            matches = {path: w for path in sizes if (w := within_source(source, path)) is not None}
        for path, within in (matches or {source: ""}).items():
            stored = input_path(source, target, within) if target else path
            stored = posixpath.basename(path) if stored == "." else stored
            made[stored] = _file(stored, (name, path), sizes.get(path, sizes.get(stored, 0)))
    return list(made.values())


def _each_path(units: list[UnitSpec], stated: dict[str, Sizes]) -> Iterator[tuple[str, int]]:
    for position, unit in enumerate(units):
        name = unit.get("name", str(position))
        for path, size in stated.get(name, {}).items() if "inputs" in unit else ():
            try:
                indices = description.indices(unit["array"]) if INDEX in path and "array" in unit else None
            except ValueError as error:
                raise Invalid(f"unit {quoted(name)}: {error}") from None
            yield from ((fill(path, index), size) for index in indices or [None])


def _is_size(value: object) -> bool:
    return type(value) is int and 0 <= value <= MAX_BLOB_BYTES


def _file(path: str, identity: object, size: int) -> File:
    return {"path": path, "hash": hashlib.sha256(ascii(identity).encode()).hexdigest(), "size": size}
