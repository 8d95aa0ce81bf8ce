"""`resource.acquire`: each message is the difference from what subscribers were last told."""

from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from pilotage.protocol.acquire import Snapshot
from pilotage.protocol.idset import IdSet
from pilotage_service.core.nodes.recall import tell_agents
from pilotage_service.core.pilots.listing import expiries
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


def announce(state: State, touched: IdSet, shape: Reshaping | None = None) -> None:
    """Send at most one message, for a request that may have changed the ranks in `touched`."""
    cluster, told = state.cluster, state.announced
    if shape and shape.needs_snapshot:
        cluster.refresh(cluster.ranks)
        told.up, told.excluded = cluster.up(cluster.ranks), cluster.excluded.copy()
        tell_agents(state, cluster.ranks)
        _step(state, None)
        return
    touched = touched | shape.grown if shape else touched
    cluster.refresh(touched)
    up, excluded = cluster.up(touched), touched & cluster.excluded
    if shape:  # a new rank starts as its opposite, so that the delta names it in one set of each pair
        told.up |= shape.grown - up
        told.excluded |= shape.grown - excluded
    moves = _move(told.excluded, touched, excluded, "exclude", "include")
    moves |= _move(told.up, touched, up, "up", "down")
    tell_agents(state, touched)
    if delta := _reshape(state, shape, moves) if shape else _written(moves):
        _step(state, delta)


def _move(told: IdSet, touched: IdSet, members: IdSet, into: str, out_of: str) -> dict[str, IdSet]:
    """Makes `members` the touched ranks that are in `told`, and says which moved."""
    moved = members ^ (touched & told)
    if not moved:
        return {}
    told ^= moved
    return {into: moved & members, out_of: moved - members}


def _written(moves: dict[str, IdSet]) -> dict[str, Any]:
    return {key: str(ranks) for key, ranks in moves.items() if ranks}


def _reshape(state: State, shape: Reshaping, moves: dict[str, IdSet]) -> dict[str, Any]:
    state.announced.up -= shape.shrunk
    state.announced.excluded -= shape.shrunk
    delta = {
        "grow": shape.grown and state.cluster.resources(shape.grown).encode(),
        **_written(moves | {"down": moves.get("down", IdSet()) | shape.shrunk}),
        "property-add": _written(shape.added),
        "property-remove": _written(shape.removed),
        "expires": shape.grown and state.pilots and expiries(state, shape.grown),
        "shrink": str(shape.shrunk),
    }
    return {key: value for key, value in delta.items() if value}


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
        delta = to_json(message).decode()
    state.out.events[told.seq] = EventRow(told.seq, told.cursor, delta)
