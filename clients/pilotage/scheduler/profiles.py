"""Units that are equal on all that the expressions read share a `Profile`, and such nodes share a `Look`."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

from pilotage.classad import Ad, Expression, Value, compiled
from pilotage.protocol.queue import NodeAd, Ranks
from pilotage.scheduler import ads
from pilotage.scheduler.budget import Budget
from pilotage.scheduler.view import Group, Node

if TYPE_CHECKING:
    from pilotage.scheduler.cohorts import Shortlist

_PROFILES_KEPT = 1024  # for units yet to come. A ready group holds on to its own
_VARYING = ("cpus", "gpus", "memory", "timeleft", "cachedbytes")
_OF_UNIT = ("requestcpus", "requestgpus", "requestmemory", "owner", "inputbytes")  # as `unit_ad` takes them


@dataclass(slots=True, eq=False)
class _Fixed:
    """The part of a node's ad that lasts as long as its agent."""

    ad: dict[str, Value]


Look = tuple[_Fixed, int, int, int, int, int]  # and then `_VARYING`, with 0 for what is not read
Order = tuple[float, ...]  # the scores negated, so that the best sorts first


class Verdict(NamedTuple):
    order: Order | None  # None if they do not match
    steps: int  # that the requirements took


class Lens:
    """Sees only these attributes, of nodes and of units."""

    def __init__(self, names: frozenset[str], budget: Budget) -> None:
        self.names, self._budget = names, budget
        self.varies = not names.isdisjoint(_VARYING)
        self.of_unit = [name in names for name in _OF_UNIT]
        self.texts = [name for name in ("requirements", "rank") if name in names]
        self._reads = [name in names for name in _VARYING]
        self._by_rank: dict[int, tuple[NodeAd, _Fixed]] = {}
        self._by_key: dict[Hashable, _Fixed] = {}

    def look(self, node: Node, cached: int, now: float, empty: bool = False) -> Look:
        known = self._by_rank.get(node.rank)
        if not known or known[0] is not node.ad:
            known = self._by_rank[node.rank] = node.ad, self._fixed(node.ad)
        if not self.varies:
            return known[1], 0, 0, 0, 0, 0
        cores, gpus, memory, time_left, _ = self._reads
        return (
            known[1],
            cores and max(0, node.ad["cores"] if empty else node.cores),
            gpus and max(0, node.ad["gpus"] if empty else node.gpus),
            memory and max(0, node.ad["memory"] if empty else node.memory),
            time_left and ads.time_left(node.ad["closes"], now),
            cached,
        )

    def _fixed(self, node: NodeAd) -> _Fixed:
        whole = ads.node_ad(node)
        ad = {name: value for name, value in whole.items() if name in self.names and name not in _VARYING}
        texts = [(value.text,) if type(value) is Expression else repr(value) for value in ad.values()]
        self._budget.spent += 20 + 2 * len(whole) + sum(map(len, texts)) // 8
        return self._by_key.setdefault(frozenset(zip(ad, texts, strict=True)), _Fixed(ad))


@dataclass(slots=True, eq=False)
class Profile:
    """`ranks` is None in one that only says whether there is a match."""

    ad: Ad
    lens: Lens
    ranks: tuple[Expression, Expression] | None
    verdicts: dict[Look, Verdict] = field(default_factory=dict)
    shortlists: "dict[Hashable, Shortlist]" = field(default_factory=dict)

    def judge(self, look: Look, budget: Budget) -> Verdict:
        if verdict := self.verdicts.get(look):
            return verdict
        budget.check(12)
        node, before = look[0].ad, budget.spent
        _, node["cpus"], node["gpus"], node["memory"], node["timeleft"], node["cachedbytes"] = look
        order: Order | None = () if ads.matches(self.ad, node, budget) else None
        steps = budget.spent - before
        if order is not None and self.ranks:
            pre, rank, post = ads.scores(self.ad, node, *self.ranks, budget)
            order = -pre, -rank, -post
        verdict = self.verdicts[look] = Verdict(order, steps)
        return verdict


class Terms(NamedTuple):
    """What follows from the texts of a unit's expressions."""

    gate: Lens | None  # for the requirements, if either side has any
    choice: Lens  # for those and the ranks
    is_ranked: bool  # whether nodes can differ, for a unit with no files


class Profiles:
    """`node_reads` holds the names that any node's expression reads, by its own name."""

    def __init__(self, ranks: Ranks, node_reads: dict[str, frozenset[str]], budget: Budget) -> None:
        self._ranks = compiled(ranks["pre_job_rank"]), compiled(ranks["post_job_rank"])
        self._node_reads, self._budget = node_reads, budget
        self._terms: dict[tuple[str | None, str | None], Terms] = {}
        self._lenses: dict[frozenset[str], Lens] = {}
        self._by_key = OrderedDict[Hashable, Profile]()
        self._by_group: tuple[dict[Group, Profile], dict[Group, Profile]] = {}, {}
        self.reads_time = False

    def terms(self, group: Group) -> Terms:
        texts = group.ready.get("requirements"), group.ready.get("rank")
        return self._terms.get(texts) or self._terms.setdefault(texts, self._new_terms(*texts))

    def of(self, group: Group, lens: Lens, ranked: bool) -> Profile:
        if profile := self._by_group[ranked].get(group):
            return profile
        needs, ready, names = group.needs, group.ready, lens.names
        given: dict[str, Any] = {name: ready.get(name) for name in lens.texts if name in ready}
        attributes = ready.get("attributes", {})
        given["attributes"] = {name: value for name, value in attributes.items() if name.lower() in names}
        built_in = needs.cores, needs.gpus, needs.memory, ready["owner"], ready.get("input_bytes", 0)
        text = repr(given)  # Python takes 1, 1.0 and true for equal, but an expression can tell them apart
        self._budget.spent += 20 + len(attributes) + len(text) // 4
        if not (profile := self._by_key.get(key := (lens, ranked, text, *compress(built_in, lens.of_unit)))):
            ranks = self._ranks if ranked else None
            profile = self._by_key[key] = Profile(ads.unit_ad(*built_in, given), lens, ranks)
            if len(self._by_key) > _PROFILES_KEPT:
                self._by_key.popitem(last=False)
        self._by_key.move_to_end(key)
        return self._by_group[ranked].setdefault(group, profile)

    def forget(self, group: Group) -> None:
        for profiles in self._by_group:
            profiles.pop(group, None)

    def _new_terms(self, requirements: str | None, rank: str | None) -> Terms:
        texts = {name: text for name, text in (("requirements", requirements), ("rank", rank)) if text}
        expressions = {name: compiled(text) for name, text in texts.items()}
        self._budget.spent += sum(expression.parse_steps for expression in expressions.values())
        unit_reads = {name: expression.reads for name, expression in expressions.items()}
        ranked = self._ranks[0].reads | self._ranks[1].reads | unit_reads.get("rank", frozenset())
        has_gate = requirements or "requirements" in self._node_reads
        gate = self._lens({"requirements"}, unit_reads) if has_gate else None
        choice = self._lens({"requirements", *texts, *ranked}, unit_reads)
        return Terms(gate, choice, bool(ranked - {"cachedbytes"}))

    def _lens(self, roots: Iterable[str], unit_reads: dict[str, frozenset[str]]) -> Lens:
        found, pending = set(), list(roots)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += *unit_reads.get(name, ()), *self._node_reads.get(name, ())
        names = frozenset(found)
        self._budget.spent += 2 * len(names)
        self.reads_time |= "timeleft" in names
        return self._lenses.setdefault(names, Lens(names, self._budget))
