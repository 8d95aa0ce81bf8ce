"""Sums attempts into a grid of hosts by time, whose size is bounded however many there are."""

import heapq
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from operator import add, itemgetter
from typing import Self, cast

from pilotage.protocol.idset import IdSet
from pilotage.protocol.overview import Lane, Span, Timeline

Attempt = tuple[str, str, int, float, float, str]  # the values of a `Span`, in its order
HOST, STARTED, _ENDED = itemgetter(1), itemgetter(3), itemgetter(4)

_COLUMNS, _MOST_LANES = 256, 48
_MOST_SPANS, _SLOWEST = 2000, 10
_DIGITS = re.compile(r"[0-9]+")


def in_natural_order(hosts: Iterable[str]) -> list[str]:
    return sorted(hosts, key=lambda host: _DIGITS.sub(lambda number: number[0].zfill(20), host))


@dataclass(slots=True)
class _Strip:
    """Busy cores in each column. An attempt's whole columns are two `steps`, however many they are."""

    parts: list[float] = field(default_factory=lambda: [0.0] * _COLUMNS)
    steps: list[int] = field(default_factory=lambda: [0] * _COLUMNS)
    failed: set[int] = field(default_factory=set)

    def busy(self) -> list[float]:
        return list(map(add, self.parts, accumulate(self.steps)))

    def halved(self) -> "_Strip":
        busy = self.busy()
        parts = [(left + right) / 2 for left, right in zip(busy[::2], busy[1::2], strict=True)]
        return _Strip(parts + [0.0] * len(parts), failed={column // 2 for column in self.failed})

    def joined(self, other: "_Strip") -> "_Strip":
        parts, steps = map(add, self.parts, other.parts), map(add, self.steps, other.steps)
        return _Strip(list(parts), list(steps), self.failed | other.failed)


@dataclass
class Grid:
    """Columns, and lanes, merge in pairs when they run out."""

    start: float
    end: float
    step: float = 2**-10
    hosts: dict[str, int] = field(default_factory=dict)  # each one's position
    capacity: int | None = 0
    hosts_a_lane: int = 1
    strips: list[_Strip] = field(default_factory=list)
    count: int = 0
    spans: Sequence[Attempt] = ()
    slowest: Sequence[Attempt] = ()

    def copy(self) -> Self:
        twin = type(self)(**vars(self))
        twin.hosts, twin.strips = self.hosts.copy(), [strip.joined(_Strip()) for strip in self.strips]
        return twin

    def add_host(self, host: str, cores: int | None) -> None:
        if len(self.hosts) == _MOST_LANES * self.hosts_a_lane:
            pairs = zip_longest(self.strips[::2], self.strips[1::2], fillvalue=_Strip())
            self.strips = [upper.joined(lower) for upper, lower in pairs]
            self.hosts_a_lane *= 2
        if len(self.hosts) % self.hosts_a_lane == 0:
            self.strips.append(_Strip())
        self.hosts[host] = len(self.hosts)
        self.capacity = None if cores is None or self.capacity is None else self.capacity + cores

    def add(self, attempts: list[Attempt], latest: float) -> None:
        """Their hosts must have been added. Times are agents' own; those past `latest` are not believed."""
        self.end = max(self.end, min(latest, max(map(_ENDED, attempts))))
        while (self.end - self.start) / self.step >= _COLUMNS:
            self.step *= 2
            self.strips = [strip.halved() for strip in self.strips]
        start, end, step = self.start, self.end, self.step
        strips, hosts, hosts_a_lane = self.strips, self.hosts, self.hosts_a_lane
        for _, host, cores, started, ended, outcome in attempts:
            if not start <= started <= ended <= end:
                started = min(max(started, start), end)
                ended = min(max(ended, started), end)
            strip = strips[hosts[host] // hosts_a_lane]
            left, right = (started - start) / step, (ended - start) / step
            first, last = math.floor(left), math.floor(right)
            if first == last:
                strip.parts[first] += cores * (right - left)
            else:
                strip.parts[first] += cores * (first + 1 - left)
                strip.parts[last] += cores * (right - last)
                strip.steps[first + 1] += cores
                strip.steps[last] -= cores
            if outcome == "failed":
                strip.failed.add(last)
        self.count += len(attempts)
        self.spans = [*self.spans, *attempts] if self.count <= _MOST_SPANS else ()
        least = _length(self.slowest[-1]) if len(self.slowest) == _SLOWEST else -math.inf
        rivals = [attempt for attempt in attempts if attempt[4] - attempt[3] > least]
        self.slowest = heapq.nlargest(_SLOWEST, [*self.slowest, *rivals], key=_length)

    def describe(self) -> Timeline:
        columns, hosts = int((self.end - self.start) / self.step) + 1, list(self.hosts)
        lanes: list[Lane] = []
        for place, strip in enumerate(self.strips):
            members = hosts[place * self.hosts_a_lane : (place + 1) * self.hosts_a_lane]
            busy = [int(cores * 1e4 + 0.5) / 1e4 for cores in strip.busy()[:columns]]
            first, last, failed = members[0], members[-1], sorted(strip.failed)
            lanes.append({"first": first, "last": last, "size": len(members), "busy": busy, "failed": failed})
        return {
            "start": self.start,
            "end": self.end,
            "step": self.step,
            "hosts": len(hosts),
            "capacity": self.capacity,
            "attempts": self.count,
            "lanes": lanes,
            "spans": _described(self.spans) if self.count <= _MOST_SPANS else None,
            "slowest": _described(self.slowest),
        }


@dataclass
class Chart:
    """What is kept of a workload between two looks, so that each attempt is summed once."""

    grid: Grid | None = None
    settled: IdSet = field(
        default_factory=IdSet
    )  # units that have ended, with all their attempts in the grid
    counted: dict[int, int] = field(default_factory=dict)  # attempts in the grid, of units that had a mishap


def _length(attempt: Attempt) -> float:
    return attempt[4] - attempt[3]


def _described(attempts: Sequence[Attempt]) -> list[Span]:
    return [cast(Span, dict(zip(Span.__annotations__, attempt, strict=True))) for attempt in attempts]
