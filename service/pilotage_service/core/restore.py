"""Builds the state from its live rows."""

import json
from collections import defaultdict
from collections.abc import Generator
from functools import cache

from pydantic_core import from_json

from pilotage.protocol.idset import IdSet
from pilotage.protocol.resources import Hardware
from pilotage.protocol.workload import UnitSpec
from pilotage_service.core.acquire import Reshaping, announce
from pilotage_service.core.cluster import Cluster, Node
from pilotage_service.core.draft import Draft
from pilotage_service.core.lifecycle import SLICE, go_live, move
from pilotage_service.core.rows import Rows, UnitRow
from pilotage_service.core.state import Announced, State
from pilotage_service.core.work import Agent, Offer, Unit, Workload


def restore(rows: Rows, term: str, now: float) -> State:
    """Of `events` and `history`, only the last row is needed."""
    state = State(
        term, now, last_tick=now, tokens=dict(rows.tokens), last_history_id=max(rows.history, default=0)
    )
    state.settings = {name: json.loads(value) for name, value in rows.settings.values()}
    cluster = state.cluster = _cluster(rows)
    cluster.set_scheduling(state.settings.get("scheduling"))
    cluster.document()
    _seat_agents(state, rows)
    keys = sorted(filter(None, rows.idempotency.values()), key=lambda row: row.time)
    state.idempotency = {(row.owner, row.key): row for row in keys}
    for _ in restore_workloads(state, rows):
        pass
    cluster.refresh(cluster.ranks)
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
    return cluster


def _seat_agents(state: State, rows: Rows) -> None:
    """Each agent gets a fresh grace period, so that a restart changes no node."""
    for row in filter(None, rows.agents.values()):
        node = state.cluster.nodes[row.rank]
        offer = Offer(IdSet.parse(row.cores), IdSet.parse(row.gpus), row.memory, json.loads(row.attributes))
        agent = Agent(row.id, row.owner, node.host, offer, state.now, online=row.online, empty=row.empty)
        agent.take(node.rank, node.hardware)
        state.agents[row.id] = node.agent = agent


def restore_workloads(state: State, rows: Rows) -> Generator[None]:
    """Works in slices. Of `units`, only the rows of those that were tried or have ended are needed."""
    specs: dict[int, dict[int, list[UnitSpec]]] = defaultdict(lambda: defaultdict(list))
    for description in sorted(rows.descriptions.values()):
        specs[description.workload][description.submission] += from_json(description.units)
        yield
    progress: dict[int, list[UnitRow]] = defaultdict(list)
    for unit_row in rows.units.values():
        progress[unit_row.workload].append(unit_row)

    for row in rows.workloads.values():
        workload = Workload.of(row)
        for submitted in specs.pop(row.id, {}).values():
            draft = Draft(workload, submitted)
            yield from draft.build()
            draft.attach()
        for count, unit_row in enumerate(progress.pop(row.id, ())):
            _restore_unit(state, workload.units[unit_row.number], unit_row)
            if count % SLICE == 0:
                yield
        workload.dirty.clear()
        if workload.is_doomed:
            workload.unsettled = workload.numbers - workload.ended
        workload.last_used = state.now
        go_live(state, workload, workload.entries)


def _restore_unit(state: State, unit: Unit, row: UnitRow) -> None:
    for name in (
        "attempts",
        "failures",
        "losses",
        "host",
        "exit_code",
        "signal",
        "started",
        "ended",
        "overflow",
    ):
        setattr(unit, name, getattr(row, name))
    if row.agent:
        state.agents[row.agent].add(unit)
    move(state, unit, row.state, row.reason)
    if row.state in ("waiting", "ready"):
        unit.workload.unsettled.add(unit.number)
