"""Puts copies of a unit's inputs where it will run. Never links, so a unit that edits one harms no other."""

import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from fcntl import ioctl
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from pilotage.agent.folder import PART, check_within
from pilotage.protocol.files import File, inside
from pilotage.protocol.text import quoted
from pilotage.sdk.transfers import Progress, hash_file

_FICLONE = 0x40049409  # Linux's reflink
_PIECE_BYTES = 2**24


def fill_sandbox(sandbox: str, files: Iterable[tuple[File, bytes | Path]], check: Progress) -> None:
    """The sandbox is new, so nothing in it can be in the way."""
    for file, content in files:
        check(0)
        target = Path(sandbox, path := inside(file["path"]))
        if file.get("folder"):
            target.mkdir(parents=True, exist_ok=True)
            continue
        if "/" in path:
            target.parent.mkdir(parents=True, exist_ok=True)
        _write(target, file, content, check)


def fill_folder(
    folder: str, files: Iterable[tuple[File, bytes | Path]], checkpoint: list[str], check: Progress
) -> None:
    """Nothing in a user's own folder is overwritten. A checkpoint there is no older than the stored one."""
    if not Path(folder).is_dir():
        raise ValueError(f"there is no folder {quoted(folder)}")
    for file, content in files:
        check(0)
        target = Path(folder, path := inside(file["path"]))
        check_within(Path(folder).resolve(), target if file.get("folder") else target.parent, path)
        if file.get("folder") and (target.is_dir() or not os.path.lexists(target)):
            target.mkdir(parents=True, exist_ok=True)
            continue
        if not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            part = target.with_name(f".{os.urandom(8).hex()}{PART}")
            try:
                _write(part, file, content, check)
                with suppress(FileExistsError):  # another unit was faster
                    target.hardlink_to(part)
                    continue
            finally:
                part.unlink(missing_ok=True)
        if not _is_among(path, checkpoint) and not _is_same(target, file, check):
            raise ValueError(f"the input {quoted(path)} would overwrite a different {quoted(str(target))}")


def _is_same(path: Path, file: File, check: Progress) -> bool:
    is_alike = not file.get("folder") and path.is_file() and path.stat().st_size == file["size"]
    return is_alike and hash_file(path, check)[0] == file["hash"]


def _is_among(path: str, patterns: list[str]) -> bool:
    rooted = PurePosixPath("/", path)
    return any(step.match(f"/{pattern}") for pattern in patterns for step in (rooted, *rooted.parents))


def _write(target: Path, file: File, content: bytes | Path, check: Progress) -> None:
    mode = 0o777 if file.get("executable") else 0o666
    with os.fdopen(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as copy:
        if isinstance(content, bytes):
            copy.write(content)
        else:
            with content.open("rb") as source:
                _copy(source, copy, check)


def _copy(source: BinaryIO, target: BinaryIO, check: Progress) -> None:
    if sys.platform == "linux":
        try:
            ioctl(target, _FICLONE, source.fileno())
        except OSError:
            while sent := os.sendfile(target.fileno(), source.fileno(), None, _PIECE_BYTES):
                check(sent)
    else:
        shutil.copyfileobj(source, target)
