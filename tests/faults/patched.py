"""Runs `pilotage serve` with a short lease and, if one is named, a bug that breaks that promise.

python -m tests.faults.patched BUG pilotage serve ...
"""

import sys

from pilotage.cli import main
from pilotage.protocol.idset import IdSet
from pilotage_service.core import restore
from pilotage_service.core.nodes import acquire, agents, verbs
from pilotage_service.core.scheduling import placement, queue
from pilotage_service.core.units import attempts
from pilotage_service.engine import events, leader, subscription
from pilotage_service.store import lease


def around(owner, name):
    """Replace a function by one that gets the original first."""
    original = getattr(owner, name)
    return lambda new: setattr(owner, name, lambda *args, **options: new(original, *args, **options))


def ordered():
    """A subscriber that catches up from the store gets the first delta that it missed twice."""

    @around(subscription, "_stored_after")
    async def _(stored_after, leader, seq):
        frames = await stored_after(leader, seq)
        return frames[:1] + frames[:-1]

    @around(events.RecentEvents, "after")
    def _(after, recent, seq):
        return (frames := after(recent, seq)) and frames[:1] + frames[:-1]


def atomic():
    """A node verb announces its ranks one by one."""

    @around(verbs, "announce")
    def _(announce, state, ranks, *shape):
        for part in [ranks] if shape else (IdSet([rank]) for rank in ranks):
            announce(state, part, *shape)


def durable():
    """Deltas go to subscribers before their commit."""

    @around(leader.Leader, "run")
    def _(run, self, commit, chores):
        async def send_and_commit(rows):
            if sent := list(rows.events.values()):
                publish(sent[-1].seq, sent[-1].cursor, list(map(events.Frame.of_event, sent)))
            await commit(rows)

        publish, self.outlets.resources.publish = self.outlets.resources.publish, lambda *_: None
        return run(self, send_and_commit, chores)


def foldable():
    """A restart forgets the nodes' properties, and tells nobody."""

    @around(restore, "_cluster")
    def _(cluster, rows):
        rows.properties.clear()
        return cluster(rows)


def resumable():
    """A cursor is honoured only by the leader that gave it out."""

    @around(subscription, "_position")
    async def _(position, leader, cursor):
        return await position(leader, cursor) if cursor.endswith(leader.state.term) else None


def alive():
    """A quiet stream gets no bookmarks."""
    subscription.BOOKMARK_SECONDS = 3600


def nothing_lost():
    """A reply does not wait for its commit."""

    @around(leader.Leader, "committed")
    async def _(_committed, self):
        self.check()


def ends_once():
    """A restart makes the units that are done, in an active workload, ready again."""

    @around(restore, "_restore_unit")
    def _(restore_unit, state, unit, row):
        is_revived = row.state == "done" and unit.workload.state == "active"
        restore_unit(state, unit, row._replace(state="ready") if is_revived else row)


def runs_once():
    """What an agent had when it went away counts as never started."""
    attempts.lose = lambda state, unit, why: attempts.give_back(state, unit)


def none_placed_after_drain():
    """Schedulers are told that a drained node is up, and the service believes them."""

    @around(queue, "node_ad")
    def _(node_ad, state, agent):
        return node_ad(state, agent) | {"up": bool(agent.channel)}

    @around(placement, "_check")
    def _(check, state, *args, **options):
        up, state.announced.up = state.announced.up, state.cluster.ranks
        try:
            check(state, *args, **options)
        finally:
            state.announced.up = up


def nothing_crashes():
    """The first exclusion that each process sees fails half way."""
    failures = [RuntimeError("a planted bug")]

    @around(acquire, "_step")
    def _(step, state, changes):
        if failures and "exclude" in (changes or ()):
            raise failures.pop()
        step(state, changes)


if __name__ == "__main__":
    lease.LEASE_SECONDS, lease.RENEW_SECONDS, agents.OFFLINE_AFTER = 2.0, 0.4, 2.5
    _, bug, *sys.argv = sys.argv
    if bug:
        globals()[bug]()
    main()
