"""Runs the built-in scheduler inside the service, on the messages that any scheduler gets."""

from pilotage.protocol.queue import Placement, QueueDelta
from pilotage.scheduler import Scheduler
from pilotage_service.core.cycle import HOSTED, Propose
from pilotage_service.core.scheduling import queue
from pilotage_service.core.state import State


def host_scheduler(state: State) -> Propose:
    scheduler = Scheduler()
    state.queues.readers[HOSTED] += 1
    scheduler.feed(queue.snapshot(state, HOSTED))

    def propose(delta: QueueDelta | None, now: float) -> list[Placement]:
        if delta:
            scheduler.feed(delta)
        placements = scheduler.propose(now)
        state.queues.hosted_is_behind = scheduler.is_behind
        return placements

    return propose
