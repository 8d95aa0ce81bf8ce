"""How a wait can end badly, and the words for how units stand."""

from collections.abc import Mapping

from pilotage.protocol.units import UNIT_STATES, UnitInfo, UnitState, Waited


def summary(counts: Mapping[UnitState, int]) -> str:
    """`12 done, 2 running, 1 waiting`."""
    order = ("done", "failed", "canceled", *reversed(UNIT_STATES[:-3]))
    return ", ".join(f"{counts[state]:,} {state}" for state in order if state in counts) or "no units"


class TimedOut(TimeoutError):
    """The time of a wait ran out. The units go on. `waited` is how they stood when last seen."""

    def __init__(self, seconds: float, waited: Waited) -> None:
        counts = waited["counts"] and summary(waited["counts"])
        known = "; ".join(part for part in (counts, waited.get("reason")) if part)
        super().__init__(f"timed out after {seconds:g} s: {known}".removesuffix(": "))
        self.waited = waited


class UnitsFailed(Exception):
    """Units did not end `done`. `first` is the first that failed, or else the first that was canceled."""

    def __init__(self, waited: Waited, first: UnitInfo | None) -> None:
        cause = f"; {first['name']} {first['state']}: {first['reason']}" if first else ""
        super().__init__(summary(waited["counts"]) + cause)
        self.waited, self.first = waited, first
