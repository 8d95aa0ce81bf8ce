"""Where one agent keeps sandboxes, long output and its cache. Nothing is made before a unit needs it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from pilotage.protocol.channel import Run
from pilotage.protocol.text import quoted

SPOOL, HOSTS, PART = ".spool", ".hosts", ".part"


class Folder:
    def __init__(self, path: str) -> None:
        self.path, self.cache = path, Path(path, "cache")

    def place_of(self, run: Run) -> str:
        """The attempt's sandbox. The names of its output files start with this too."""
        workload, unit, attempt = run["key"]
        return f"{self.path}/{workload}.{unit}.{attempt}-{run['term']}"

    def make(self) -> None:
        Path(self.path).mkdir(0o700, parents=True, exist_ok=True)

    def make_cache(self) -> Path:
        self.make()
        self.cache.mkdir(exist_ok=True)
        return self.cache

    def make_sandbox(self, run: Run) -> str:
        sandbox = self.place_of(run)
        try:
            os.mkdir(sandbox, 0o700)  # noqa: PTH102 - a Path costs as much as the call
        except OSError:
            self.make()
            Path(sandbox).mkdir(0o700, exist_ok=True)
        return sandbox

    def tidy(self) -> None:
        """Leaves only sandboxes that hold files, and output that a result names."""
        for entry in Path(self.path).glob("*"):
            if entry.suffix in (SPOOL, HOSTS):
                entry.unlink(missing_ok=True)
            elif entry.suffix == PART or entry == self.cache:
                shutil.rmtree(entry, ignore_errors=True)
            else:
                remove_if_empty(entry)
        remove_if_empty(self.path)


def check_within(root: Path, path: Path, name: str) -> None:
    """`root` is a real path."""
    if not Path(os.path.realpath(path)).is_relative_to(root):
        raise ValueError(f"the path {quoted(name)} leaves the sandbox through a link")


def remove_if_empty(folder: str | Path) -> None:
    with suppress(OSError):
        os.rmdir(folder)  # noqa: PTH106
