"""`resource.acquire`: each message is the difference from what subscribers were last told."""

from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from pilotage.protocol.acquire import Snapshot
from pilotage.protocol.idset import IdSet
from pilotage_service.core.pilot_listing import expiries
from pilotage_service.core.recall import tell_agents
from pilotage_service.core.rows import EventRow
from pilotage_service.core.state import State


@dataclass
class Reshaping:
    """What one request did to the cluster's *R*."""

    grown: IdSet = field(default_factory=IdSet)
    shrunk: IdSet = field(default_factory=IdSet)
    added: dict[str, IdSet] = field(default_factory=dict)  # properties
    removed: dict[str, IdSet] = field(default_factory=dict)
    needs_snapshot: bool = False


_SAME_SHAPE = Reshaping()


def announce(state: State, touched: IdSet, shape: Reshaping = _SAME_SHAPE) -> None:
    """Send at most one message, for a request that may have changed the ranks in `touched`."""
    cluster, told = state.cluster, state.announced
    if shape.needs_snapshot:
        cluster.refresh(cluster.ranks)
        told.up, told.excluded = cluster.up(cluster.ranks), cluster.excluded.copy()
        tell_agents(state, cluster.ranks)
        _step(state, None)
        return

    touched = touched | shape.grown
    cluster.refresh(touched)
    up, excluded = cluster.up(touched), touched & cluster.excluded
    was_up, was_excluded = touched & told.up, touched & told.excluded
    changes = {
        "grow": shape.grown and cluster.resources(shape.grown).encode(),
        "include": (was_excluded | shape.grown) - excluded,
        "exclude": excluded - was_excluded,
        "up": up - was_up,
        "down": ((was_up | shape.grown) - up) | shape.shrunk,
        "property-add": {name: str(ranks) for name, ranks in shape.added.items()},
        "property-remove": {name: str(ranks) for name, ranks in shape.removed.items()},
        "expires": shape.grown and state.pilots and expiries(state, shape.grown),
        "shrink": shape.shrunk,
    }
    told.up ^= up ^ was_up
    told.excluded ^= excluded ^ was_excluded
    if shape.shrunk:
        told.up -= shape.shrunk
        told.excluded -= shape.shrunk
    tell_agents(state, touched)
    if delta := {key: value for key, value in changes.items() if value}:
        _step(state, delta)


def snapshot(state: State) -> Snapshot:
    cluster, told = state.cluster, state.announced
    whole: Snapshot = {
        "type": "snapshot",
        "seq": told.seq,
        "cursor": told.cursor,
        "resources": cluster.document(),
        "include": str(cluster.ranks - told.excluded),
        "exclude": str(told.excluded),
        "up": str(told.up),
        "down": str(cluster.ranks - told.up),
    }
    if expires := expiries(state, cluster.ranks):
        whole["expires"] = expires
    return whole


def seq_of(cursor: str) -> int | None:
    """The position that a cursor claims. Only the stored event can say if it is of this history."""
    seq = cursor.partition("-")[0]
    return int(seq) if seq.isdecimal() and len(seq) < 19 else None


def _step(state: State, changes: dict[str, Any] | None) -> None:
    told = state.announced
    told.seq += 1
    told.cursor = f"{told.seq}-{state.term}"
    delta = None
    if changes:
        message = {"type": "delta", "seq": told.seq, "cursor": told.cursor, **changes}
        delta = to_json(message, fallback=str).decode()
    state.out.events[told.seq] = EventRow(told.seq, told.cursor, delta)
