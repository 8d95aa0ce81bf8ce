"""Why a unit is not running. Worked out when somebody asks, so that it is never stale."""

from collections.abc import Callable
from itertools import islice
from operator import attrgetter

from pilotage.protocol.idset import IdSet
from pilotage.protocol.units import Cause, Explanation
from pilotage_service.core.scheduling.matching import Inquiry, terms
from pilotage_service.core.scheduling.obstacles import Unfit, Why, able_agents, why_unplaced
from pilotage_service.core.scheduling.ready import allowed_pilots
from pilotage_service.core.state import State
from pilotage_service.core.units import dependencies
from pilotage_service.core.units.work import ON_A_NODE, Entry, Label, Unit, Workload

_SHOWN = 3
_MOST_CAUSES = 100
_MOST_VISITS = 20_000  # each kind of ready unit looks at every agent
_STEPS = 250_000  # for the expressions behind one reply


class Reasons:
    """Good for one moment: it remembers what it has worked out."""

    def __init__(self, state: State, workload: Workload) -> None:
        self._state = state
        self._workload = workload
        self._most_kinds = min(_MOST_CAUSES, _SHOWN + _MOST_VISITS // (1 + len(state.agents)))
        self._inquiry = Inquiry(state, _STEPS)
        self._why_unplaced: dict[object, Why] = {}
        self._why_waiting: dict[Entry, Why] = {}

    def of(self, unit: Unit) -> str | None:
        return None if unit.state == "done" else self.in_full(unit)[0] or None

    def in_full(self, unit: Unit) -> Why:
        agent = unit.agent
        if unit.number in self._workload.canceling:
            return "being canceled", []
        if agent and not agent.channel:
            return f"the agent on {agent.host} is not connected", []
        match unit.state:
            case "waiting":
                if unit.entry.after_each or unit.entry not in self._why_waiting:
                    self._why_waiting[unit.entry] = _awaited(unit)
                return self._why_waiting[unit.entry]
            case "ready":
                kind = _kind(unit)
                if kind not in self._why_unplaced:
                    if len(self._why_unplaced) >= self._most_kinds:
                        return "waits for a node; `explain` with its name says why", []
                    self._why_unplaced[kind] = why_unplaced(self._state, unit, self._inquiry)
                return self._why_unplaced[kind]
            case "placed":
                return f"about to start on {unit.host}", []
            case "staging_in":
                return f"its inputs are on their way to {unit.host}", []
            case "staging_out":
                return "its outputs are being stored", []
        return unit.reason or "", []

    def has_looked_at(self, unit: Unit) -> bool:
        """Whether a ready unit got a reason of its own, which only so many kinds do."""
        return _kind(unit) in self._why_unplaced

    def is_stuck(self, numbers: IdSet) -> bool:
        """Whether none of these is on a node, and the first that is ready fits none."""
        workload = self._workload
        if not workload.counts(numbers).keys().isdisjoint(ON_A_NODE):
            return False
        ready = numbers & workload.by_state["ready"]
        return bool(ready) and isinstance(self.in_full(workload.units[ready.min()]), Unfit)

    def of_standstill(self, numbers: IdSet) -> str | None:
        """Why none of these is running, if so. What is ready comes first, as the rest waits for it."""
        workload = self._workload
        for name in ("running", "staging_out", "staging_in", "placed", "ready", "waiting"):
            if members := numbers & workload.by_state[name]:
                unit = workload.units[members.min()]
                reason = self.of(unit)
                if name == "waiting" and (
                    root := self.of_standstill(workload.numbers - workload.by_state[name])
                ):
                    reason = f"{reason}; {root}"
                return reason and f"{unit.name}: {reason}"
        return None


def explain(state: State, workload: Workload, numbers: IdSet) -> Explanation:
    reasons, inquiry = Reasons(state, workload), Inquiry(state, 2 * _STEPS)
    causes: dict[tuple[str | None, ...], Cause] = {}
    for name, members in workload.by_state.items():
        left = members & numbers
        while left:
            unit = workload.units[left.min()]
            reason, details = why = reasons.in_full(unit)
            alike = _alike(unit, left, reasons)
            own = terms(unit) if name == "ready" else {}
            key: tuple[str | None, ...] = name, reason, own.get("requirements"), own.get("rank")
            if key not in causes and len(causes) >= _MOST_CAUSES:
                key, reason, details, alike = (name,), "other reasons", [], left
            elif key not in causes and name == "ready":
                details = details + inquiry.analysis(unit, able_agents(state, unit))
            fresh: Cause = {
                "state": name,
                "reason": reason,
                "count": 0,
                "examples": [],
                "details": details,
                "unfit": isinstance(why, Unfit),
            }
            cause = causes.setdefault(key, fresh)
            cause["unfit"] &= isinstance(why, Unfit)
            cause["count"] += len(alike)
            cause["examples"] += (
                workload.units[n].name for n in islice(alike, _SHOWN - len(cause["examples"]))
            )
            left -= alike.copy()
    return {"causes": list(causes.values())}


def _kind(unit: Unit) -> object:
    """Ready units of one kind wait for the same reason."""
    return unit.needs, allowed_pilots(unit)


def _alike(unit: Unit, left: IdSet, reasons: Reasons) -> IdSet:
    """Of the units `left` in its state, of which it is the first, some that are there for the same reason."""
    entry, units = unit.entry, unit.workload.units

    def run_of(trait: Callable[[Unit], object]) -> IdSet:
        own = trait(unit)
        end = next((number for number in left if trait(units[number]) != own), len(units))
        return left & IdSet(range(unit.number, end))

    match unit.state:
        case "done":
            return left
        case "failed" | "canceled":
            return run_of(attrgetter("reason"))
        case "ready" if entry.size == 1 or (entry.needs_vary and reasons.has_looked_at(unit)):
            return run_of(_kind)
        case "waiting" if entry.size == 1 and not entry.after_each:
            return run_of(attrgetter("entry.after", "entry.after_any", "entry.after_each"))
        case "ready" | "waiting":
            return left & IdSet(entry.span)
    return IdSet([unit.number])


def _awaited(unit: Unit) -> Why:
    def describe(awaited: Unit | Label) -> str:
        if isinstance(awaited, Unit):
            return f"{awaited.name} is {awaited.state}"
        counts = unit.workload.counts(awaited.members)
        return f"{awaited.name} has {', '.join(f'{count:,} {name}' for name, count in counts.items())}"

    awaited = list(islice(dependencies.awaited_by(unit), 10))
    if not awaited:
        return "about to become ready", []
    names = list(dict.fromkeys(other.name for other in awaited))
    more = " and more" if len(names) > _SHOWN else ""
    return f"waits for {', '.join(names[:_SHOWN])}{more}", list(map(describe, awaited))
