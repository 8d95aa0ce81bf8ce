"""Resource sets: the *R* documents of Flux RFC 20."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NotRequired, Self

from typing_extensions import TypedDict

from pilotage.protocol import hostlist
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_DEVICES, MAX_NAME_LENGTH, MAX_NODES
from pilotage.protocol.text import CONTROL_CHARACTER, clipped, counted, quoted

_NOT_IN_PROPERTY = frozenset("!&'\"^`|()")


class RLiteEntry(TypedDict):
    """Ranks that have the same devices. `children` maps `core`, and perhaps `gpu`, to an idset."""

    rank: str
    children: dict[str, str]


class Execution(TypedDict):
    """`nodelist` names the hosts in ascending order of rank. `properties` maps names to idsets."""

    R_lite: list[RLiteEntry]
    nodelist: list[str]
    properties: NotRequired[dict[str, str]]
    starttime: NotRequired[float]
    expiration: NotRequired[float]
    nslots: NotRequired[int]


class R(TypedDict):
    """A Flux RFC 20 resource set. `scheduling` is opaque, and passed on to schedulers."""

    version: Literal[1]
    execution: Execution
    scheduling: NotRequired[Any]


@dataclass(frozen=True)
class Hardware:
    """The devices of one node: pairs of a kind and a canonical idset, sorted by kind."""

    children: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, children: dict[str, str]) -> Self:
        if "core" not in children:
            raise ValueError(f"the children {quoted(children)} have no 'core'")
        for kind in children:
            check_name("kind of device", kind)
        ids = {kind: str(IdSet.parse(text, most=MAX_DEVICES)) for kind, text in children.items()}
        return cls(tuple(sorted((kind, text) for kind, text in ids.items() if text or kind == "core")))

    @cached_property
    def cores(self) -> IdSet:
        return self.ids("core")

    @cached_property
    def gpus(self) -> IdSet:
        return self.ids("gpu")

    def ids(self, kind: str) -> IdSet:
        return IdSet.parse(dict(self.children).get(kind, ""))

    def joined(self, other: Self) -> Self:
        """The devices of a rank that two entries describe."""
        children = {}
        for kind, _ in self.children + other.children:
            if shared := self.ids(kind) & other.ids(kind):
                raise ValueError(f"{kind} {clipped(str(shared))} is listed twice")
            children[kind] = str(self.ids(kind) | other.ids(kind))
        return self.of(children)


@dataclass
class Resources:
    """What an *R* means. `hosts` is in ascending order of rank."""

    hardware: dict[Hardware, IdSet] = field(default_factory=dict)
    hosts: dict[int, str] = field(default_factory=dict)
    properties: dict[str, IdSet] = field(default_factory=dict)
    scheduling: Any = None

    @property
    def ranks(self) -> IdSet:
        return IdSet().union(*self.hardware.values())

    @classmethod
    def decode(cls, document: R) -> Self:
        """Read a document that has the shape of `R`; raise ValueError if its parts disagree."""
        execution = document["execution"]
        resources = cls(_hardware(execution["R_lite"]), scheduling=document.get("scheduling"))
        ranks = resources.ranks
        hosts = hostlist.expand(",".join(execution["nodelist"]))
        if len(hosts) != len(ranks):
            raise ValueError(
                f"nodelist names {counted(len(hosts), 'host')}, but R_lite has {counted(len(ranks), 'rank')}"
            )
        resources.hosts = dict(zip(ranks, hosts, strict=True))
        for name, text in execution.get("properties", {}).items():
            having = IdSet.parse(text)
            if strays := having - ranks:
                raise ValueError(f"property {quoted(name)} names rank {clipped(str(strays))}, not in R_lite")
            if having:
                resources.properties[check_property(name)] = having
        start, end = execution.get("starttime", 0), execution.get("expiration", 0)
        if 0 < end < start:
            raise ValueError(f"expiration {end} is before starttime {start}")
        if execution.get("nslots", 1) < 1:
            raise ValueError(f"nslots must be at least 1, not {execution['nslots']}")
        try:
            json.dumps(resources.scheduling, allow_nan=False)
        except ValueError:
            raise ValueError("scheduling holds NaN or an infinite number, which JSON cannot carry") from None
        return resources

    def encode(self) -> R:
        groups = sorted(self.hardware.items(), key=lambda group: group[1].min())
        execution: Execution = {
            "R_lite": [{"rank": str(ranks), "children": dict(kind.children)} for kind, ranks in groups],
            "starttime": 0.0,
            "expiration": 0.0,
            "nodelist": [hostlist.compress(self.hosts.values())] if self.hosts else [],
        }
        if self.properties:
            execution["properties"] = {name: str(ranks) for name, ranks in sorted(self.properties.items())}
        document: R = {"version": 1, "execution": execution}
        if self.scheduling is not None:
            document["scheduling"] = self.scheduling
        return document


def check_name(what: str, name: str) -> str:
    if not 0 < len(name) <= MAX_NAME_LENGTH or CONTROL_CHARACTER.search(name):
        raise ValueError(f"the {what} {quoted(name)} must be 1 to {MAX_NAME_LENGTH} printable characters")
    return name


def check_property(name: str) -> str:
    if illegal := _NOT_IN_PROPERTY.intersection(check_name("property", name)):
        raise ValueError(f"the property {quoted(name)} may not hold {quoted(min(illegal))}")
    return name


def _hardware(entries: list[RLiteEntry]) -> dict[Hardware, IdSet]:
    groups: dict[Hardware, IdSet] = {}
    kinds: dict[tuple[tuple[str, str], ...], Hardware] = {}  # some files have an entry for each node
    seen = IdSet()
    for entry in entries:
        ranks, children = IdSet.parse(entry["rank"]), tuple(entry["children"].items())
        kind = kinds.get(children) or kinds.setdefault(children, Hardware.of(entry["children"]))
        if ranks.intersect(seen):
            _join_repeated(groups, ranks & seen, kind)
            ranks -= seen
        groups.setdefault(kind, IdSet()).update(ranks)
        seen |= ranks
        if len(seen) > MAX_NODES:
            raise ValueError(f"R_lite has more than {MAX_NODES:,} ranks")
    return {kind: ranks for kind, ranks in groups.items() if ranks}


def _join_repeated(groups: dict[Hardware, IdSet], repeated: IdSet, kind: Hardware) -> None:
    for earlier, both in [(k, ranks & repeated) for k, ranks in groups.items() if ranks.intersect(repeated)]:
        try:
            joined = earlier.joined(kind)
        except ValueError as error:
            raise ValueError(f"on rank {clipped(str(both))}, {error}") from None
        groups[earlier] -= both
        groups.setdefault(joined, IdSet()).update(both)
