"""The ads of nodes and units, and what it means for two to match. The service uses these too."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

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
    return "requirements" not in my or holds(_value(my["requirements"], my, target, meter))


def matches(unit: Ad, node: Ad, meter: Meter) -> bool:
    return accepts(unit, node, meter) and accepts(node, unit, meter)


class Scores(NamedTuple):
    """The largest is best. Each only breaks ties in the one before."""

    pre_job_rank: float
    rank: float
    post_job_rank: float


def scores(unit: Ad, node: Ad, pre_job_rank: Expression, post_job_rank: Expression, meter: Meter) -> Scores:
    """As in HTCondor, what is not a number counts as 0 in a unit's rank, and comes last in the other two."""
    return Scores(
        _number(pre_job_rank.evaluate(node, unit, meter), -math.inf),
        _number(_value(unit.get("rank", 0), unit, node, meter), 0),
        _number(post_job_rank.evaluate(node, unit, meter), -math.inf),
    )


def _value(value: Value, my: Ad, target: Ad, meter: Meter) -> Value:
    return value.evaluate(my, target, meter) if type(value) is Expression else value


def _number(value: Value, otherwise: float) -> float:
    return value if type(value) in (int, float, bool) and value == value else otherwise  # NaN has no order
