"""Why ready units have no node: the first obstacle that rules out every node that is left."""

from collections import Counter
from itertools import islice
from typing import NamedTuple

from pilotage.protocol import hostlist
from pilotage.protocol.idset import IdSet
from pilotage.protocol.queue import NO_PILOT
from pilotage.protocol.text import clipped, counted, quoted
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.nodes.listings import reasons_of
from pilotage_service.core.pilots import binding, parties
from pilotage_service.core.pilots.pilot import usable
from pilotage_service.core.scheduling.matching import Inquiry
from pilotage_service.core.scheduling.ready import allowed_pilots
from pilotage_service.core.state import State
from pilotage_service.core.units.work import Needs, Unit, Workload

Why = tuple[str, list[str]]  # one line, and the details


class Unfit(NamedTuple):
    """A `Why` that no unit's end can change: only other nodes, or an admin."""

    reason: str
    details: list[str]


def able_agents(state: State, unit: Unit) -> list[Agent]:
    """Those that it could use, but for requirements, holds and other units."""
    needs = unit.entry.needs
    return [a for a in _allowed_agents(state, unit) if a.is_big_enough(needs) and a.may_run(needs, state.now)]


def _allowed_agents(state: State, unit: Unit) -> list[Agent]:
    allowed = allowed_pilots(unit)
    return [a for a in state.agents.values() if allowed is None or (a.pilot_id or NO_PILOT) in allowed]


def why_unplaced(state: State, unit: Unit, inquiry: Inquiry) -> Why:
    workload, needs, allowed = unit.workload, unit.entry.needs, allowed_pilots(unit)
    if unit.party and allowed == () and not workload.binds_early:
        widest = _amount(parties.envelope(binding.unended_shapes(workload, unit.party)))
        return f"waits for a pilot that can run every unit of its cluster: they need up to {widest}", []
    if not (able := able_agents(state, unit)):
        agents = _allowed_agents(state, unit)
        if why := _about_windows(state, needs, agents) or _about_pilots(state, needs, allowed, agents):
            return why
    matched = inquiry.matching(unit, able, if_empty=True)
    if able and not matched:
        return Unfit(
            "no node matches: its requirements, or the nodes' own, rule out every one that is big enough",
            [],
        )
    anywhere = allowed is None and len(matched) == len(able)
    return _about_nodes(state, needs, matched, anywhere) or _about_room(state, workload, needs, matched)


def _about_windows(state: State, needs: Needs, agents: list[Agent]) -> Why | None:
    end = state.now + (needs.runtime or 0)
    ranks = IdSet(
        [a.rank for a in agents if a.is_big_enough(needs) and a.maintenance and a.maintenance <= end]
    )
    if not ranks:
        return None
    why = f"its runtime would overlap a maintenance window on the nodes that fit: {_hosts(state, ranks)}"
    return why, ["`pilotage holds` shows the windows"]


def _about_pilots(
    state: State, needs: Needs, allowed: tuple[int, ...] | None, agents: list[Agent]
) -> Why | None:
    pilots = [p for p in state.pilots.values() if not p.has_ended and (allowed is None or p.id in allowed)]
    for pilot in pilots:
        if pilot.state != "active" and binding.could_run(state, pilot, needs):
            away = "" if state.sites[pilot.site].connected else ", which is not connected"
            details = [pilot.reason] if pilot.reason else []
            return f"waits for pilot {pilot.id}, {pilot.state} at {pilot.site}{away}", details
    automatic = [site for site in state.sites.values() if site.max_pilots]
    walltimes = [pilot.walltime for pilot in pilots] + [site.defaults["walltime"] for site in automatic]
    if needs.runtime and walltimes and needs.runtime >= (longest := usable(max(walltimes))):
        limit = f"no pilot has more than {longest:g} s before its closing margin"
        advice = "request a pilot with a longer walltime"
        return f"its runtime of {needs.runtime:g} s can never fit: {limit}", [advice]
    if fitting := [agent for agent in agents if agent.is_big_enough(needs)]:
        if lacking := [name for name in needs.values if not any(name in agent.values for agent in fitting)]:
            return f"waits for a pilot at a site that has the value {quoted(lacking[0])}", []
        return "waits for a new pilot: those that are active have too little time left", []
    if paused := next((site for site in automatic if site.paused), None):
        advice = f"resume it with: pilotage sites resume {paused.name}"
        return f"the site {paused.name} is paused: {paused.paused}", [advice]
    if allowed == ():
        return "waits to be bound: no pilot that fits has been requested", []
    if allowed is not None and not agents:
        return "no pilot that it may use is active, or on its way and big enough", []
    return None


def _about_nodes(state: State, needs: Needs, able: list[Agent], anywhere: bool) -> Why | None:
    cluster = state.cluster
    if not cluster.nodes:
        return "no agent is connected", ["start one with `pilotage agent`, or request a pilot"]
    fitting = IdSet([agent.rank for agent in able])
    if anywhere:
        kinds = [k for k in cluster.hardware if len(k.cores) >= needs.cores and len(k.gpus) >= needs.gpus]
        seated = IdSet([agent.rank for agent in state.agents.values()])
        fitting |= IdSet().union(*(cluster.hardware[kind] for kind in kinds)) - seated
    if not fitting:
        cores, gpus = (max(len(kind.ids(device)) for kind in cluster.hardware) for device in ("core", "gpu"))
        memory = max((agent.offer.memory for agent in state.agents.values()), default=0)
        most = _amount(needs._replace(cores=cores, gpus=gpus, memory=needs.memory and memory, nodes=1))
        return Unfit(
            f"no node is big enough: it needs {_amount(needs)}", [f"the most that any node has: {most}"]
        )
    if not (included := fitting - cluster.excluded):
        return Unfit(
            f"the only nodes that fit are excluded: {_hosts(state, fitting)}", _holds(state, fitting)
        )
    if not (undrained := included - cluster.held):
        return Unfit(
            f"the only nodes that fit are drained: {_hosts(state, included)}", _holds(state, included)
        )
    connected = IdSet([agent.rank for agent in able if agent.channel])
    if undrained & connected:
        return None
    if drained := included & connected:
        reason = f"the only nodes with an agent that fit are drained: {_hosts(state, drained)}"
        return Unfit(reason, _holds(state, drained))
    return f"no agent is connected on the nodes that fit: {_hosts(state, undrained)}", []


def _about_room(state: State, workload: Workload, needs: Needs, able: list[Agent]) -> Why:
    def most_in_one_pilot(agents: list[Agent]) -> int:
        return max(Counter(agent.pilot for agent in agents).values(), default=0)

    up = [agent for agent in able if agent.channel and agent.rank in state.announced.up]
    details = [f"nodes that fit and are up: {_hosts(state, IdSet([agent.rank for agent in up]))}"]
    if (most := most_in_one_pilot(up)) < needs.nodes:
        return Unfit(
            f"no pilot has enough nodes: it needs {_amount(needs)}, and at most {most} that fit are up",
            details,
        )
    if workload.scheduler not in state.queues.readers:
        return f"its scheduler {quoted(workload.scheduler)} is not connected", []
    if most_in_one_pilot([agent for agent in up if agent.has_room(needs)]) >= needs.nodes:
        return f"waits for the scheduler {quoted(workload.scheduler)} to place it", details
    return f"waits for {_amount(needs)} to be free", details


def _hosts(state: State, ranks: IdSet) -> str:
    hosts = hostlist.summarise(state.cluster.nodes[rank].host for rank in islice(ranks, 2000))
    return clipped(hosts + ",..." * (len(ranks) > 2000))


def _holds(state: State, ranks: IdSet) -> list[str]:
    cluster = state.cluster
    return [f"{cluster.nodes[r].host}: {'; '.join(reasons_of(cluster, r))}" for r in islice(ranks, 10)]


def _amount(needs: Needs) -> str:
    parts = [
        counted(needs.cores, "core"),
        needs.gpus and counted(needs.gpus, "GPU"),
        needs.memory and f"{needs.memory:,} MiB",
    ]
    each = ", ".join(part for part in parts if isinstance(part, str))
    return each if needs.nodes == 1 else f"{each} on each of {needs.nodes} nodes"
