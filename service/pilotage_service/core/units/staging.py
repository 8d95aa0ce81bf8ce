"""Which files a unit gets, from what was uploaded and from what other units made."""

import json
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from heapq import nlargest
from operator import itemgetter

from pilotage.protocol.files import File, file_id, input_path, is_glob
from pilotage.protocol.limits import MAX_FILES, MAX_RANKED_FILES
from pilotage.protocol.text import quoted
from pilotage.protocol.units import INDEX
from pilotage_service.core.units.dependencies import is_free_to_start
from pilotage_service.core.units.work import Data, Input, Unit


def stored_files(text: str | None) -> list[File]:
    files: list[File] = json.loads(text) if text else []
    return files


def fill(text: str, index: int | None) -> str:
    return text if index is None else text.replace(INDEX, str(index))


def inputs_of(unit: Unit, *, uploaded_only: bool = False) -> list[File]:
    """Raises ValueError if one is missing, or two want one place. A checkpoint replaces an input."""
    placed: dict[str, tuple[File, str]] = {}
    for wanted in unit.entry.inputs:
        if wanted.producer and uploaded_only:
            continue
        for path, file, source in _files(unit, wanted):
            earlier = placed.setdefault(path, (file | {"path": path}, source))
            may_repeat = earlier[1] == source or wanted.producer or file.get("folder")
            if not may_repeat or _content(earlier[0]) != _content(file):
                raise ValueError(
                    f"the inputs {quoted(earlier[1])} and {quoted(source)} have one target, {quoted(path)}"
                )
            if len(placed) > MAX_FILES:
                raise ValueError(f"it has more than {MAX_FILES:,} input files")
    for path, (_, source) in placed.items():
        while "/" in path:
            if (path := posixpath.dirname(path)) in placed and not placed[path][0].get("folder"):
                raise ValueError(
                    f"the input {quoted(source)} needs a folder where {quoted(placed[path][1])} goes"
                )
    files = {path: file for path, (file, _) in placed.items()}
    return list((files | {file["path"]: file for file in stored_files(unit.checkpoint)}).values())


def _content(file: File) -> str | None:
    return None if file.get("folder") else file["hash"]


def known_inputs(unit: Unit) -> list[File]:
    """As many of them as can be known by now."""
    try:
        return inputs_of(unit, uploaded_only=not is_free_to_start(unit))
    except ValueError:
        return []


def data_of(unit: Unit) -> Data:
    entry = unit.entry
    if entry.data and not unit.checkpoint:
        return entry.data
    files = known_inputs(unit)
    sizes = {
        file_id(file["hash"]): file["size"]
        for file in nlargest(MAX_RANKED_FILES, files, key=itemgetter("size"))
    }
    data = Data(sum(file["size"] for file in files), frozenset(sizes.items()))
    if not entry.inputs_vary and not unit.checkpoint:
        entry.data = data
    return data


def _files(unit: Unit, wanted: Input) -> Iterator[tuple[str, File, str]]:
    """Each file with its place in the sandbox, and its source as the user would name it."""
    source, target = fill(wanted.source, unit.index), wanted.target and fill(wanted.target, unit.index)
    if not wanted.producer:
        if source not in unit.entry.uploaded:
            raise ValueError(f"the input {quoted(source)} was not uploaded, and names no unit")
        for file in unit.entry.uploaded[source]:
            yield _file_path(source, target, file["path"], file), file, source
        return

    name = fill(wanted.producer, unit.index)
    parts = unit.workload.labels.get(name)
    numbers = [n for part in parts if part in unit.entry.after for n in part.members] if parts else []
    # One plain path from many units would clash, so each unit's files get a folder with its name.
    apart = parts and not is_glob(source) and INDEX not in source
    found = False
    for producer in [unit.workload.units[n] for n in numbers] if parts else [unit.workload.named[name]]:
        own_source, own_target = fill(source, producer.index), target and fill(target, producer.index)
        if apart:
            own_target = posixpath.join(own_target or "", producer.name, "")
        elif parts and target and INDEX not in target:
            own_target = posixpath.join(target, "")
        for file in stored_files(producer.outputs):
            if (within := within_source(own_source, file["path"])) is not None:
                found = True
                path = _file_path(own_source, own_target, within, file)
                yield path, file, f"{producer.name}:{file['path']}"
    if not found:
        raise ValueError(f"{name} has no output {quoted(source)}")


def within_source(source: str, path: str) -> str | None:
    """What `input_path` needs to know of a stored file, if the source takes it in."""
    if source == ".":
        return path
    wanted, steps = source.split("/"), path.split("/")
    if steps[: len(wanted)] == wanted and (len(steps) == len(wanted) or not is_glob(source)):
        return "/".join(steps[len(wanted) :])
    if len(steps) >= len(wanted) and is_glob(source) and all(map(fnmatchcase, steps, wanted)):
        return "/".join(steps[len(wanted) - 1 :])
    return None


def _file_path(source: str, target: str | None, within: str, file: File) -> str:
    path = input_path(source, target, within)
    if path == "." and not file.get("folder"):
        path = input_path(source, "./", within)
    return path


def may_declare(outputs: tuple[str, ...], source: str) -> bool:
    """Whether a unit with these outputs could make this source. Only plain names can rule it out."""
    if re.search(r"[*?\[{]", source):
        return bool(outputs)
    return any(
        re.search(r"[*?\[{]", output)
        or within_source(source, output) is not None
        or within_source(output, source)
        for output in outputs
    )
