"""Which nodes a unit may use, however busy they are.

A unit's `Filter` reads only a node's `Traits`. Both are values, so equal units and equal nodes share
one verdict. A new condition is a field of each, and a clause of `passes`.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from pilotage.protocol.queue import NodeAd, ReadyGroup

NO_PILOT = 0


class Traits(NamedTuple):
    """Sorted, the pilot that closes soonest comes first."""

    closes: float
    pilot: int
    values: tuple[str, ...]

    @staticmethod
    def of(ad: NodeAd) -> "Traits":
        closes = math.inf if ad["closes"] is None else ad["closes"]
        return _shared_traits(closes, ad["pilot"] or NO_PILOT, tuple(ad["values"]))


_shared_traits = lru_cache(4096)(Traits)  # sorted lists compare one object with itself at once


class Filter(NamedTuple):
    any_pilot: bool = True
    pilots: tuple[int, ...] = ()
    values: tuple[str, ...] = ()
    requirements: str = ""  # only so that units which ask for other nodes are of another kind

    @classmethod
    def of(cls, ready: ReadyGroup) -> "Filter":
        pilots, values = ready["pilots"], ready["needs"]["values"]
        if requirements := ready.get("requirements", ""):
            text, attributes = requirements.lower(), ready.get("attributes", {})
            requirements += repr([item for item in attributes.items() if item[0].lower() in text])
        elif pilots is None and not values:
            return ANYWHERE
        return cls(pilots is None, tuple(pilots or ()), tuple(values), requirements)


ANYWHERE = Filter()


@lru_cache(maxsize=2**16)
def passes(filter: Filter, traits: Traits) -> bool:
    return (filter.any_pilot or traits.pilot in filter.pilots) and set(filter.values) <= set(traits.values)
