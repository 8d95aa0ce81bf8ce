"""The messages of the schedulers' queue streams. They share one `seq`, which starts afresh each term."""

from collections.abc import Iterable

from pydantic_core import from_json

from pilotage.protocol.idset import IdSet
from pilotage.protocol.queue import Cached, Free, NodeAd, QueueDelta, QueueSnapshot, ReadyGroup, UnitNeeds
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.scheduling.ready import Group
from pilotage_service.core.state import State


def cursor(state: State) -> str:
    return f"{state.queues.seq}-{state.term}"


def snapshot(state: State, scheduler: str) -> QueueSnapshot:
    groups = (group for group in state.queues.groups.values() if group.key.workload.scheduler == scheduler)
    return {
        "type": "snapshot",
        "seq": state.queues.seq,
        "cursor": cursor(state),
        "follows": state.announced.seq,
        "nodes": [node_ad(state, agent) for agent in state.agents.values()],
        "free": [_free(agent) for agent in state.agents.values()],
        "cached": [_cached(agent, agent.cache) for agent in state.agents.values() if agent.cache],
        "ranks": state.ranks,
        "ready": [_ready(group, group.units) for group in groups],
    }


def take_deltas(state: State) -> dict[str, QueueDelta]:
    """What has changed, for each scheduler that reads its queue."""
    queues = state.queues
    if not queues.has_changes:
        return {}
    queues.seq += 1
    shared: QueueDelta = {
        "type": "delta",
        "seq": queues.seq,
        "cursor": cursor(state),
        "follows": state.announced.seq,
    }
    if queues.shrunk:
        shared["shrink"] = str(queues.shrunk)
    if ads := [node_ad(state, agent) for agent in _present(state, queues.changed_ads)]:
        shared["nodes"] = ads
    if free := [_free(agent) for agent in _present(state, queues.changed_ads | queues.changed_room)]:
        shared["free"] = free
    if caches := [
        _cached(agent, queues.changed_caches[agent]) for agent in _present(state, queues.changed_caches)
    ]:
        shared["cached"] = caches
    if queues.ranks_changed:
        shared["ranks"], queues.ranks_changed = state.ranks, False

    deltas = {name: shared.copy() for name in queues.readers}
    for group in queues.changed_groups:
        if delta := deltas.get(group.key.workload.scheduler):
            if taken := group.touched - group.units:
                delta.setdefault("taken", []).append({"id": group.id, "units": str(taken)})
            if added := group.touched & group.units:
                delta.setdefault("ready", []).append(_ready(group, added))
        group.touched.clear()
    for changes in (
        queues.changed_groups,
        queues.changed_ads,
        queues.changed_room,
        queues.changed_caches,
        queues.shrunk,
    ):
        changes.clear()
    return deltas


def _present(state: State, agents: Iterable[Agent]) -> Iterable[Agent]:
    return (agent for agent in agents if state.agents.get(agent.id) is agent)


def node_ad(state: State, agent: Agent) -> NodeAd:
    return {
        "rank": agent.rank,
        "host": agent.host,
        "up": bool(agent.channel) and agent.rank in state.announced.up,
        "cores": len(agent.cores),
        "gpus": len(agent.gpus),
        "memory": agent.offer.memory,
        "properties": [name for name, ranks in state.cluster.properties.items() if agent.rank in ranks],
        "attributes": agent.offer.attributes,
        "pilot": agent.pilot_id,
        "site": agent.pilot.site if agent.pilot else None,
        "values": list(agent.values),
        "closes": agent.closes,
    }


def _free(agent: Agent) -> Free:
    return {
        "rank": agent.rank,
        "cores": agent.free_cores,
        "gpus": agent.free_gpus,
        "memory": agent.free_memory,
        "queue": agent.queue_room,
        "busy_until": agent.busy_until,
    }


def _cached(agent: Agent, ids: set[str]) -> Cached:
    return {"rank": agent.rank, "add": sorted(ids & agent.cache), "remove": sorted(ids - agent.cache)}


def _ready(group: Group, units: IdSet) -> ReadyGroup:
    workload, needs, attempts, avoid, pilots, data = group.key
    ready: ReadyGroup = {
        "id": group.id,
        "workload": workload.id,
        "owner": workload.owner,
        "attempt": attempts + 1,
        "needs": dict(zip(UnitNeeds.__annotations__, needs, strict=False)),  # type: ignore[typeddict-item]
        "avoid": avoid,
        "pilots": None if pilots is None else list(pilots),
        "units": str(units),
    }
    if needs.matching:
        ready.update(from_json(needs.matching))
    if data:
        ready["input_bytes"], ready["files"] = data.size, dict(data.files)
    return ready
