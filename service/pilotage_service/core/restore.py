"""Builds the state from its live rows."""

import json
from collections import defaultdict
from collections.abc import Generator
from functools import cache

from pydantic_core import from_json

from pilotage.protocol.idset import IdSet
from pilotage.protocol.resources import Hardware
from pilotage.protocol.workload import UnitSpec
from pilotage_service.core.nodes.acquire import Reshaping, announce
from pilotage_service.core.nodes.agent import Agent, Offer
from pilotage_service.core.nodes.cluster import Cluster, Node
from pilotage_service.core.pilots import parties
from pilotage_service.core.pilots.pilot import Pilot, Site
from pilotage_service.core.rows import Rows, UnitRow
from pilotage_service.core.state import Announced, State
from pilotage_service.core.units.draft import Draft
from pilotage_service.core.units.lifecycle import SLICE, go_live, hand_over, move
from pilotage_service.core.units.staging import known_inputs
from pilotage_service.core.units.work import Unit, Workload

_AS_STORED = [
    name for name in UnitRow._fields if name not in ("workload", "number", "name", "state", "agent")
]


def restore(rows: Rows, term: str, now: float) -> State:
    """Of `events` and `history`, only the last row is needed."""
    state = State(term, now, last_tick=now, listening_since=now, last_history_id=max(rows.history, default=0))
    state.settings = {name: json.loads(value) for name, value in rows.settings.values()}
    state.tokens = {row.hash: row for row in rows.tokens.values() if row}
    state.uploads = {(row.owner, row.hash): row for row in rows.uploads.values() if row}
    state.sites = {name: Site.of(row) for name, row in rows.sites.items()}
    state.pilots = {id: Pilot.of(row) for id, row in rows.pilots.items() if not row.released}
    for pilot in state.pilots.values():
        pilot.last_busy = now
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
        site_names=set(rows.sites),
    )
    for hold in sorted(filter(None, rows.holds.values()), key=lambda hold: hold.since):
        cluster.holds.setdefault(hold.host, {})[hold.holder] = hold
    for window in filter(None, rows.windows.values()):
        cluster.windows.setdefault(window.host, {})[window.holder, window.at] = window
    hardware = cache(lambda devices: Hardware.of(json.loads(devices)))
    sites = {row.rank: rows.pilots[row.pilot].site for row in rows.agents.values() if row and row.pilot}
    for row in filter(None, rows.nodes.values()):
        cluster.add(Node(row.rank, row.host, hardware(row.devices), row.declared, site=sites.get(row.rank)))
    return cluster


def _seat_agents(state: State, rows: Rows) -> None:
    """Each agent gets a fresh grace period, so that a restart changes no node."""
    for row in filter(None, rows.agents.values()):
        node = state.cluster.nodes[row.rank]
        offer = Offer(IdSet.parse(row.cores), IdSet.parse(row.gpus), row.memory, json.loads(row.attributes))
        agent = Agent(row.id, row.owner, node.host, offer, state.now, online=row.online, empty=row.empty)
        if row.pilot:
            agent.pilot = state.pilots[row.pilot]
            agent.pilot.agents.add(agent.id)
            agent.values = state.sites[agent.pilot.site].values
        agent.take(node.rank, node.hardware)
        state.agents[row.id] = node.agent = agent


def restore_workloads(state: State, rows: Rows) -> Generator[None]:
    """Works in slices."""
    specs: dict[int, dict[int, list[UnitSpec]]] = defaultdict(lambda: defaultdict(list))
    manifests = {key: from_json(row.files) for key, row in rows.descriptions.items() if row.files}
    for description in sorted(rows.descriptions.values()):
        specs[description.workload][description.submission] += from_json(description.units)
        yield
    progress: dict[int, list[UnitRow]] = defaultdict(list)
    for unit_row in rows.units.values():
        progress[unit_row.workload].append(unit_row)

    site_values = state.site_values
    for row in rows.workloads.values():
        workload = Workload.of(row)
        for first, submitted in specs.pop(row.id, {}).items():
            draft = Draft(workload, submitted, manifests.get((row.id, first), {}), site_values)
            yield from draft.build()
            draft.attach()
        for count, unit_row in enumerate(progress.pop(row.id, ())):
            _restore_unit(state, workload.units[unit_row.number], unit_row)
            if count % SLICE == 0:
                yield
        for number in workload.by_state["placed"] | workload.by_state["staging_in"]:
            unit = workload.units[number]
            unit.reads = frozenset(file["hash"] for file in known_inputs(unit))
        parties.restore(workload)
        if workload.is_doomed or workload.binds_early:
            workload.unsettled = workload.numbers - workload.ended
        workload.last_used = state.now
        go_live(state, workload, workload.entries)


def _restore_unit(state: State, unit: Unit, row: UnitRow) -> None:
    for name in _AS_STORED:
        setattr(unit, name, getattr(row, name))
    if row.pilot:
        unit.workload.bound_cores[row.pilot] += unit.entry.needs.nodes * unit.entry.needs.cores
    if row.agent:
        hand_over(unit, [state.agents[id] for id in row.agent.split()])
    move(state, unit, row.state, row.reason)
    unit.workload.dirty.add(unit.number)
    if row.state in ("waiting", "ready"):
        unit.workload.unsettled.add(unit.number)
