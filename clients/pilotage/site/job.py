"""A pilot's job, and the folder that is all a site remembers of it."""

import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pilotage.protocol.pilots import PilotShape

_STDERR_BYTES = 8000


@dataclass
class Job:
    """`name` is unique to the pilot. `id` is the batch system's, once it is known."""

    name: str
    shape: PilotShape
    folder: Path
    id: str | None = None

    @property
    def script(self) -> Path:
        return self.folder / "job.sh"

    @property
    def pilot_file(self) -> Path:
        """The only place that holds the agents' token."""
        return self.folder / "pilot.json"

    @property
    def started_file(self) -> Path:
        return self.folder / "started"

    @property
    def may_exist(self) -> bool:
        return self.id is not None or (self.folder / "submitted").exists()

    @property
    def has_overrun(self) -> bool:
        """Whether its script began more than the walltime ago."""
        try:
            return time.time() - self.started_file.stat().st_mtime > self.shape["walltime"]
        except FileNotFoundError:
            return False

    def note_submit(self) -> None:
        """Comes before the submit, so that a site that dies in between never submits twice."""
        (self.folder / "submitted").touch()

    def write(self, name: str, text: str) -> Path:
        (path := self.folder / name).write_bytes(os.fsencode(text))
        return path

    def read(self, name: str) -> str:
        try:
            return (self.folder / name).read_text(errors="replace").strip()
        except FileNotFoundError:
            return ""

    def stderr(self) -> str:
        with suppress(OSError), (self.folder / "stderr").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _STDERR_BYTES))
            return file.read(_STDERR_BYTES).decode(errors="replace")
        return ""

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
