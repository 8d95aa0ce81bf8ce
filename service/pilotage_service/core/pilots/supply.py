"""Starts pilots for ready units, at sites that set `max_pilots`.

Units that wait for others are not demand, and pilots that are on their way are supply.
"""

from collections import Counter
from math import ceil

from pilotage.protocol.pilots import PilotShape
from pilotage_service.core.nodes.seating import HOLDER
from pilotage_service.core.pilots import binding, parties, pilots
from pilotage_service.core.pilots.pilot import Site, usable
from pilotage_service.core.state import State
from pilotage_service.core.units import description
from pilotage_service.core.units.work import Needs

IDLE_TIMEOUT = 60.0  # unless the site has its own
_FIRST_BACK_OFF = 2.0
_MOST_SHAPES = 100
_ARRIVAL_SECONDS = 60.0  # for an active pilot's other agents to call in


def start_pilots(state: State) -> None:
    willing = [site for site in state.sites.values() if _may_start_one(state, site)]
    if not willing or (state.agents_may_still_return and not all(a.channel for a in state.agents.values())):
        return
    unmet = _unmet(state)
    for site in willing:
        limits = site.defaults
        fitting = [needs for needs, count in unmet.items() if count > 0 and _fits(site, needs)]
        cores, gpus = limits["cores"], limits["gpus"]
        nodes = ceil(sum(unmet[n] * n.nodes / _units_per_node(cores, gpus, n) for n in fitting))
        widest = max((needs.nodes for needs in fitting), default=1)
        while nodes > 0 and _may_start_one(state, site):
            size = max(widest, min(nodes, limits["nodes"]))
            shape: PilotShape = {
                **limits,
                "nodes": size,
                "idle_timeout": limits["idle_timeout"] or IDLE_TIMEOUT,
            }
            pilots.create(state, site, HOLDER, shape)
            _cover(unmet, fitting, size, cores, gpus)
            nodes -= size


def _may_start_one(state: State, site: Site) -> bool:
    back_off = _FIRST_BACK_OFF * 2 ** min(site.failed_starts - 1, 8)
    backing_off = site.failed_starts and state.now < site.failed_at + back_off
    if not site.max_pilots or not site.connected or site.paused or backing_off:
        return False
    return sum(pilot.site == site.name for pilot in state.pilots.values()) < site.max_pilots


def _unmet(state: State) -> dict[Needs, float]:
    """Ready units by shape, less those that have room now or on a pilot that is coming."""
    counts, unbound = Counter[Needs](), Counter[Needs]()
    for group in state.queues.groups.values():
        workload, needs, allowed = group.key.workload, group.key.needs, group.key.pilots
        party = workload.units[group.units.min()].party if workload.parties else None
        if party and party.pilot is None:
            needs, allowed = parties.envelope(binding.unended_shapes(workload, party)), None
        shape = description.shape(needs)
        if workload.pilots is None and not allowed and (shape in counts or len(counts) < _MOST_SHAPES):
            counts[shape] += 0 if workload.binds_early else len(group.units)
            if workload.binds_early and not workload.unsettled:
                unbound[shape] += len(group.units)  # no pilot so far will do, and no other node may
    unmet: dict[Needs, float] = dict(counts)
    for pilot in state.pilots.values():
        if pilot.started is None or state.now < pilot.started + _ARRIVAL_SECONDS:
            able = [needs for needs in unmet if binding.could_run(state, pilot, needs)]
            _cover(unmet, able, pilot.nodes - len(pilot.agents), pilot.cores, pilot.gpus)
    for agent in state.agents.values():
        if agent.channel and agent.free_cores > 0 and agent.rank in state.announced.up:
            able = [n for n in unmet if n.nodes == 1 and agent.has_room(n) and agent.may_run(n, state.now)]
            _cover(unmet, able, 1, agent.free_cores, agent.free_gpus)
    return {needs: count + unbound[needs] for needs, count in unmet.items()}


def _cover(unmet: dict[Needs, float], able: list[Needs], nodes: float, cores: int, gpus: int) -> None:
    for needs in sorted(able, key=lambda needs: (-needs.nodes, -needs.gpus, -needs.cores)):
        per_node = _units_per_node(cores, gpus, needs) / needs.nodes
        covered = max(0, min(unmet[needs], nodes * per_node))
        unmet[needs] -= covered
        nodes -= covered / per_node


def _units_per_node(cores: int, gpus: int, needs: Needs) -> int:
    return min(cores // needs.cores, gpus // needs.gpus) if needs.gpus else cores // needs.cores


def _fits(site: Site, needs: Needs) -> bool:
    limits = site.defaults
    return (
        needs.nodes <= limits["nodes"]
        and _units_per_node(limits["cores"], limits["gpus"], needs) > 0
        and needs.memory <= (site.node_memory or needs.memory)
        and (needs.runtime or 0) < usable(limits["walltime"])
        and all(name in site.values for name in needs.values)
    )
