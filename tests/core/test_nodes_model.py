"""The node rules and the stream, against a model made of plain sets."""

import json

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from pilotage.protocol.idset import IdSet
from pilotage.protocol.problems import Conflict, NotFound
from pilotage.protocol.requests import Drain, Liveness, Membership, Properties, Undrain
from pilotage.protocol.resources import Resources
from pilotage_service.core.nodes import acquire, listings, verbs
from tests.rig.core import ADMIN, Bench

HOSTS = st.sampled_from(["a", "b", "c", "d"])
TARGETS = st.sets(HOSTS, min_size=1, max_size=3)
HOLDERS = st.sampled_from(["admin", "health"])
PROPERTIES = st.sampled_from(["ssd", "big"])


def ids(text):
    return set(IdSet.parse(text))


def view_of(snapshot):
    resources = Resources.decode(snapshot["resources"])
    view = {key: ids(snapshot[key]) for key in ("include", "exclude", "up", "down")}
    return view | {"hosts": resources.hosts, "has": pairs(resources.properties)}


def pairs(properties):
    return {(name, rank) for name, ranks in properties.items() for rank in ids(str(ranks))}


def fold(view, delta):
    if "grow" in delta:
        grown = Resources.decode(delta["grow"])
        view["hosts"] |= grown.hosts
        view["has"] |= pairs(grown.properties)
    gone = ids(delta.get("shrink", ""))
    for into, out_of in [("include", "exclude"), ("exclude", "include"), ("up", "down"), ("down", "up")]:
        moved = ids(delta.get(into, ""))
        assert moved & view[into] <= gone, "a delta holds only what changed"
        view[into] |= moved
        view[out_of] -= moved
    view["has"] |= pairs(delta.get("property-add", {}))
    view["has"] -= pairs(delta.get("property-remove", {}))
    assert gone <= view["down"]
    for key in ("include", "exclude", "up", "down"):
        view[key] -= gone
    view["hosts"] = {rank: host for rank, host in view["hosts"].items() if rank not in gone}
    view["has"] = {(name, rank) for name, rank in view["has"] if rank not in gone}


class Nodes(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.bench = Bench()
        self.view = view_of(acquire.snapshot(self.bench.state))
        self.seq = self.bench.state.announced.seq
        self.hosts, self.cores = {}, 1
        self.holds, self.excluded, self.online, self.busy = set(), set(), set(), set()
        self.has, self.known = set(), set()

    def accepted(self, command, kind, named, *args, **body):
        request = kind(targets=",".join(sorted(named)), **body)
        if named <= self.known | set(self.hosts.values()):
            return self.bench.call(command, ADMIN, request, *args)
        with pytest.raises(NotFound):
            self.bench.call(command, ADMIN, request, *args)
        assert not self.bench.state.out
        return None

    def ranks_of(self, hosts):
        return {rank for rank, host in self.hosts.items() if host in hosts}

    @rule(hosts=st.dictionaries(st.integers(0, 5), HOSTS), cores=st.integers(1, 2), ssd=st.booleans())
    def declare(self, hosts, cores, ssd):
        ranks = sorted(hosts)
        arguments = (",".join(hosts[rank] for rank in ranks), f"0-{cores}", ranks)
        properties = {"ssd": str(IdSet(ranks[:1]))} if ssd else {}
        if any(hosts.get(r) != self.hosts[r] or cores < self.cores for r in self.ranks_of(self.busy)):
            with pytest.raises(Conflict):
                self.bench.declare(*arguments, properties=properties)
            assert not self.bench.state.out
            return
        self.bench.declare(*arguments, properties=properties)
        self.hosts, self.cores, self.has = hosts, cores, pairs(properties)
        self.online &= set(hosts.values())

    @rule(named=TARGETS, holder=HOLDERS)
    def drain(self, named, holder):
        if reply := self.accepted(verbs.drain, Drain, named, holder=holder):
            assert ids(reply["changed"]) == self.ranks_of({h for h in named if (h, holder) not in self.holds})
            self.holds |= {(host, holder) for host in named}
            self.known |= named

    @rule(named=TARGETS, holder=HOLDERS, everyone=st.booleans())
    def undrain(self, named, holder, everyone):
        if reply := self.accepted(verbs.undrain, Undrain, named, holder=holder, all=everyone):
            self.holds = {(h, by) for h, by in self.holds if not (h in named and (everyone or by == holder))}
            assert ids(reply["held"]) == self.ranks_of(named & {host for host, _ in self.holds})

    @rule(named=TARGETS)
    def exclude(self, named):
        if self.accepted(verbs.exclude, Membership, named):
            self.excluded |= named
            self.known |= named

    @rule(named=TARGETS)
    def include(self, named):
        if self.accepted(verbs.include, Membership, named):
            self.excluded -= named

    @rule(named=TARGETS, online=st.booleans(), busy=st.booleans())
    def report(self, named, online, busy):
        if self.accepted(verbs.report_liveness, Liveness, named, online, busy=busy):
            present = named & set(self.hosts.values())
            self.online = self.online | present if online else self.online - present
            self.busy = self.busy | present if busy else self.busy - present

    @rule(named=TARGETS, name=PROPERTIES, add=st.booleans())
    def properties(self, named, name, add):
        if self.accepted(verbs.change_properties, Properties, named, **{"add" if add else "remove": [name]}):
            added = {(name, rank) for rank in self.ranks_of(named)}
            self.has = self.has | added if add else self.has - added

    @rule()
    def restart(self):
        self.bench.restart()

    def state_of(self, host):
        if host in self.excluded:
            return "excluded"
        if any(held == host for held, _ in self.holds):
            return "draining" if host in self.busy else "drained"
        return "up" if host in self.online else "offline"

    @invariant()
    def the_stream_and_the_listing_agree_with_the_model(self):
        events = list(self.bench.commit().events.values())
        fresh = acquire.snapshot(self.bench.state)
        assert len(events) <= 1
        for event in events:
            self.seq += 1
            assert event.seq == self.seq
            if event.delta is None:
                self.view = view_of(fresh)
            else:
                delta = json.loads(event.delta)
                assert len(delta) > 3 and all(delta.values())
                fold(self.view, delta)
        states = {rank: self.state_of(host) for rank, host in self.hosts.items()}
        up, excluded = ({rank for rank in states if states[rank] == name} for name in ("up", "excluded"))
        expected = {
            "up": up,
            "down": set(states) - up,
            "exclude": excluded,
            "include": set(states) - excluded,
        }
        assert self.view == view_of(fresh) == expected | {"hosts": self.hosts, "has": self.has}
        listed = listings.node_page(self.bench.state, None, None, 100)["nodes"]
        assert {node["rank"]: node["state"] for node in listed} == states


TestNodes = Nodes.TestCase
TestNodes.settings = settings(max_examples=100, stateful_step_count=30)


def test_a_drain_writes_the_same_rows_in_any_cluster():
    def rows_written(hosts):
        bench = Bench()
        bench.declare(hosts)
        bench.commit()
        bench.call(verbs.drain, ADMIN, Drain(targets="n7"))
        return bench.commit()

    assert rows_written("n[0-15]") == rows_written("n[0-19999]")
