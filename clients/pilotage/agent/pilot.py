"""What a site tells its pilot's agents, in the file of `--pilot`."""

import json
import time
from dataclasses import dataclass, field, fields
from pathlib import Path

from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import quoted
from pilotage.sdk.locator import Locator

_REQUIRED = ("url", "token", "scratch")


@dataclass(frozen=True)
class PilotFile:
    """`ca` is PEM text. `shared_cache` holds files by their hash. `started_file` is as old as the job."""

    path: Path
    url: str
    token: str = field(repr=False)
    scratch: str
    ca: str | None = None
    shared_cache: str | None = None
    started_file: str | None = None

    @classmethod
    def read(cls, path: Path) -> "PilotFile":
        name = f"the pilot file {quoted(str(path))}"
        try:
            content = json.loads(path.read_bytes())
        except OSError as error:
            raise Invalid(f"cannot read {name}: {error.strerror}") from None
        except ValueError as error:
            raise Invalid(f"{name} is not JSON: {error}") from None
        if not isinstance(content, dict):
            raise Invalid(f"{name} must hold a JSON object")
        given = {each.name: content[each.name] for each in fields(cls)[1:] if content.get(each.name)}
        for key in (*_REQUIRED, *given):
            if not isinstance(given.get(key), str):
                raise Invalid(f"{name} needs text as its {quoted(key)}")
        for key in given.keys() & {"scratch", "shared_cache", "started_file"}:
            given[key] = str(Path(given[key]).absolute())  # the agent does not stay in its first folder
        return cls(path.absolute(), **given)

    def age(self) -> float:
        """How many seconds of the walltime have passed, as far as is known."""
        try:
            return max(0.0, time.time() - Path(self.started_file).stat().st_mtime) if self.started_file else 0
        except OSError:
            return 0


class PilotLocator(Locator):
    def __init__(self, pilot: PilotFile) -> None:
        super().__init__(pilot.url, pilot.token)
        self._ca = pilot.ca or self._ca
