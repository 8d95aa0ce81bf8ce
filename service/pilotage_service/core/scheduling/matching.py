"""Requirements and ranks, as far as the service needs them: to check a placement, and to explain a wait."""

import json
from collections import Counter
from functools import lru_cache
from heapq import nlargest
from typing import Any

from pilotage.classad import Ad, BadExpression, Expression, Meter, clauses, compiled, holds
from pilotage.protocol.problems import Invalid
from pilotage.protocol.queue import Ranks
from pilotage.protocol.requests import SetRanks
from pilotage.protocol.text import clipped, counted, printable
from pilotage.scheduler import ads
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.scheduling import queue
from pilotage_service.core.state import State
from pilotage_service.core.units.work import Unit

_TOO_COSTLY = "these expressions take too long to go through; try fewer units, or `pilotage eval`"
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


def is_particular(unit: Unit, agent: Agent) -> bool:
    """Whether either side has requirements. If not, there is nothing to evaluate."""
    return agent.has_requirements or "requirements" in terms(unit)


def terms(unit: Unit) -> dict[str, Any]:
    """Those that it has of `requirements`, `rank` and `attributes`."""
    return _read(unit.needs.matching)


class Inquiry:
    """The evaluations of one request. They share a limit, so that no request holds up the others."""

    def __init__(self, state: State, steps: int) -> None:
        self._state, self._steps, self._meter = state, steps, Meter()

    @property
    def is_spent(self) -> bool:
        return self._meter.spent > self._steps

    def matching(self, unit: Unit, agents: list[Agent], *, if_empty: bool = False) -> list[Agent]:
        """Those that match now or, with `if_empty`, would then. Past the limit the rest are let through."""
        if self.is_spent or not any(is_particular(unit, agent) for agent in agents):
            return agents
        mine = self._unit_ad(unit)
        return [
            agent
            for agent in agents
            if self.is_spent
            or not is_particular(unit, agent)
            or ads.matches(mine, self._node_ad(agent, unit), self._meter)
            or (if_empty and ads.matches(mine, self._node_ad(agent, unit, empty=True), self._meter))
        ]

    def analysis(self, unit: Unit, agents: list[Agent]) -> list[str]:
        """How many nodes each clause rules out, and the scores of the best that match."""
        own, ranks, meter = terms(unit), self._state.ranks, self._meter
        is_ranked = "rank" in own or unit.data or ranks != ads.DEFAULT_RANKS
        if not any(is_ranked or is_particular(unit, agent) for agent in agents):
            return []
        if self.is_spent:
            return [_TOO_COSTLY]
        parts = (
            list(map(compiled, dict.fromkeys(clauses(own["requirements"])))) if "requirements" in own else []
        )
        meter.spent += sum(part.parse_steps for part in parts)
        pre, post = compiled(ranks["pre_job_rank"]), compiled(ranks["post_job_rank"])
        mine = self._unit_ad(unit)
        ruled_out, names, seen, refusing, scored = Counter[Expression](), set(mine), 0, 0, []
        for agent in agents:
            node = self._node_ad(agent, unit)
            failed = [p for p in parts if not self.is_spent and not holds(p.evaluate(mine, node, meter))]
            if self.is_spent:
                break
            seen += 1
            ruled_out.update(failed)
            names.update(node)
            if not ads.accepts(node, mine, meter):
                refusing += 1
            elif not failed and ads.accepts(mine, node, meter):
                scored.append((ads.scores(mine, node, pre, post, meter), agent.host))
        if not seen:
            return [_TOO_COSTLY]
        among = ("" if seen == len(agents) else "the first ") + counted(seen, "node")
        lines = [_about_clause(part, ruled_out[part], among, names) for part in parts]
        if refusing:
            lines.append(f"the nodes' own Requirements rule out {refusing:,} of {among}")
        return lines + [
            f"{host} matches: pre-job rank {first:.12g}, rank {rank:.12g}, post-job rank {last:.12g}"
            for (first, rank, last), host in nlargest(_BEST_SHOWN, scored, key=lambda pair: pair[0])
        ]

    def _unit_ad(self, unit: Unit) -> Ad:
        needs, size = unit.entry.needs, unit.data.size if unit.data else 0
        ad = ads.unit_ad(needs.cores, needs.gpus, needs.memory, unit.workload.owner, size, terms(unit))
        text = needs.matching or ""
        self._meter.spent += 10 + len(text) // 16 + 3 * text.count(",")  # lists cost most
        return ad

    def _node_ad(self, agent: Agent, unit: Unit, empty: bool = False) -> Ad:
        state, files = self._state, dict(unit.data.files if unit.data else ())
        ad = ads.node_ad(queue.node_ad(state, agent))
        free = agent.free_cores, agent.free_gpus, agent.free_memory
        whole = len(agent.cores), len(agent.gpus), agent.offer.memory
        ads.refresh(ad, *(whole if empty else free), agent.closes, state.now)
        ad["cachedbytes"] = ads.cached_bytes(files, agent.cache)
        self._meter.spent += 15 + len(ad) + len(files) + len(state.cluster.properties)
        return ad


def _about_clause(clause: Expression, count: int, among: str, names: set[str]) -> str:
    unknown = clause.reads - names  # most often a misspelling
    hint = f"; no ad has {clipped(', '.join(sorted(unknown)))}" if count and unknown else ""
    return printable(f"{clipped(' '.join(clause.text.splitlines()))} rules out {count:,} of {among}{hint}")


@lru_cache(4096)
def _read(matching: str | None) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(matching) if matching else {}
    return found
