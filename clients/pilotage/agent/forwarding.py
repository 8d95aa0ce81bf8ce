"""Appends what an attempt forwards to files that many units, on many nodes, may share."""

import fcntl
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING

from pilotage.protocol.limits import MAX_FORWARDED_FILE
from pilotage.protocol.text import quoted

if TYPE_CHECKING:
    from pilotage.protocol.workload import UnitSpec

_LOCK_PAUSE = 0.005


class Forward:
    """Data on its way to one destination: in memory while it is short, then in a file with no name."""

    def __init__(self, destination: Path) -> None:
        self.destination = destination
        self.data = SpooledTemporaryFile(MAX_FORWARDED_FILE)  # noqa: SIM115


class Forwarding:
    """Of one attempt. Sources are found from `cwd`, and destinations from `base`."""

    def __init__(self, spec: "UnitSpec", cwd: str, base: str) -> None:
        self.pipes = {name: Forward(Path(base, to)) for name, to in spec.get("forward_pipes", {}).items()}
        self._files = {name: Forward(Path(base, to)) for name, to in spec.get("forward_files", {}).items()}
        self._all = [*self.pipes.values(), *self._files.values()]
        self._cwd = cwd

    def take_files(self) -> str | None:
        """Reads and deletes the sources, since the next unit may use their names. Gives any problem."""
        problems = []
        for name, forward in self._files.items():
            source = Path(self._cwd, name)
            try:
                forward.data.write(_content_of(source))
            except FileNotFoundError:
                continue
            except (OSError, ValueError) as error:
                problems.append(f"cannot forward {quoted(name)}: {getattr(error, 'strerror', error)}")
            with suppress(OSError):
                source.unlink()
        return next(iter(problems), None)

    def append(self, is_stopped: Callable[[], bool]) -> str | None:
        """Blocks. Gives any problem."""
        try:
            append([forward for forward in self._all if forward.data.tell()], is_stopped)
        except OSError as error:
            return f"cannot forward to {quoted(str(error.filename))}: {error.strerror}"
        return None

    def close(self) -> None:
        for forward in self._all:
            forward.data.close()


def append(forwards: Iterable[Forward], is_stopped: Callable[[], bool] = lambda: False) -> None:
    """Stores all or, raising OSError, none. O_APPEND alone is not atomic on NFS, hence the locks."""
    destination = None
    try:
        with ExitStack() as files, ExitStack() as undo:
            by_inode: dict[tuple[int, int], tuple[FileIO, list[Forward]]] = {}
            for forward in forwards:
                destination = forward.destination
                destination.parent.mkdir(parents=True, exist_ok=True)
                file = files.enter_context(FileIO(destination, "a", opener=_open_at_once))
                found = os.fstat(file.fileno())
                by_inode.setdefault((found.st_ino, found.st_dev), (file, []))[1].append(forward)
            for _, (file, alike) in sorted(by_inode.items()):  # in one order everywhere, against deadlock
                destination = alike[0].destination
                _lock(file, is_stopped)
                if is_regular := stat.S_ISREG((found := os.fstat(file.fileno())).st_mode):
                    undo.callback(file.truncate, found.st_size)
                with open(file.fileno(), "ab", closefd=False) as buffered:
                    for forward in alike:
                        forward.data.seek(0)
                        shutil.copyfileobj(forward.data, buffered)
                if is_regular:
                    os.fsync(file.fileno())
            undo.pop_all()
    except OSError as error:
        raise OSError(error.errno, error.strerror, destination) from None


def _open_at_once(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)  # a FIFO must not stall the agent


def _lock(file: FileIO, is_stopped: Callable[[], bool]) -> None:
    while True:
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if is_stopped():
                raise
        time.sleep(_LOCK_PAUSE)


def _content_of(source: Path) -> bytes:
    if not stat.S_ISREG(source.stat().st_mode):
        raise ValueError("it is not a file")
    with source.open("rb") as file:
        content = file.read(MAX_FORWARDED_FILE + 1)
    if len(content) > MAX_FORWARDED_FILE:
        raise ValueError(f"it is larger than {MAX_FORWARDED_FILE // 2**20} MiB")
    return content
