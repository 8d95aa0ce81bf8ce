"""Checks JSON against a type, and says in one sentence what is wrong with which value."""

import codecs
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, SchemaValidator, from_json

from pilotage.protocol.limits import MAX_JSON_VALUES
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import clipped, nearest, quoted

T = TypeVar("T")

_MOST_SHOWN = 3
_MOST_READ = 2**16  # errors; more than a small document can have
_SMALL_BYTES = 2**16


def validate(
    adapter: TypeAdapter[T], json: bytes | bytearray, *, strict: bool = True, first_unit: int = 0
) -> T:
    """Raises `Invalid`, mostly with pydantic's error as its cause. Unless `strict`, text may be a number.

    `first_unit` is the position that its units start at, if it is a slice of a workload.
    """
    if json.startswith(codecs.BOM_UTF8):
        json = json[len(codecs.BOM_UTF8) :]
    validator: TypeAdapter[T] | SchemaValidator = adapter
    if len(json) > _SMALL_BYTES:
        check_size(json)
        validator = _failing_fast(adapter)
    try:
        return validator.validate_json(json, strict=strict)
    except ValidationError as error:
        if error.error_count() > _MOST_READ:
            raise Invalid(f"{error.error_count():,} of its keys are unknown or wrong") from None
        first = error.errors(include_input=False)[0]
        document = from_json(json) if first["loc"][:1] == ("units",) else None
        raise Invalid(explain(error, adapter.json_schema(), document, first_unit)) from error


def check_size(json: bytes | bytearray) -> None:
    if len(json) > MAX_JSON_VALUES and sum(map(json.count, b",[{")) > MAX_JSON_VALUES:
        raise Invalid(f"it holds more than {MAX_JSON_VALUES:,} values")


@lru_cache(64)
def _failing_fast(adapter: TypeAdapter[Any]) -> SchemaValidator:
    """Stops at the first bad item of each list and mapping. An error for each could take gigabytes."""

    def marked(schema: Any) -> Any:
        if isinstance(schema, list):
            return list(map(marked, schema))
        if not isinstance(schema, dict):
            return schema
        copy = {key: marked(value) for key, value in schema.items()}
        return copy | {"fail_fast": True} if schema.get("type") in ("list", "dict") else copy

    return SchemaValidator(marked(adapter.core_schema))


def explain(
    error: ValidationError, schema: dict[str, Any] | None = None, document: Any = None, first_unit: int = 0
) -> str:
    """With the schema it suggests keys, and with the document it calls units by their names."""
    problems = sorted(error.errors(include_url=False), key=lambda problem: problem["type"] == "missing")
    parts = [schema, *schema.get("$defs", {}).values()] if schema else []
    keys = [key for part in parts for key in part.get("properties", ())]
    more = f" (and {len(problems) - _MOST_SHOWN:,} more)" if len(problems) > _MOST_SHOWN else ""
    return (
        "; ".join(_about_unit(problem, keys, document, first_unit) for problem in problems[:_MOST_SHOWN])
        + more
    )


def _about_unit(problem: ErrorDetails, keys: list[str], document: Any, first_unit: int) -> str:
    match problem["loc"]:
        case ("units", int(position), *rest) if document and isinstance(document["units"][position], dict):
            name = document["units"][position].get("name", first_unit + position)
            return f"unit {quoted(name)}: {_sentence(problem, rest, keys)}"
        case ("units", int(position), *rest):
            return _sentence(problem, ("units", first_unit + position, *rest), keys)
    return _sentence(problem, problem["loc"], keys)


def _sentence(problem: ErrorDetails, location: Sequence[int | str], keys: list[str]) -> str:
    place = _path(location)
    match problem["type"]:
        case "missing":
            return f"{place} is missing"
        case "extra_forbidden":
            return f"unknown key {quoted(place)}{nearest(str(location[-1]), keys)}"
        case "json_invalid":
            return f"not valid JSON: {problem['ctx']['error']}{_near(problem)}"
        case "value_error":
            cause = str(problem["ctx"]["error"])
        case "string_pattern_mismatch" if "\0" in problem["input"]:
            cause = f"{quoted(problem['input'])} holds a NUL"
        case _:
            cause = f"{problem['msg'][0].lower()}{problem['msg'][1:]}, not {quoted(problem['input'])}"
    return f"{place}: {cause}" if place else cause


def _near(problem: ErrorDetails) -> str:
    where = re.search(r"line (\d+) column (\d+)$", problem["ctx"]["error"])
    if not where:
        return ""
    line, column = int(where[1]), int(where[2])
    text = problem["input"].split(b"\n", line)[line - 1][max(0, column - 30) : column + 10]
    return f", near {quoted(text.decode(errors='replace'))}" if text else ""


def _path(location: Sequence[int | str]) -> str:
    named = (step for step in location if step not in ("<text>", "<list>"))  # the arms of a union
    steps = (f"[{step}]" if isinstance(step, int) else f".{clipped(repr(step)[1:-1])}" for step in named)
    return "".join(steps).removeprefix(".")
