"""Requirements and ranks, as far as the service needs them: to check a placement, and to explain a wait."""

import json
from functools import lru_cache
from heapq import nlargest
from typing import Any

from pilotage.classad import Ad, BadExpression, Meter, Value, clauses, compiled, holds
from pilotage.protocol.problems import Invalid
from pilotage.protocol.queue import Ranks
from pilotage.protocol.requests import SetRanks
from pilotage.protocol.text import clipped, counted, printable
from pilotage.scheduler import ads
from pilotage_service.core import queue
from pilotage_service.core.agent import Agent
from pilotage_service.core.state import State
from pilotage_service.core.work import Unit

_MOST_STEPS = 200_000  # of one explanation, so that it holds nothing up
_BEST_SHOWN = 3


def set_ranks(state: State, actor: str, request: SetRanks) -> Ranks:
    wanted = request.model_dump(exclude_none=True)
    for name, text in wanted.items():
        try:
            compiled(text)
        except BadExpression as error:
            raise Invalid(f"{name}: {error}") from None
    if changed := {name: text for name, text in wanted.items() if state.ranks.get(name) != text}:
        state.store_setting("ranks", state.settings.get("ranks", {}) | changed)
        state.record(
            actor, "ranks", (), "", printable("; ".join(f"{n} = {text}" for n, text in changed.items()))
        )
        state.queues.ranks_changed = True
    return state.ranks


def seed_ranks(state: State, given: dict[str, str]) -> None:
    """From the command line. The same flags at the next start do not undo a change made since."""
    before = state.settings.get("rank_flags", {})
    if given != before:
        set_ranks(
            state, "pilotage", SetRanks(**{n: text for n, text in given.items() if before.get(n) != text})
        )
        state.store_setting("rank_flags", given)


def _is_particular(unit: Unit, agent: Agent) -> bool:
    """Whether either side has requirements. If not, there is nothing to evaluate."""
    return agent.has_requirements or "requirements" in _read(unit.entry.needs.matching)


def matches(state: State, unit: Unit, agent: Agent) -> bool:
    return not _is_particular(unit, agent) or ads.matches(
        _unit_ad(unit), _node_ad(state, agent, unit), Meter()
    )


def could_match(state: State, unit: Unit, agents: list[Agent]) -> list[Agent]:
    """Those that match now, or would if they were empty. Past the step limit the rest are let through."""
    mine, meter = _unit_ad(unit), Meter()
    return [
        agent
        for agent in agents
        if meter.spent > _MOST_STEPS
        or not _is_particular(unit, agent)
        or any(ads.matches(mine, _node_ad(state, agent, unit, empty), meter) for empty in (False, True))
    ]


def analyse(state: State, unit: Unit, agents: list[Agent]) -> list[str]:
    """How many nodes each clause rules out, and the scores of the best that match."""
    mine, meter, ranks = _unit_ad(unit), Meter(), state.ranks
    wanted = _read(unit.entry.needs.matching)
    if not (wanted or ranks != ads.DEFAULT_RANKS or unit.data or any(a.has_requirements for a in agents)):
        return []
    parts = (
        {text: compiled(text) for text in clauses(wanted["requirements"])} if "requirements" in wanted else {}
    )
    ruled_out = dict.fromkeys(parts, 0)
    seen, refusing, scored = 0, 0, []
    for agent in agents:
        if meter.spent > _MOST_STEPS:
            break
        node = _node_ad(state, agent, unit)
        seen += 1
        for text, clause in parts.items():
            ruled_out[text] += not holds(clause.evaluate(mine, node, meter))
        refusing += not ads.accepts(node, mine, meter)
        if ads.matches(mine, node, meter):
            pre, post = compiled(ranks["pre_job_rank"]), compiled(ranks["post_job_rank"])
            scored.append((ads.scores(mine, node, pre, post, meter), agent.host))
    among = counted(seen, "node") if seen == len(agents) else f"the first {seen:,} nodes"
    lines = [
        f"{printable(clipped(text))} rules out {count:,} of {among}" for text, count in ruled_out.items()
    ]
    if refusing:
        lines.append(f"the nodes' own Requirements rule out {refusing:,} of {among}")
    return lines + [
        f"{host} matches: pre-job rank {pre:g}, rank {rank:g}, post-job rank {post:g}"
        for (pre, rank, post), host in nlargest(_BEST_SHOWN, scored, key=lambda pair: pair[0])
    ]


@lru_cache(4096)
def _read(matching: str | None) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(matching) if matching else {}
    return found


def _unit_ad(unit: Unit) -> Ad:
    needs, size = unit.entry.needs, unit.data.size if unit.data else 0
    return ads.unit_ad(
        needs.cores, needs.gpus, needs.memory, unit.workload.owner, size, _read(needs.matching)
    )


def _node_ad(state: State, agent: Agent, unit: Unit, empty: bool = False) -> dict[str, Value]:
    ad = ads.node_ad(queue.node_ad(state, agent))
    free = (
        (len(agent.cores), len(agent.gpus), agent.offer.memory)
        if empty
        else (agent.free_cores, agent.free_gpus, agent.free_memory)
    )
    ads.refresh(ad, *free, agent.closes, state.now)
    if unit.data:
        ad["cachedbytes"] = ads.cached_bytes(dict(unit.data.files), agent.cache)
    return ad
