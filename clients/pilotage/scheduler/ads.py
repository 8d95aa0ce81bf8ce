"""The ads of nodes and units, and what it means for two to match. The service uses these too."""

import math
from collections.abc import Mapping
from typing import Any

from pilotage.classad import (
    Ad,
    BadExpression,
    Expression,
    Meter,
    Value,
    attribute,
    compiled,
    from_json,
    holds,
)
from pilotage.classad.values import NUMBERS
from pilotage.protocol.limits import MAX_ATTRIBUTES
from pilotage.protocol.queue import NodeAd, Ranks
from pilotage.protocol.resources import check_name
from pilotage.protocol.text import quoted

DEFAULT_RANKS: Ranks = {"pre_job_rank": "0", "post_job_rank": "CachedBytes"}  # and then best fit
NO_END = 2**31 - 1  # the TimeLeft of a node with no pilot
_MOST_PARSE_STEPS = 500_000  # for all of a node's attributes: about 16,000 characters

NODE_BUILT_INS = frozenset(
    {
        "machine",
        "cpus",
        "gpus",
        "memory",
        "totalcpus",
        "totalgpus",
        "totalmemory",
        "timeleft",
        "cachedbytes",
        "properties",
    }
)
UNIT_BUILT_INS = frozenset(
    {"requestcpus", "requestgpus", "requestmemory", "owner", "inputbytes", "requirements", "rank"}
)


def check_node_attributes(attributes: Mapping[str, str]) -> None:
    if len(attributes) > MAX_ATTRIBUTES:
        raise ValueError(f"a node may have at most {MAX_ATTRIBUTES} attributes")
    steps = 0
    for name, text in attributes.items():
        if check_name("attribute", name).lower() in NODE_BUILT_INS:
            raise ValueError(f"Pilotage sets the attribute {quoted(name)} itself")
        try:
            steps += compiled(text).parse_steps
        except BadExpression as error:
            raise ValueError(f"attribute {name}: {error}") from None
        if steps > _MOST_PARSE_STEPS:
            raise ValueError(
                "a node's attributes may have about 16,000 characters, or fewer with large patterns"
            )


def node_ad(node: NodeAd) -> dict[str, Value]:
    """The ad of an empty node that caches nothing. `refresh` makes it that of one moment."""
    ad: dict[str, Value] = {
        name.lower(): True for name in node["properties"] if name.lower() != "requirements"
    }
    ad.update((name.lower(), attribute(text)) for name, text in node["attributes"].items())
    if node["site"]:
        ad["site"] = node["site"]
    ad.update(machine=node["host"], properties=tuple(node["properties"]), cachedbytes=0, timeleft=NO_END)
    ad.update(cpus=node["cores"], gpus=node["gpus"], memory=node["memory"])
    ad.update(totalcpus=node["cores"], totalgpus=node["gpus"], totalmemory=node["memory"])
    return ad


def refresh(
    ad: dict[str, Value], cores: int, gpus: int, memory: int, closes: float | None, now: float
) -> None:
    """With what is free."""
    ad["cpus"], ad["gpus"], ad["memory"] = max(0, cores), max(0, gpus), max(0, memory)
    ad["timeleft"] = time_left(closes, now)


def time_left(closes: float | None, now: float) -> int:
    return NO_END if closes is None else max(0, int(closes - now))


def cached_bytes(files: Mapping[str, int], cache: set[str]) -> int:
    return sum(size for id, size in files.items() if id in cache)


def unit_ad(
    cores: int, gpus: int, memory: int, owner: str, input_bytes: int, matching: Mapping[str, Any]
) -> dict[str, Value]:
    """`matching` may have the keys `requirements`, `rank` and `attributes`."""
    ad = {name.lower(): from_json(value) for name, value in matching.get("attributes", {}).items()}
    ad.update(requestcpus=cores, requestgpus=gpus, requestmemory=memory, owner=owner, inputbytes=input_bytes)
    ad.update((name, compiled(matching[name])) for name in ("requirements", "rank") if name in matching)
    return ad


def accepts(my: Ad, target: Ad, meter: Meter) -> bool:
    """Whether MY's requirements hold. Absent ones do; undefined ones do not."""
    value = my.get("requirements", True)
    return holds(value.evaluate(my, target, meter) if type(value) is Expression else value)


def matches(unit: Ad, node: Ad, meter: Meter) -> bool:
    return accepts(unit, node, meter) and accepts(node, unit, meter)


def scores(
    unit: Ad, node: Ad, pre_job_rank: Expression, post_job_rank: Expression, meter: Meter
) -> tuple[float, float, float]:
    """The largest is best, and each only breaks ties in the one before.

    As in HTCondor, what is not a number counts as 0 in a unit's rank, and comes last in the other two.
    """
    return (
        _number(pre_job_rank.evaluate(node, unit, meter), -math.inf),
        _number(unit["rank"].evaluate(unit, node, meter), 0) if "rank" in unit else 0,
        _number(post_job_rank.evaluate(node, unit, meter), -math.inf),
    )


def _number(value: Value, otherwise: float) -> float:
    return value if type(value) in NUMBERS and value == value else otherwise  # NaN has no order
