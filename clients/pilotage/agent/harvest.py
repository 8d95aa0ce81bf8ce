"""Finds the files that an attempt declared, stores them, and clears its sandbox. It runs in threads."""

import hashlib
import json
import os
import posixpath
import shutil
import stat
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pilotage.agent.cache import Stopped
from pilotage.agent.folder import check_within
from pilotage.agent.slots import Ticket
from pilotage.protocol.files import File, Transfer, input_path, inside, is_glob
from pilotage.protocol.limits import MAX_CHANNEL_BYTES, MAX_FILES, MAX_INLINE_FILE
from pilotage.protocol.problems import PilotageError
from pilotage.protocol.text import quoted
from pilotage.sdk.transfers import Transfers, hash_file

Kind = Literal["outputs", "checkpoint"]

_INLINE_BYTES = 2**19  # of one result; further files are uploaded, however small
_LISTING_BYTES = MAX_CHANNEL_BYTES - 4 * 2**20  # the rest is for data, and what else the report holds
_BYTES_TO_LIST = 100  # one file, without its name
_NOUNS = {"outputs": "output", "checkpoint": "checkpoint file"}


class Harvest:
    """Call `gather` and then, if there is anything `to_upload`, `upload`. Neither raises.

    Only files of the given `kind` are stored. `problem` is the first reason why one is not in `files`.
    """

    def __init__(self, ticket: Ticket, folder: str, kind: Kind | None) -> None:
        self.kind = kind
        self.files: list[File] = []
        self.to_upload: list[tuple[File, Path]] = []
        self.problem: str | None = None
        self._ticket, self._root = ticket, Path(folder)
        self._declared = {self._root / file["path"] for file in ticket.run.get("inputs", ())}
        self._inline_room = _INLINE_BYTES
        self._keeps_sandbox, self._is_stopped = "cwd" in ticket.spec, False

    def stop(self, *, keep_sandbox: bool) -> None:
        self._keeps_sandbox |= keep_sandbox
        self._is_stopped = True

    def gather(self) -> None:
        for kind in ("outputs", "checkpoint"):
            found = self._find(kind)
            if kind == self.kind and self._can_list(found):
                for name, path in found.items():
                    self._take(name, path)
        if not self.to_upload:
            self._clear()

    def upload(self, transfers: Transfers) -> None:
        sent = set()
        with suppress(Stopped):
            for file, path in self.to_upload:
                try:
                    self._check(0)
                    file["hash"], file["size"] = hash_file(path, self._check)
                    if (hash := file["hash"]) not in sent:
                        transfers.upload(
                            path, hash, workload=self._ticket.run["key"][0], progress=self._check
                        )
                        sent.add(hash)
                    self.files.append(file)
                except (PilotageError, OSError) as error:
                    self._check(0)
                    self._cannot_store(file["path"], error)
        self._clear()

    def _check(self, done: int) -> None:
        if self._is_stopped:
            raise Stopped

    def _find(self, kind: Kind) -> dict[str, Path]:
        """The files, by the names under which they are stored."""
        found: dict[str, Path] = {}
        for text in self._ticket.spec.get(kind, ()):
            try:
                for name, path in self._named(Transfer.parse(text), kind):
                    self._declared.add(path)
                    if found.setdefault(name, path) != path and not (path.is_dir() and found[name].is_dir()):
                        first, second = (quoted(self._relative(each)) for each in (found[name], path))
                        clash = f"the files {first} and {second} have one target, {quoted(name)}"
                        self._keeps_sandbox |= kind == self.kind  # only the first will be stored
                        raise ValueError(f"{clash}, and stay in {self._root}")
            except (ValueError, OSError) as error:
                if kind == self.kind:
                    self.problem = self.problem or str(error)
        return found

    def _named(self, declared: Transfer, kind: Kind) -> Iterator[tuple[str, Path]]:
        fill = self._ticket.filler.text
        source, target = inside(fill(declared.source)), declared.target and fill(declared.target)
        is_pattern = is_glob(source) and not os.path.lexists(self._root / source)
        matches = sorted(self._root.glob(source)) if is_pattern else [self._root / source]
        is_found = False
        for match in matches:
            if self._relative(match).count("/") or match.is_symlink():
                check_within(self._root.resolve(), match, self._relative(match))
            is_found |= match.exists()
            for path in self._files_at(match, ()):
                within = path.relative_to(match.parent if is_pattern else match).as_posix()
                name = input_path(source, target, "" if within == "." else within) if target else None
                if path.is_dir() and (kind == "checkpoint" or name == "." or path == self._root):
                    continue  # an empty checkpoint must not replace the last one, and the top is always there
                yield self._relative(path) if name is None else path.name if name == "." else name, path
        if not is_found and kind == "outputs":
            raise ValueError(f"the output {quoted(source)} is missing")

    def _files_at(self, path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        """Also empty folders. `above` is the real folders that led here, so that a loop of links ends."""
        if path.is_file():
            yield path
        elif path.is_dir():
            if (real := path.resolve()) not in above:
                if not (children := sorted(path.iterdir())):
                    yield path
                for child in children:
                    if child.is_symlink():
                        check_within(self._root.resolve(), child, self._relative(child))
                    yield from self._files_at(child, (*above, real))
        elif not above and path.exists():
            raise ValueError(f"{quoted(self._relative(path))} is neither a file nor a folder")

    def _relative(self, path: Path) -> str:
        return posixpath.normpath(str(path)[len(str(self._root)) :].lstrip("/"))

    def _can_list(self, found: dict[str, Path]) -> bool:
        size = sum(_BYTES_TO_LIST + len(json.dumps(name)) for name in found)
        if len(found) > MAX_FILES or size > _LISTING_BYTES:
            self._cannot_store(next(iter(found)), ValueError(f"{len(found):,} files are too many"))
            return False
        return True

    def _take(self, name: str, path: Path) -> None:
        try:
            if name != name.encode(errors="replace").decode():
                raise ValueError("its name is not UTF-8")
            status = path.stat()
            file: File = {"path": name, "hash": "", "size": status.st_size}
            if stat.S_ISDIR(status.st_mode):
                file["folder"], data = True, b""
            else:
                if status.st_mode & stat.S_IXUSR:
                    file["executable"] = True
                if status.st_size > min(MAX_INLINE_FILE, self._inline_room):
                    self.to_upload.append((file, path))
                    return
                with path.open("rb", buffering=0) as opened:
                    data = opened.read(MAX_INLINE_FILE)
        except (OSError, ValueError) as error:
            self._cannot_store(name, error)
            return
        self._inline_room -= len(data)
        file["hash"], file["size"] = hashlib.sha256(data).hexdigest(), len(data)
        file["data"] = b64encode(data).decode()
        self.files.append(file)

    def _cannot_store(self, name: str, error: Exception) -> None:
        assert self.kind
        self._keeps_sandbox, cause = True, error.strerror if isinstance(error, OSError) else error
        self.problem = self.problem or (
            f"cannot store the {_NOUNS[self.kind]} {quoted(name)}, which stays in {self._root}: {cause}"
        )

    def _clear(self) -> None:
        if self._keeps_sandbox:
            return
        for folder, _, names in os.walk(self._root):
            if any(Path(folder, name) not in self._declared for name in names):
                return
        shutil.rmtree(self._root, ignore_errors=True)
