"""The state that the messages of `resource.acquire` add up to."""

from collections.abc import Iterable
from typing import Any

from pilotage.protocol.acquire import Delta, Message, Snapshot
from pilotage.protocol.idset import IdSet
from pilotage.protocol.resources import Hardware, Resources


class ResourceView:
    """A scheduler's picture of the cluster. Applying a delta costs what the delta holds."""

    def __init__(self) -> None:
        self.seq: int | None = None
        self.cursor: str | None = None
        self._clear()

    def _clear(self) -> None:
        self.ranks = IdSet()
        self.include = IdSet()
        self.up = IdSet()
        self.hosts: dict[int, str] = {}
        self.hardware: dict[Hardware, IdSet] = {}
        self.properties: dict[str, IdSet] = {}
        self.expires: dict[int, float] = {}
        self.scheduling: Any = None

    @property
    def exclude(self) -> IdSet:
        return self.ranks - self.include

    @property
    def down(self) -> IdSet:
        return self.ranks - self.up

    def apply(self, message: Message) -> None:
        """Fold in the next message. Raises ValueError if one was skipped."""
        if message["type"] == "snapshot":
            self._replace(message)
        elif self.seq != message["seq"] - (message["type"] == "delta"):
            position = "has had no snapshot" if self.seq is None else f"is at {self.seq}"
            raise ValueError(f"{message['type']} {message['seq']} does not follow: the view {position}")
        elif message["type"] == "delta":
            self._change(message)
        self.seq, self.cursor = message["seq"], message["cursor"]

    def matching(self, *, cores: int = 1, gpus: int = 0, properties: str | Iterable[str] = ()) -> IdSet:
        """The ranks, in any state, that each have this many cores and GPUs, and all these properties."""
        kinds = self.hardware.items()
        ranks = IdSet().union(
            IdSet(), *(ranks for kind, ranks in kinds if len(kind.cores) >= cores and len(kind.gpus) >= gpus)
        )
        for name in [properties] if isinstance(properties, str) else properties:
            ranks &= self.properties.get(name, IdSet())
        return ranks

    def can_ever_fit(
        self, nodes: int = 1, *, cores: int = 1, gpus: int = 0, properties: str | Iterable[str] = ()
    ) -> bool:
        """Whether enough included nodes match. `cores` and `gpus` are for each node."""
        return len(self.matching(cores=cores, gpus=gpus, properties=properties) & self.include) >= nodes

    def can_fit_now(
        self, nodes: int = 1, *, cores: int = 1, gpus: int = 0, properties: str | Iterable[str] = ()
    ) -> bool:
        """Whether enough nodes that are up match. What runs on them is the scheduler's to count."""
        return len(self.matching(cores=cores, gpus=gpus, properties=properties) & self.up) >= nodes

    def _replace(self, snapshot: Snapshot) -> None:
        resources = Resources.decode(snapshot["resources"])
        self._clear()
        self._grow(resources)
        self.scheduling = resources.scheduling
        self.include, self.up = IdSet.parse(snapshot["include"]), IdSet.parse(snapshot["up"])
        self._expire(snapshot.get("expires", {}))

    def _change(self, delta: Delta) -> None:
        if "grow" in delta:
            self._grow(Resources.decode(delta["grow"]))
        self.include |= IdSet.parse(delta.get("include", ""))
        self.include -= IdSet.parse(delta.get("exclude", ""))
        self.up |= IdSet.parse(delta.get("up", ""))
        self.up -= IdSet.parse(delta.get("down", ""))
        for name, ranks in delta.get("property-add", {}).items():
            self.properties.setdefault(name, IdSet()).update(IdSet.parse(ranks))
        for name, ranks in delta.get("property-remove", {}).items():
            _take_out(self.properties, [name], IdSet.parse(ranks))
        self._expire(delta.get("expires", {}))
        if "shrink" in delta:
            self._shrink(IdSet.parse(delta["shrink"]))

    def _grow(self, resources: Resources) -> None:
        self.ranks |= resources.ranks
        self.hosts.update(resources.hosts)
        for kind, ranks in resources.hardware.items():
            self.hardware.setdefault(kind, IdSet()).update(ranks)
        for name, ranks in resources.properties.items():
            self.properties.setdefault(name, IdSet()).update(ranks)

    def _expire(self, times: dict[str, float]) -> None:
        for ranks, time in times.items():
            self.expires.update(dict.fromkeys(IdSet.parse(ranks), time))

    def _shrink(self, gone: IdSet) -> None:
        self.ranks -= gone
        self.include -= gone
        self.up -= gone
        _take_out(self.hardware, list(self.hardware), gone)
        _take_out(self.properties, list(self.properties), gone)
        for rank in gone:
            del self.hosts[rank]
            self.expires.pop(rank, None)


def _take_out(groups: dict[Any, IdSet], keys: Iterable[object], ranks: IdSet) -> None:
    """Remove ranks from these groups, and drop each group that this empties."""
    for key in keys:
        groups[key] -= ranks
        if not groups[key]:
            del groups[key]
