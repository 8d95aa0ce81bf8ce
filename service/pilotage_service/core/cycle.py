"""What happens with no request behind it: before each commit, and as time passes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pilotage.protocol.channel import Orders
from pilotage.protocol.queue import Placement, QueueDelta
from pilotage_service.core.nodes import agents, windows
from pilotage_service.core.pilots import binding, parties, pilots, supply
from pilotage_service.core.rows import Rows
from pilotage_service.core.scheduling import queue
from pilotage_service.core.scheduling.placement import place
from pilotage_service.core.state import State
from pilotage_service.core.units import attempts
from pilotage_service.core.units.lifecycle import SLICE, settle

HOSTED = "builtin"
KEEP_FINISHED_SECONDS = 30.0
_PAUSE_SECONDS = 3.0  # a longer gap between ticks means that the service was not running

Propose = Callable[[QueueDelta | None, float], Iterable[Placement]]


class Batch(NamedTuple):
    """Rows to commit, and what may be sent once they are."""

    rows: Rows
    orders: dict[int, Orders]
    hung_up: list[int]
    deltas: dict[str, QueueDelta]


def advance(state: State, hosted: Propose | None) -> dict[str, QueueDelta]:
    """Makes units ready, and places what the hosted scheduler proposes. Returns what schedulers must hear."""
    budget = SLICE
    for workload in list(state.changed):
        if workload.unsettled:
            budget -= settle(state, workload, budget)
    deltas = queue.take_deltas(state)
    if hosted and (deltas or state.queues.hosted_is_behind):
        place(state, hosted(deltas.get(HOSTED), state.now))
    return deltas


def close_batch(state: State, hosted: Propose | None = None) -> Batch:
    """The hosted scheduler answers within the batch, so a result and the next placement share a commit."""
    deltas = advance(state, hosted)
    out = state.out
    for workload in state.changed:
        out.workloads[workload.id] = workload.row()
        if workload.dirty:
            id, units = workload.id, workload.units
            out.units.update({(id, number): units[number].row() for number in workload.dirty})
            workload.dirty.clear()
    batch = Batch(out, state.orders, state.hung_up, deltas)
    state.changed = {workload: None for workload in state.changed if workload.unsettled}
    state.out, state.orders, state.hung_up = Rows(), {}, []
    return batch


def tick(state: State, lost_after: float, hosted: Propose | None = None) -> None:
    gap, state.last_tick = state.now - state.last_tick, state.now
    agents.notice_silence(state, lost_after, paused=abs(gap) > min(_PAUSE_SECONDS, max(lost_after / 2, 1)))
    windows.keep_time(state)
    attempts.stop_avoiding(state)
    pilots.end_the_idle_and_the_expired(state)
    binding.leave_short_pilots(state)
    parties.review(state)
    supply.start_pilots(state)
    if hosted and not state.queues.has_changes:
        place(state, hosted(None, state.now))
    for workload in list(state.workloads.values()):
        is_stale = workload.state != "active" and state.now - workload.last_used > KEEP_FINISHED_SECONDS
        if is_stale and workload not in state.changed:
            state.workloads.pop(workload.id).drop_units()
