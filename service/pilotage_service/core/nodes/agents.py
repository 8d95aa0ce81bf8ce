"""Agents come, go quiet, come back and leave."""

from pilotage.protocol import hostlist
from pilotage.protocol.channel import Hello, Key, Welcome
from pilotage.protocol.files import file_id
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_CACHED_FILES, MAX_DEVICES
from pilotage.protocol.pilots import margin
from pilotage.protocol.problems import Conflict, Forbidden, Invalid, Unavailable
from pilotage.protocol.resources import check_name
from pilotage.protocol.text import quoted
from pilotage.scheduler.ads import check_node_attributes
from pilotage_service.core.nodes.acquire import Reshaping, announce
from pilotage_service.core.nodes.agent import Agent, Offer
from pilotage_service.core.nodes.seating import declared_nodes, hang_up, seat, unseat
from pilotage_service.core.pilots import pilots
from pilotage_service.core.pilots.pilot import Pilot
from pilotage_service.core.rows import TokenRow
from pilotage_service.core.state import State
from pilotage_service.core.units import attempts
from pilotage_service.core.units.lifecycle import settle_unit
from pilotage_service.core.units.work import UNSTARTED

OFFLINE_AFTER = 30.0
_LONGEST_HEARTBEAT = 5.0


def greet(state: State, caller: TokenRow, hello: Hello, lost_after: float) -> tuple[Agent, Welcome]:
    """Seats the agent, gives it a new channel, and squares what it holds with what it was given."""
    agent, shape = owned(state, caller, hello["agent"]), Reshaping()
    if agent:
        hang_up(state, agent)
        touched = IdSet([agent.rank])
    else:
        agent = Agent(hello["agent"], caller.name, hello["host"], _offer(hello), state.now)
        if pilot := pilots.of_token(state, caller):
            _join(state, agent, pilot, hello.get("age", 0))
        else:
            _make_room(state, agent.host)
        touched = seat(state, agent, shape)
    state.last_channel += 1
    agent.channel = agent.last_channel = state.last_channel
    agent.recall = agent.queue = 0
    agent.online, agent.last_heard = True, state.now
    state.out.agents[agent.id] = agent.row()

    note_cache(state, agent, hello.get("cached", []), list(agent.cache))

    strays = _reconcile(state, agent, hello)
    announce(state, touched, shape)
    return agent, {
        "rank": agent.rank,
        "cores": str(agent.cores),
        "gpus": str(agent.gpus),
        "heartbeat": min(_LONGEST_HEARTBEAT, lost_after / 4),
        "forget": strays,
        "values": agent.values,
        "closes_in": agent.pilot.time_left(state.now) if agent.pilot else None,
        "margin": margin(agent.pilot.walltime) if agent.pilot else 0,
    }


def check_not_overtaken(state: State, id: str, opened: int) -> None:
    """A hello that was held up on its way omits the attempts that began since.

    `opened` is what `state.last_channel` was when its connection was made.
    """
    if (agent := state.agents.get(id)) and agent.last_channel > opened:
        raise Unavailable("the agent has said hello on another connection since it made this one")


def note_cache(state: State, agent: Agent, added: list[str], removed: list[str]) -> None:
    agent.cache.difference_update(removed)
    added = [file_id(id) for id in added[: MAX_CACHED_FILES - len(agent.cache)]]
    agent.cache.update(added)
    if added or removed:
        state.queues.changed_caches.setdefault(agent, set()).update(added, map(file_id, removed))


def owned(state: State, caller: TokenRow, id: str) -> Agent | None:
    agent = state.agents.get(id)
    if agent and not caller.acts_for(agent.owner):
        raise Forbidden(f"the agent {quoted(id)} belongs to another token")
    return agent


def disconnect(state: State, agent: Agent, channel: int) -> None:
    """Its node stays up, and its units stay with it, but it gets no more until it is back."""
    if agent.channel == channel:
        hang_up(state, agent)


def say_goodbye(state: State, caller: TokenRow, id: str) -> None:
    """For an agent that died, from the process that cleaned up after it."""
    if agent := owned(state, caller, id):
        dismiss(state, agent, f"the agent on {agent.host} died")


def dismiss(state: State, agent: Agent, why: str, *, orderly: bool = False) -> None:
    for unit in list(agent.units):
        attempts.lose(state, unit, why)
    hang_up(state, agent)
    shape = Reshaping()
    announce(state, unseat(state, agent, shape), shape)
    if agent.pilot and not agent.pilot.agents:
        pilots.end_with_its_agents(state, agent.pilot, why, orderly=orderly)


def notice_silence(state: State, lost_after: float, *, paused: bool) -> None:
    """If the service itself was `paused`, every agent looks late, so each gets a fresh grace period."""
    silent = IdSet()
    if paused:
        state.listening_since = state.now
    for agent in list(state.agents.values()):
        if paused:
            agent.last_heard = state.now
        elif state.now - agent.last_heard >= lost_after:
            dismiss(state, agent, f"the agent on {agent.host} was silent for {lost_after:g} s")
        elif agent.online and state.now - agent.last_heard >= OFFLINE_AFTER:
            agent.online = False
            hang_up(state, agent)
            state.out.agents[agent.id] = agent.row()
            silent.add(agent.rank)
    if silent:
        announce(state, silent)


def _reconcile(state: State, agent: Agent, hello: Hello) -> list[Key]:
    """Takes back what the agent does not hold. Returns the attempts that it holds and should not."""
    terms = dict(zip(hello["attempts"], hello.get("terms", ()), strict=False))
    held = dict.fromkeys(hello["attempts"])
    for unit in [unit for unit in agent.units if unit.agent is agent]:
        # After a restore from a backup, one key may name two attempts, but of different terms.
        if unit.key in held and terms.get(unit.key) in (None, unit.term):
            del held[unit.key]
            settle_unit(state, unit)  # repeats a cancel that it may have missed
        elif unit.state in UNSTARTED:
            attempts.give_back(state, unit)
        else:
            attempts.lose(state, unit, f"the agent on {agent.host} no longer knew of it")
    return list(held)


def _join(state: State, agent: Agent, pilot: Pilot, age: float) -> None:
    if len(pilot.agents) >= pilot.nodes:
        raise Conflict(f"pilot {pilot.id} already has an agent on each of its nodes")
    site = state.sites[pilot.site]
    agent.pilot, agent.values, site.node_memory = pilot, site.values, agent.offer.memory
    pilots.activate(state, pilot, age)


def _make_room(state: State, host: str) -> None:
    claimants = [node.agent for node in declared_nodes(state, host)]
    if not claimants or not all(claimants):
        return
    for agent in filter(None, claimants):
        if not agent.online:
            dismiss(state, agent, f"a new agent took the place of the silent one on {host}")
            return
    if all(agent and agent.channel for agent in claimants):
        raise Conflict(f"{host} already has a live agent")
    raise Unavailable(f"{host} has an agent that was heard from in the last {OFFLINE_AFTER:g} s")


def _offer(hello: Hello) -> Offer:
    try:
        if " " in check_name("agent id", hello["agent"]):
            raise ValueError("an agent id cannot hold a space")
        if hostlist.expand(hello["host"], most=1) != [hello["host"]]:
            raise ValueError(f"{quoted(hello['host'])} is not a host name")
        cores, gpus = (IdSet.parse(ids, most=MAX_DEVICES) for ids in (hello["cores"], hello["gpus"]))
        if not cores or not 0 <= hello["memory"] <= 2**40:
            raise ValueError("an agent needs at least one core, and its memory in MiB")
        check_node_attributes(hello["attributes"])
    except ValueError as error:
        raise Invalid(str(error)) from None
    return Offer(cores, gpus, hello["memory"], hello["attributes"])
