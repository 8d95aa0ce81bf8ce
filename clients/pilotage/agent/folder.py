"""Where one agent keeps sandboxes and long output. Nothing is made before a unit needs it."""

import os
from contextlib import suppress
from pathlib import Path

from pilotage.protocol.channel import Key

SPOOL = ".spool"


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path

    def place_of(self, key: Key) -> str:
        """The attempt's sandbox. The names of its output files start with this too."""
        return f"{self.path}/{key[0]}.{key[1]}.{key[2]}"

    def make(self) -> None:
        Path(self.path).mkdir(0o700, parents=True, exist_ok=True)

    def make_sandbox(self, key: Key) -> str:
        sandbox = self.place_of(key)
        try:
            os.mkdir(sandbox, 0o700)  # noqa: PTH102 - a Path costs as much as the call
        except OSError:
            self.make()
            Path(sandbox).mkdir(0o700, exist_ok=True)
        return sandbox

    def tidy(self) -> None:
        """Leaves only sandboxes that hold files, and output that a result names."""
        for entry in Path(self.path).glob("*"):
            if entry.suffix == SPOOL:
                entry.unlink(missing_ok=True)
            else:
                remove_if_empty(entry)
        remove_if_empty(self.path)


def remove_if_empty(folder: str | Path) -> None:
    with suppress(OSError):
        os.rmdir(folder)  # noqa: PTH106
