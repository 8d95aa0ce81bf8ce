"""Nodes, what is said of their hosts, and the sets of ranks that follow from both."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pilotage.protocol.idset import IdSet
from pilotage.protocol.nodes import NodeState
from pilotage.protocol.resources import Hardware, R, Resources
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.rows import ExclusionRow, HoldRow, LivenessRow, WindowRow


@dataclass(slots=True, eq=False)
class Node:
    rank: int
    host: str
    hardware: Hardware
    declared: bool = True
    agent: Agent | None = None
    site: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """What is said of either name applies to the node."""
        return (self.host, f"{self.site}:{self.host}") if self.site else (self.host,)


@dataclass
class Cluster:
    nodes: dict[int, Node] = field(default_factory=dict)
    properties: dict[str, IdSet] = field(default_factory=dict)
    scheduling: Any = None
    site_names: set[str] = field(default_factory=set)

    # These belong to host names, so that they follow a host through a change of rank.
    # A host's holds go by holder, and its windows by holder and start.
    holds: dict[str, dict[str, HoldRow]] = field(default_factory=dict)
    windows: dict[str, dict[tuple[str, float], WindowRow]] = field(default_factory=dict)
    exclusions: dict[str, ExclusionRow] = field(default_factory=dict)
    liveness: dict[str, LivenessRow] = field(default_factory=dict)
    known_hosts: set[str] = field(default_factory=set)  # valid targets even while they have no node

    # Derived from the above by `add`, `remove` and `refresh`.
    nodes_of: dict[str, list[Node]] = field(default_factory=dict)
    ranks: IdSet = field(default_factory=IdSet)
    hardware: dict[Hardware, IdSet] = field(default_factory=dict)
    held: IdSet = field(default_factory=IdSet)
    excluded: IdSet = field(default_factory=IdSet)
    online: IdSet = field(default_factory=IdSet)
    busy: IdSet = field(default_factory=IdSet)  # not known to be empty
    next_due: float = 0.0  # no window starts, and no hold ends, before this
    _document: R | None = None

    def add(self, node: Node) -> None:
        self.nodes[node.rank] = node
        for name in node.names:
            self.nodes_of.setdefault(name, []).append(node)
        self.ranks.add(node.rank)
        alike = self.hardware.get(node.hardware) or self.hardware.setdefault(node.hardware, IdSet())
        alike.add(node.rank)
        self._document = None

    def remove(self, ranks: IdSet) -> None:
        for host in {name for rank in ranks for name in self.nodes.pop(rank).names}:
            self.nodes_of[host] = [node for node in self.nodes_of[host] if node.rank in self.nodes]
            if not self.nodes_of[host]:
                del self.nodes_of[host]
        for members in (
            self.ranks,
            self.held,
            self.excluded,
            self.online,
            self.busy,
            *self.hardware.values(),
        ):
            members -= ranks
        self.hardware = {kind: members for kind, members in self.hardware.items() if members}
        self._document = None

    def refresh(self, ranks: IdSet) -> None:
        """Bring the derived sets up to date for these ranks."""
        for members in (self.held, self.excluded, self.online, self.busy):
            members -= ranks
        for rank in ranks:
            node = self.nodes[rank]
            if agent := node.agent:
                starts = (at for name in node.names for _, at in self.windows.get(name, ()))
                agent.maintenance = min(starts, default=None)
                if agent.online:
                    self.online.add(rank)
                if agent.units or (agent.online and not agent.empty):
                    self.busy.add(rank)
            for name in node.names:
                if name in self.holds:
                    self.held.add(rank)
                if name in self.exclusions:
                    self.excluded.add(rank)
                if report := self.liveness.get(name):
                    if report.online:
                        self.online.add(rank)
                    if report.busy:
                        self.busy.add(rank)

    def holds_on(self, node: Node) -> list[HoldRow]:
        return [hold for name in node.names for hold in self.holds.get(name, {}).values()]

    def set_property(self, name: str, ranks: IdSet) -> None:
        if ranks:
            self.properties[name] = ranks
        else:
            del self.properties[name]
        self._document = None

    def set_scheduling(self, scheduling: Any) -> None:
        self.scheduling = scheduling
        self._document = None

    def ranks_of(self, hosts: Iterable[str]) -> IdSet:
        return IdSet([node.rank for host in hosts for node in self.nodes_of.get(host, ())], optimize=False)

    def up(self, ranks: IdSet) -> IdSet:
        return (ranks & self.online) - self.held - self.excluded

    def draining(self, ranks: IdSet) -> IdSet:
        return ranks & self.held & self.busy

    def states(self, ranks: IdSet) -> dict[NodeState, IdSet]:
        included = ranks - self.excluded
        return {
            "up": self.up(ranks),
            "offline": included - self.held - self.online,
            "draining": self.draining(included),
            "drained": (included & self.held) - self.busy,
            "excluded": ranks & self.excluded,
        }

    def resources(self, ranks: IdSet) -> Resources:
        resources = Resources(hosts={rank: self.nodes[rank].host for rank in ranks})
        resources.hardware = {kind: r & ranks for kind, r in self.hardware.items() if r.intersect(ranks)}
        resources.properties = {n: r & ranks for n, r in self.properties.items() if r.intersect(ranks)}
        return resources

    def document(self) -> R:
        """The *R* of every node. It is kept, since every snapshot needs it."""
        if self._document is None:
            resources = self.resources(self.ranks)
            resources.scheduling = self.scheduling
            self._document = resources.encode()
        return self._document
