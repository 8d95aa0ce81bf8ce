"""Where a committed batch goes: to streams, to agents, and to those who wait."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from pydantic_core import to_json

from pilotage_service.core.cycle import Batch
from pilotage_service.engine.events import Frame, RecentEvents
from pilotage_service.engine.journal import Journal

Outbox = asyncio.Queue[bytes | None]  # `None` closes the channel
Topic = int | str | None  # a workload, a site, or anything


class Outlets:
    def __init__(self, resources: RecentEvents) -> None:
        self.resources = resources
        self.queues: dict[str, RecentEvents] = {}
        self.channels: dict[int, Outbox] = {}
        self.peeks: dict[tuple[int, int], asyncio.Future[bytes]] = {}  # by channel and id
        self.outcomes = Counter[str]()  # of attempts
        self.streams = Counter[str]()  # open ones, by the name of their token
        self._revocations: dict[str, set[asyncio.Future[None]]] = {}
        self._journal = Journal()
        self._signals = WeakValueDictionary[Topic, asyncio.Event]()

    def signal(self, topic: Topic) -> asyncio.Event:
        return self._signals.setdefault(topic, asyncio.Event())

    @contextmanager
    def revocation(self, hash: str) -> Iterator[asyncio.Future[None]]:
        """A future that is done once the end of this token is stored."""
        revoked: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        waiting = self._revocations.setdefault(hash, set())
        waiting.add(revoked)
        try:
            yield revoked
        finally:
            waiting.remove(revoked)

    def send(self, batch: Batch) -> None:
        if events := list(batch.rows.events.values()):
            self.resources.publish(events[-1].seq, events[-1].cursor, list(map(Frame.of_event, events)))
        for channel, orders in batch.orders.items():
            if outbox := self.channels.get(channel):
                outbox.put_nowait(to_json(orders))
        for channel in batch.hung_up:
            if outbox := self.channels.get(channel):
                outbox.put_nowait(None)
        for name, recent in self.queues.items():
            if delta := batch.deltas.get(name):
                recent.publish(delta["seq"], delta["cursor"], [Frame.of(delta)])
        if self._signals:
            for key in (None, *batch.rows.workloads, *(row.site for row in batch.rows.pilots.values())):
                if signal := self._signals.pop(key, None):
                    signal.set()
        for attempt in batch.rows.attempts.values():
            self.outcomes[attempt.outcome] += 1
        for hash, token in batch.rows.tokens.items():  # last, since a pilot's agents must hear why they end
            if token is None or token.revoked:
                for revoked in self._revocations.pop(hash, ()):
                    revoked.set_result(None)
        self._journal.note(batch.rows)

    def wake_all(self) -> None:
        for recent in (self.resources, *self.queues.values()):
            recent.wake()
        while self._signals:
            self._signals.popitem()[1].set()

    def close(self) -> None:
        self._journal.flush()
        self.wake_all()
        for outbox in self.channels.values():
            outbox.put_nowait(None)
