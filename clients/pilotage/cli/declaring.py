"""Makes an inventory from what a user gives: an *R* file, or hosts and their size."""

import codecs
import re

from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_ID
from pilotage.protocol.resources import Hardware, R, Resources, check_property
from pilotage.protocol.text import quoted


def read_r(content: bytes) -> tuple[R, Resources]:
    """A file's document, and what it means. Raises ValueError."""
    from pydantic import TypeAdapter, ValidationError

    from pilotage.protocol.validation import explain

    try:
        document = TypeAdapter(R).validate_json(content.removeprefix(codecs.BOM_UTF8), strict=True)
    except ValidationError as error:
        raise ValueError(explain(error)) from None
    return document, Resources.decode(document)


def with_hosts(
    declared: Resources,
    hosts: list[str],
    cores: int,
    gpus: int,
    properties: list[str],
    free_rank: int,
    replace: bool,
) -> Resources:
    """The declared nodes with these hosts at this size. Known hosts keep their ranks and properties."""
    if not hosts:
        raise ValueError("the hostlist names no host")
    if stray := next((host for host in hosts if re.fullmatch(r"[0-9]+-[0-9]+", host)), None):
        raise ValueError(f"{quoted(stray)} looks like ranks; name hosts, as in 'node[{stray}]'")
    named, known = set(hosts), set(declared.hosts.values())
    new = dict(enumerate(dict.fromkeys(host for host in hosts if host not in known), free_rank))
    if free_rank + len(new) - 1 > MAX_ID:
        raise ValueError(f"new hosts would get ranks past the largest, {MAX_ID}")
    ranks = IdSet([rank for rank, host in declared.hosts.items() if host in named] + list(new))
    others = IdSet() if replace else declared.ranks - ranks
    staying = ranks | others

    result = Resources(
        hardware={kind: kept for kind, ids in declared.hardware.items() if (kept := ids & others)},
        hosts={rank: host for rank, host in declared.hosts.items() if rank in staying} | new,
        properties={name: kept for name, ids in declared.properties.items() if (kept := ids & staying)},
    )
    kind = Hardware.of({"core": str(IdSet(range(cores))), "gpu": str(IdSet(range(gpus)))})
    result.hardware.setdefault(kind, IdSet()).update(ranks)
    for name in properties:
        result.properties.setdefault(check_property(name), IdSet()).update(ranks)
    return result
