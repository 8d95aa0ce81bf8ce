"""The stream folded into plain sets, sharing no code with the product. It asserts the protocol's rules."""

import re
from dataclasses import dataclass, field

from tests.rig.stream import content

_OPPOSITE = {"include": "exclude", "exclude": "include", "up": "down", "down": "up"}


def ids(idset):
    bounds = [element.split("-") for element in idset.split(",") if element]
    return {n for pair in bounds for n in range(int(pair[0]), int(pair[-1]) + 1)}


def hosts(hostlist):
    names = []
    for prefix, inner in re.findall(r"(?=[^,])([^,\[]*)(?:\[(.*?)\])?", hostlist):
        for pair in (element.split("-") for element in inner.split(",")):
            numbers = range(int(pair[0]), int(pair[-1]) + 1) if inner else [""]
            names += [prefix + str(n).zfill(len(pair[0])) for n in numbers]
    return names


@dataclass
class Fold:
    seq: int | None = None
    cursor: str | None = None
    sets: dict = field(default_factory=dict)  # include, exclude, up and down
    hosts: dict = field(default_factory=dict)  # rank: name
    devices: dict = field(default_factory=dict)  # rank: {kind: ids}
    properties: set = field(default_factory=set)  # (name, rank)
    expires: dict = field(default_factory=dict)  # rank: time

    @classmethod
    def of(cls, *messages):
        fold = cls()
        for message in messages:
            fold.apply(message)
        return fold

    def apply(self, message):
        {"snapshot": self._snapshot, "delta": self._delta, "bookmark": self._bookmark}[message["type"]](
            message
        )
        self.seq, self.cursor = message["seq"], message["cursor"]
        for one, other in _OPPOSITE.items():
            assert self.sets[one] == self.hosts.keys() - self.sets[other], message
        assert self.sets["up"] <= self.sets["include"], message

    def _snapshot(self, message):
        self.__init__(sets={key: ids(message[key]) for key in _OPPOSITE})
        self._grow(message["resources"])
        self._expire(message)

    def _bookmark(self, message):
        assert message["seq"] == self.seq, message

    def _delta(self, message):
        assert message["seq"] == self.seq + 1, f"{message} follows seq {self.seq}"
        assert content(message) and all(content(message).values()), message
        gone = ids(message.get("shrink", ""))
        assert gone <= ids(message.get("down", "")), message
        if "grow" in message:
            self._grow(message["grow"])
        for key, opposite in _OPPOSITE.items():
            moved = ids(message.get(key, ""))
            assert not (moved - gone) & self.sets[key], f"{message} repeats what was known"
            self.sets[key] |= moved
            self.sets[opposite] -= moved
        self.properties |= _pairs(message.get("property-add", {}))
        self.properties -= _pairs(message.get("property-remove", {}))
        self._expire(message)
        for rank in gone:
            del self.hosts[rank], self.devices[rank]
            self.expires.pop(rank, None)
        self.sets = {key: ranks - gone for key, ranks in self.sets.items()}
        self.properties = {(name, rank) for name, rank in self.properties if rank not in gone}

    def _grow(self, document):
        execution, new = document["execution"], {}
        for entry in execution["R_lite"]:
            for kind, idset in entry["children"].items():
                for rank in ids(entry["rank"]) if idset else ():
                    new.setdefault(rank, {}).setdefault(kind, set()).update(ids(idset))
        assert not new.keys() & self.devices.keys(), "only new ranks may grow"
        self.devices |= new
        self.hosts |= zip(sorted(new), hosts(",".join(execution["nodelist"])), strict=True)
        self.properties |= _pairs(execution.get("properties", {}))

    def _expire(self, message):
        self.expires |= {
            rank: end for idset, end in message.get("expires", {}).items() for rank in ids(idset)
        }


def _pairs(properties):
    return {(name, rank) for name, idset in properties.items() for rank in ids(idset)}
