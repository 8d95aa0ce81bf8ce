"""A site and a pilot as the service knows them. `sites`, `pilots` and `supply` change them."""

import json
from dataclasses import dataclass, field
from typing import Self

from pilotage.protocol.pilots import ENDED_PILOT_STATES, PilotShape, PilotState, Wanted, margin
from pilotage_service.core.rows import PilotRow, SiteRow

FAILED_STARTS_TO_PAUSE = 3


@dataclass(eq=False)
class Site:
    name: str
    owner: str  # the name of its token
    launcher: str
    values: dict[str, str]
    defaults: PilotShape
    max_pilots: int | None
    revision: str
    failed_starts: int = 0  # in a row
    last_failure: str = ""
    failed_at: float = 0.0
    connected: bool = False
    node_memory: int | None = None  # as its latest agent found it

    @property
    def paused(self) -> str | None:
        if self.failed_starts < FAILED_STARTS_TO_PAUSE:
            return None
        return f"{self.failed_starts} pilots in a row failed to start. The last: {self.last_failure}"

    @classmethod
    def of(cls, row: SiteRow) -> Self:
        return cls(**row._asdict() | {"values": json.loads(row.values), "defaults": json.loads(row.defaults)})

    def row(self) -> SiteRow:
        row = SiteRow._make(getattr(self, name) for name in SiteRow._fields)
        return row._replace(values=json.dumps(self.values), defaults=json.dumps(self.defaults))


@dataclass(eq=False)
class Pilot:
    id: int
    site: str
    owner: str
    nodes: int
    cores: int
    gpus: int
    walltime: float
    queue: str | None
    account: str | None
    idle_timeout: float | None
    job_name: str
    requested: float
    state: PilotState = "pending"
    reason: str | None = None
    stderr: str | None = None
    job: str | None = None
    launched: float | None = None
    started: float | None = None
    ended: float | None = None
    released: bool = False  # no job of it can exist any more; until then it counts against `max_pilots`

    agents: set[str] = field(default_factory=set)
    last_busy: float = 0.0
    prefetch: dict[str, Wanted] = field(default_factory=dict)

    @property
    def token_name(self) -> str:
        return f"pilot:{self.id}"  # no token that an admin makes has a colon

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED_PILOT_STATES

    @property
    def expires(self) -> float | None:
        return None if self.started is None else round(self.started + self.walltime, 3)

    @property
    def closes(self) -> float | None:
        return None if self.expires is None else self.expires - margin(self.walltime)

    def time_left(self, now: float) -> float:
        """For units to run in. A pilot that has not started has all of it."""
        return usable(self.walltime) if self.closes is None else self.closes - now

    @classmethod
    def of(cls, row: PilotRow) -> Self:
        return cls(*row)

    def row(self) -> PilotRow:
        return PilotRow._make(getattr(self, name) for name in PilotRow._fields)


def usable(walltime: float) -> float:
    return walltime - margin(walltime)
