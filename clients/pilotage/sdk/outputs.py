"""Brings units' outputs into a folder."""

import os
import posixpath
import stat
import time
from base64 import b64decode
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from hashlib import sha256
from pathlib import Path

from pilotage.protocol.files import OutputFile, inside
from pilotage.protocol.limits import MAX_INLINE_FILE, MAX_SMALL_FILES
from pilotage.protocol.problems import Conflict, Invalid, PilotageError
from pilotage.protocol.text import counted, quoted
from pilotage.sdk.calls import Request, Steps, blocking, segment
from pilotage.sdk.locator import Locator
from pilotage.sdk.moving import Move, move_all
from pilotage.sdk.routing import persist
from pilotage.sdk.transfers import Progress, Transfers, hash_file
from pilotage.sdk.workloads import Fetched, FetchOptions

_CLASHES_NAMED = 3


def places_of(outputs: list[OutputFile], by_unit: bool = False) -> dict[str, OutputFile]:
    """Each file keeps its path, but goes in a folder named after its unit if another wants that place."""
    try:
        paths = [inside(file["path"]) for file in outputs]
    except ValueError as error:
        raise Invalid(f"an output cannot be fetched: {error}") from None
    # An empty folder stands as `FOLDER/.`, so that it clashes only with a file of its name.
    paths = [f"{path}/." if file.get("folder") else path for path, file in zip(paths, outputs, strict=True)]
    folders = [file["unit"].replace("%", "%25").replace("/", "%2F") for file in outputs]
    apart = [f"{folder}/{path}" for folder, path in zip(folders, paths, strict=True)]
    clashing = _clashing(paths)
    places = [own if path in clashing else path for path, own in zip(paths, apart, strict=True)]
    return dict(zip(apart if by_unit or _clashing(places) else places, outputs, strict=True))


def _clashing(paths: list[str]) -> set[str]:
    """Those that come twice, or that another needs as a folder."""
    folders: set[str] = set()
    for path in paths:
        while (path := posixpath.dirname(path)) and path not in folders:
            folders.add(path)
    return {
        path
        for path, count in Counter(paths).items()
        if path in folders or (count > 1 and not path.endswith("/."))
    }


def fetch_all(
    outputs: list[OutputFile],
    folder: Path,
    workload: str,
    locator: Locator,
    patience: float,
    options: FetchOptions,
) -> Steps[list[Fetched]]:
    """Writes nothing unless every file has a place. `workload` is its route."""
    places = {
        folder / place: file for place, file in places_of(outputs, options.get("by_unit", False)).items()
    }
    absent = yield from blocking(
        partial(_absent, places, folder, options.get("force", False), options.get("replace", {}))
    )
    if empty := [path for path, file in places.items() if file.get("folder")]:
        yield from blocking(partial(_make_folders, empty))
        places = {path: file for path, file in places.items() if not file.get("folder")}
    small, left = [path for path, file in absent.items() if file["size"] <= MAX_INLINE_FILE], dict(absent)
    for start in range(0, len(small), MAX_SMALL_FILES):
        some = {path: absent[path] for path in small[start : start + MAX_SMALL_FILES]}
        request = Request("POST", f"{workload}/files", body={"hashes": [f["hash"] for f in some.values()]})
        reply = yield from persist(lambda: request, time.monotonic() + patience)  # noqa: B023 - used at once
        for path in (yield from blocking(partial(_write_small, some, reply.json()["data"]))):
            del left[path]
    moves: list[Move] = [
        (file["size"], partial(_download, workload, file, path)) for path, file in left.items()
    ]
    yield from blocking(partial(move_all, moves, locator, patience, "fetching", options.get("progress")))
    return [{**file, "to": str(path), "written": path in absent} for path, file in places.items()]


def _absent(
    places: dict[Path, OutputFile], folder: Path, force: bool, replace: Mapping[str, str]
) -> dict[Path, OutputFile]:
    """The files that must be written. Raises if one would leave the folder, or destroy what is there."""

    @cache
    def check_folder(path: Path) -> None:
        if path != folder:
            check_folder(path.parent)
            _check_link(path, folder)
        if os.path.lexists(path) and not path.is_dir():
            raise Conflict(f"{quoted(str(path))} is in the way: outputs need a folder there")

    absent, different = {}, []
    for path, file in places.items():
        with _blaming(path):
            if file.get("folder"):
                check_folder(path)
                continue
            check_folder(path.parent)
            if os.path.lexists(path):
                _check_link(path, folder)
                if path.exists() and not path.is_file():
                    raise Conflict(f"{quoted(str(path))} is in the way: it is not a plain file")
                ours = replace.get(str(path.absolute()))
                status = path.stat() if path.exists() else None
                may_match = status and (status.st_size == file["size"] or ours)
                hash = hash_file(path)[0] if may_match else ""
                is_executable = bool(status and status.st_mode & stat.S_IXUSR)
                if hash == file["hash"] and (is_executable or not file.get("executable")):
                    continue
                if not force and hash not in (file["hash"], ours):
                    different.append(path)
        absent[path] = file
    if different:
        raise Conflict(f"nothing was fetched, since it would overwrite {_named(different)}")
    return absent


def _named(different: list[Path]) -> str:
    names = ", ".join(quoted(str(path)) for path in different[:_CLASHES_NAMED])
    return (
        f"{counted(len(different), 'different file')}: {names}{', ...' * (len(different) > _CLASHES_NAMED)}"
    )


def _check_link(path: Path, folder: Path) -> None:
    if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
        raise Invalid(f"nothing was fetched, since the link {quoted(str(path))} leaves the fetch folder")


def _make_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        with _blaming(folder):
            folder.mkdir(parents=True, exist_ok=True)


def _write_small(files: dict[Path, OutputFile], encoded: dict[str, str]) -> list[Path]:
    """Gives those that it had sound data for. The rest are downloaded one by one."""
    decoded = {hash: b64decode(text) for hash, text in encoded.items()}
    sound = {hash: data for hash, data in decoded.items() if sha256(data).hexdigest() == hash}
    paths = [path for path, file in files.items() if file["hash"] in sound]
    _make_folders({path.parent for path in paths})
    for path in paths:
        part = path.with_name(f".{os.urandom(8).hex()}.part")
        with _blaming(path):
            part.touch(0o777 if files[path].get("executable") else 0o666, exist_ok=False)
            try:
                part.write_bytes(sound[files[path]["hash"]])
                part.replace(path)
            except BaseException:
                part.unlink(missing_ok=True)
                raise
    return paths


def _download(workload: str, file: OutputFile, path: Path, transfers: Transfers, progress: Progress) -> None:
    route = f"{workload}/units/{segment(file['unit'])}/outputs/{segment(file['path'])}"
    executable = file.get("executable", False)
    with _blaming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        transfers.download(route, file["hash"], path, executable=executable, progress=progress)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PilotageError(f"cannot write {quoted(str(path))}: {error.strerror}") from None
