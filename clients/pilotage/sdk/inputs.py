"""Finds the local files that units name in `inputs`, describes them, and uploads them."""

import glob
import hashlib
import os
import stat
import time
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pilotage.protocol.files import SITE_VALUE, File, Transfer, is_glob
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_FILES, MAX_INLINE_FILE, MAX_UNITS
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import quoted
from pilotage.protocol.units import INDEX
from pilotage.sdk.calls import OnProgress, Request, Steps, blocking
from pilotage.sdk.locator import Locator
from pilotage.sdk.moving import Move, move_all
from pilotage.sdk.routing import persist
from pilotage.sdk.transfers import Progress, Transfers, hash_file

_INLINE_BYTES = 16 * 2**20  # in one submission; further small files are uploaded like large ones


class Found(NamedTuple):
    """A file, or an empty folder."""

    unit: str
    within: str
    path: Path
    status: os.stat_result

    @property
    def identity(self) -> tuple[int, int]:
        return self.status.st_dev, self.status.st_ino

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def size(self) -> int:
        return 0 if self.is_folder else self.status.st_size


@dataclass
class LocalInputs:
    """`to_upload` has, by hash, the files whose data the manifest does not bring."""

    manifest: dict[str, list[File]] = field(default_factory=dict)
    to_upload: dict[str, tuple[Path, int]] = field(default_factory=dict)


def upload(
    inputs: LocalInputs, locator: Locator, patience: float, progress: OnProgress | None
) -> Steps[None]:
    """Sends the files that the service does not have from this user."""
    hashes, missing = list(inputs.to_upload), []
    for start in range(0, len(hashes), MAX_FILES):
        request = Request("POST", "/v1/blobs/missing", body={"hashes": hashes[start : start + MAX_FILES]})
        reply = yield from persist(lambda: request, time.monotonic() + patience)  # noqa: B023 - used at once
        missing += reply.json()["missing"]
    moves: list[Move] = [(inputs.to_upload[h][1], partial(_send, inputs.to_upload[h][0], h)) for h in missing]
    yield from blocking(partial(move_all, moves, locator, patience, "uploading", progress))


def _send(path: Path, hash: str, transfers: Transfers, progress: Progress) -> None:
    try:
        transfers.upload(path, hash, progress=progress)
    except OSError as error:
        raise Invalid(f"cannot read the input {quoted(str(path))}: {error.strerror}") from None
    except Invalid:
        raise Invalid(f"the input {quoted(str(path))} changed while it was being sent") from None


def local_inputs(units: Iterable[Any], progress: OnProgress | None = None) -> LocalInputs:
    """Reads each file once, and only after all were found. Raises `Invalid`, naming the unit and the path."""
    sources = _find_all(list(units))
    distinct = {found.identity: found for listed in sources.values() for found in listed}
    total, read = sum(found.size for found in distinct.values()), 0

    def advance(count: int) -> None:
        if progress:
            progress("reading inputs", read + count, total)

    inputs, room = LocalInputs(), _INLINE_BYTES
    contents: dict[tuple[int, int], tuple[str, int]] = {}
    described: set[str] = set()
    for source, listed in sources.items():
        files = inputs.manifest[source] = []
        for found in listed:
            data = None
            if found.identity not in contents:
                hash, size, data = _read(found, advance)
                contents[found.identity], read = (hash, size), read + size
            hash, size = contents[found.identity]
            files.append({"path": found.within, "hash": hash, "size": size})
            if found.is_folder:
                files[-1]["folder"] = True
            elif found.status.st_mode & stat.S_IXUSR:
                files[-1]["executable"] = True
            if hash in described:
                continue
            described.add(hash)
            if data is not None and size <= room:
                files[-1]["data"], room = b64encode(data).decode(), room - size
            else:
                inputs.to_upload[hash] = found.path, size
    return inputs


def _read(found: Found, advance: Callable[[int], None]) -> tuple[str, int, bytes | None]:
    """The hash, the size, and the data if it may travel inline."""
    if found.is_folder:
        return hashlib.sha256().hexdigest(), 0, b""
    try:
        with found.path.open("rb") as file:
            head = file.read(MAX_INLINE_FILE + 1)
        if len(head) > MAX_INLINE_FILE:
            return *hash_file(found.path, advance), None
    except OSError as error:
        raise _unreadable(found.unit, found.path, error) from None
    advance(len(head))
    return hashlib.sha256(head).hexdigest(), len(head), head


def _find_all(units: list[Any]) -> dict[str, list[Found]]:
    return {
        source: found for unit, source in local_sources(units) if (found := find(unit, source)) is not None
    }


def local_sources(units: list[Any]) -> Iterator[tuple[str, str]]:
    """Each source that may be local, after the name of the first unit that has it.

    What is malformed is passed over, for the service to refuse in its own words.
    """
    specs = [(position, unit) for position, unit in enumerate(units) if isinstance(unit, dict | Mapping)]
    if not (with_inputs := [(position, unit) for position, unit in specs if unit.get("inputs")]):
        return
    labels = {str(unit.get("name", position)) for position, unit in specs}
    labels |= {str(unit["stage"]) for _, unit in specs if "stage" in unit}
    seen: set[str] = set()
    for position, unit in with_inputs:
        for source in _sources(unit, labels):
            if source not in seen:
                seen.add(source)
                yield str(unit.get("name", position)), source


def find(unit: str, source: str) -> list[Found] | None:
    """A source's files, unread. None if it can only be the output of a unit that was submitted before."""
    matches = _matches(unit, source)
    return _files_of(unit, source, matches) if matches else None


def _sources(unit: Mapping[str, Any], labels: set[str]) -> Iterator[str]:
    """The sources that may be local, with each index filled in."""
    for item in unit["inputs"] if isinstance(unit["inputs"], list | tuple) else ():
        try:
            source = Transfer.parse(os.fspath(item)).source
            varies = INDEX in source and "array" in unit
            indices = IdSet.parse_typed(unit["array"], most=MAX_UNITS) if varies else None
        except (ValueError, TypeError, AttributeError):
            continue
        producer, colon, _ = source.partition(":")
        if (colon and producer.removesuffix(f".{INDEX}") in labels) or SITE_VALUE.search(source):
            continue
        yield from [source] if indices is None else (source.replace(INDEX, str(i)) for i in indices)


def _matches(unit: str, source: str) -> list[Path]:
    path = os.path.expanduser(source) if "\0" not in source else source  # noqa: PTH111
    if os.path.lexists(path):
        return [Path(path)]
    matches = glob.glob(path, recursive=True) if is_glob(source) and "\0" not in source else []  # noqa: PTH207
    if matches or ":" in source:
        return sorted(map(Path, matches))
    lack = "matches nothing" if is_glob(source) else "does not exist"
    where = "" if Path(path).is_absolute() else f" in {Path.cwd()}"
    raise Invalid(f"unit {quoted(unit)}: the input {quoted(source)} {lack}{where}")


def _files_of(unit: str, source: str, matches: list[Path]) -> list[Found]:
    files: list[Found] = []

    def visit(path: Path, within: str, above: tuple[tuple[int, int], ...]) -> None:
        try:
            found = Found(unit, within, path, path.stat())
            children = sorted(path.iterdir()) if found.is_folder else []
        except OSError as error:
            raise _unreadable(unit, path, error) from None
        if within != within.encode(errors="replace").decode():
            raise Invalid(f"unit {quoted(unit)}: the name of the input {quoted(str(path))} is not UTF-8")
        if found.identity in above:
            raise Invalid(f"unit {quoted(unit)}: the input {quoted(str(path))} links to a folder above it")
        if children:
            for child in children:
                visit(child, f"{within}/{child.name}".removeprefix("/"), (*above, found.identity))
        elif not (found.is_folder or stat.S_ISREG(found.status.st_mode)):
            raise Invalid(
                f"unit {quoted(unit)}: the input {quoted(str(path))} is neither a file nor a folder"
            )
        elif len(files) == MAX_FILES:
            raise Invalid(
                f"unit {quoted(unit)}: the input {quoted(source)} has more than {MAX_FILES:,} files"
            )
        else:
            files.append(found)

    for match in matches:
        is_plain = not is_glob(source) or (match == Path(source) and match.is_file())
        visit(match, "" if is_plain else match.name, ())
    return files


def _unreadable(unit: str, path: Path, error: OSError) -> Invalid:
    return Invalid(f"unit {quoted(unit)}: cannot read the input {quoted(str(path))}: {error.strerror}")
