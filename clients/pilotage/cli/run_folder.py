"""Where `pilotage run` keeps the state of one file, and the lock that keeps others out."""

import fcntl
import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pilotage.protocol.access import default_home, write_private

_RUNNING = b"running"


class RunFolder:
    """Each version of the workload has its own home here, so that one that is refused spoils no other."""

    def __init__(self, file: Path) -> None:
        self.path = default_home().absolute() / "runs" / _digest(os.fsencode(os.path.realpath(file)))
        self._latest = self.path / "latest"

    def home_of(self, version: str) -> Path:
        return self.path / _digest(os.fsencode(version))

    @property
    def latest(self) -> Path | None:
        """The home of the last run."""
        return self.path / self._latest.readlink() if self._latest.exists() else None

    def choose(self, home: Path) -> None:
        if home != self.latest:
            self.forget()
            self._latest.symlink_to(home.name)

    def forget(self) -> None:
        self._latest.unlink(missing_ok=True)

    @property
    def fetched(self) -> dict[str, str]:
        """The hash of each file that runs have fetched. A later run may replace it, unless it was edited."""
        record = self.path / "fetched.json"
        return dict(json.loads(record.read_bytes())) if record.exists() else {}

    def note_fetched(self, hashes: dict[str, str]) -> None:
        if hashes:
            write_private(self.path / "fetched.json", json.dumps(self.fetched | hashes).encode())

    def tidy(self) -> None:
        """Removes the other versions, but for files that their units left in sandboxes."""
        for home in self.path.iterdir():
            if home.is_dir() and home not in (self._latest, self.latest):
                for entry in home.iterdir():
                    if not entry.is_dir():
                        entry.unlink()
                    elif entry.name != "agents" or not any(entry.iterdir()):
                        shutil.rmtree(entry)
                if not any(home.iterdir()):
                    home.rmdir()

    @contextmanager
    def locked(self, *, to_run: bool) -> Iterator[bool]:
        """Gives false if a run has the lock. It waits for a command that only looks at an old run."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with (self.path / "lock").open("a+b", buffering=0) as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if os.pread(lock.fileno(), len(_RUNNING), 0) == _RUNNING:
                        yield False
                        return
                time.sleep(0.05)
            lock.truncate(0)
            lock.write(_RUNNING if to_run else b"")
            try:
                yield True
            finally:
                lock.truncate(0)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
