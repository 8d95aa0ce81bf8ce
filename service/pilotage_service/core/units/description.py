"""What one item of `units` means, and what can be wrong with it alone. All raise ValueError."""

from collections.abc import Container
from functools import lru_cache
from json import loads
from typing import Any, NamedTuple

from pydantic_core import to_json

from pilotage.classad import BadExpression, compiled, from_json
from pilotage.protocol.files import FILE_SIZES, SITE_VALUE, Transfer, input_path, inside, is_glob
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_MATCHING_BYTES, MAX_UNIT_BYTES, MAX_UNITS
from pilotage.protocol.text import quoted
from pilotage.protocol.units import INDEX
from pilotage.protocol.workload import UnitSpec
from pilotage.scheduler.ads import UNIT_BUILT_INS
from pilotage_service.core.units.work import Input, Needs

_MATCHING = ("requirements", "rank", "attributes")
NOT_FOR_AGENTS = frozenset({"after", "after_any", "after_each", "inputs", "cluster", *_MATCHING})
_PAIRED = f".{INDEX}"

_shared_needs = lru_cache(4096)(Needs)


class Awaits(NamedTuple):
    after: list[str]
    after_any: list[str]
    after_each: list[str]


def check_names(name: str, spec: UnitSpec) -> None:
    if name in (".", "..") or INDEX in name or INDEX in spec.get("stage", ""):
        raise ValueError(f"a name or a stage cannot be '.' or '..', or hold {INDEX}")
    if not spec["command"][0]:
        raise ValueError("the command names no program")


def indices(array: str) -> IdSet:
    try:
        found = IdSet.parse_typed(array, most=MAX_UNITS)
    except ValueError as error:
        raise ValueError(f"array: {error}") from None
    if not found:
        raise ValueError(f"the array {quoted(array)} is empty")
    return found


def for_agent(spec: UnitSpec) -> str:
    described: Any = spec
    if not NOT_FOR_AGENTS.isdisjoint(spec):
        described = {key: value for key, value in spec.items() if key not in NOT_FOR_AGENTS}
    if len(json := to_json(described)) > MAX_UNIT_BYTES:
        raise ValueError(f"its description is larger than {MAX_UNIT_BYTES:,} bytes")
    return json.decode()


def needs(spec: UnitSpec, json: str, site_values: Container[str]) -> Needs:
    """A value that no site has restricts nothing, so that the unit fails with its name rather than wait."""
    values = {name for name in SITE_VALUE.findall(json) if name in site_values} if "{{site." in json else ()
    return _shared_needs(
        spec.get("cores", 1),
        spec.get("gpus", 0),
        spec.get("memory", 0),
        spec.get("priority", 0),
        spec.get("runtime"),
        spec.get("rerun", True),
        spec.get("nodes", 1),
        tuple(sorted(values)) if values else (),
        None if spec.keys().isdisjoint(_MATCHING) else _matching(spec),
    )


@lru_cache(4096)
def shape(needs: Needs) -> Needs:
    """What decides whether a pilot could run it."""
    return needs._replace(priority=0, rerun=True, matching=None)


def _attributes(spec: UnitSpec) -> dict[str, Any]:
    return {name: value for name, value in spec.get("attributes", {}).items() if name != FILE_SIZES}


def _matching(spec: UnitSpec) -> str | None:
    given = {key: spec.get(key) for key in _MATCHING} | {"attributes": _attributes(spec)}
    if not any(given.values()):
        return None
    json = to_json({key: value for key, value in given.items() if value})
    if len(json) > MAX_MATCHING_BYTES:
        raise ValueError(
            f"its requirements, rank and attributes are larger than {MAX_MATCHING_BYTES:,} bytes"
        )
    return json.decode()


def check_matching(matching: str) -> None:
    spec: UnitSpec = loads(matching)
    names: set[str] = set()
    for name, value in _attributes(spec).items():
        if name.lower() in UNIT_BUILT_INS or name.lower() in names:
            raise ValueError(f"its ad already has the attribute {quoted(name)}; names ignore case")
        names.add(name.lower())
        try:
            from_json(value)
        except ValueError as error:
            raise ValueError(f"attributes.{name}: {error}") from None
    for key, text in (("requirements", spec.get("requirements")), ("rank", spec.get("rank"))):
        try:
            compiled(text or "true")
        except BadExpression as error:
            raise ValueError(f"{key}: {error}") from None


def awaits(spec: UnitSpec, inputs: tuple[Input, ...]) -> Awaits:
    """Another unit's output implies `after`, and `NAME.{{index}}` there means `after_each`."""
    after = spec.get("after", []) + [wanted.producer for wanted in inputs if wanted.producer]
    after_each = spec.get("after_each", [])
    if "array" in spec:
        after_each = after_each + [name.removesuffix(_PAIRED) for name in after if name.endswith(_PAIRED)]
        after = [name for name in after if not name.endswith(_PAIRED)]
    return Awaits(after, spec.get("after_any", []), after_each)


def inputs(spec: UnitSpec, first_index: int | None, uploaded: Container[str]) -> tuple[Input, ...]:
    """A source that was not uploaded, and has a colon, is another unit's output."""
    found: dict[Input, None] = {}
    targets: dict[str, str] = {}
    for text in spec["inputs"]:
        source, target = Transfer.parse(text)
        if SITE_VALUE.search(text):
            raise ValueError(
                f"the input {quoted(text)} cannot hold a site's value, as it is sent before binding"
            )
        producer, colon, path = source.partition(":")
        is_local = (
            not colon or source.replace(INDEX, INDEX if first_index is None else str(first_index)) in uploaded
        )
        wanted = Input(None, source, target) if is_local else Input(producer, inside(path), target)
        found[wanted] = None
        place = input_path(wanted.source, target, "")
        if place != "." and not is_glob(wanted.source) and targets.setdefault(place, source) != source:
            raise ValueError(
                f"the inputs {quoted(targets[place])} and {quoted(source)} have one target, {quoted(place)}"
            )
    return tuple(found)


def outputs(spec: UnitSpec) -> tuple[str, ...]:
    """The names under which the outputs will be stored."""
    for text in spec.get("checkpoint", ()):
        for path in filter(None, Transfer.parse(text)):
            inside(path)
    stored: dict[str, str] = {}
    for text in spec.get("outputs", ()):
        source, target = Transfer.parse(text)
        name = inside(source) if target is None else input_path(inside(source), target, "")
        if stored.setdefault(name, source) != source and not is_glob(source):
            raise ValueError(
                f"the outputs {quoted(stored[name])} and {quoted(source)} have one target, {quoted(name)}"
            )
    return tuple(stored)
