"""Builds the state from its live rows."""

import json
from functools import cache

from pilotage.protocol.idset import IdSet
from pilotage.protocol.resources import Hardware
from pilotage_service.core.acquire import Reshaping, announce
from pilotage_service.core.cluster import Cluster, Node
from pilotage_service.core.rows import Rows
from pilotage_service.core.state import Announced, State


def restore(rows: Rows, term: str, now: float) -> State:
    """Of `events` and `history`, only the last row is needed."""
    state = State(term, now, tokens=dict(rows.tokens), last_history_id=max(rows.history, default=0))
    state.settings = {name: json.loads(value) for name, value in rows.settings.values()}
    cluster = state.cluster = _cluster(rows)
    cluster.set_scheduling(state.settings.get("scheduling"))
    cluster.document()
    if rows.events:
        last = rows.events[max(rows.events)]
        state.announced = Announced(last.seq, last.cursor, cluster.up(cluster.ranks), cluster.excluded.copy())
    else:
        announce(state, IdSet(), Reshaping(needs_snapshot=True))  # so that the first cursor is stored too
    return state


def _cluster(rows: Rows) -> Cluster:
    cluster = Cluster(
        properties={row.name: IdSet.parse(row.ranks) for row in rows.properties.values() if row},
        exclusions={row.host: row for row in rows.exclusions.values() if row},
        liveness={row.host: row for row in rows.liveness.values() if row},
        known_hosts=set(rows.known_hosts),
    )
    for hold in sorted(filter(None, rows.holds.values()), key=lambda hold: hold.since):
        cluster.holds.setdefault(hold.host, {})[hold.holder] = hold
    hardware = cache(lambda devices: Hardware.of(json.loads(devices)))
    for row in filter(None, rows.nodes.values()):
        cluster.add(Node(row.rank, row.host, hardware(row.devices), row.declared))
    cluster.refresh(cluster.ranks)
    return cluster
