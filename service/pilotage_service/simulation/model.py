"""What goes into a simulation, and what comes out. Times are seconds from the submission."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from pilotage.protocol.queue import Ranks
from pilotage.protocol.resources import Resources
from pilotage.protocol.units import Cause


@dataclass(frozen=True)
class Platform:
    """`memory` is MiB, as everywhere; the rest is bytes. All but `service_bandwidth` are of each node."""

    resources: Resources
    memory: int = 2**30
    attributes: dict[str, str] = field(default_factory=dict)
    cache_size: int = 10 * 2**30
    bandwidth: float = 2**30
    service_bandwidth: float = math.inf


class Span(NamedTuple):
    """One attempt, which holds `cores` on each of `ranks`. `missed` is whether the unit caused a transfer."""

    name: str
    ranks: list[int]
    cores: int
    start: float
    end: float
    missed: bool


class Download(NamedTuple):
    rank: int
    start: float
    end: float


class Figures(Ranks):
    """`cache_hit_rate` is None if no unit read anything. `not_done` gives the reasons, as `explain` does."""

    units: int
    done: int
    assumed: int
    makespan: float
    utilisation: float
    mean_wait: float
    longest_wait: float
    input_bytes: int
    bytes_in: int
    bytes_out: int
    cache_hit_rate: float | None
    not_done: list[Cause]


@dataclass
class Outcome:
    figures: Figures
    spans: list[Span]
    downloads: list[Download]
