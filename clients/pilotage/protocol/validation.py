"""Turns pydantic's errors into one sentence that names the offending value."""

from collections.abc import Sequence

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pilotage.protocol.text import clipped, quoted

_MOST_SHOWN = 3


def explain(error: ValidationError) -> str:
    problems = error.errors(include_url=False)
    more = f" (and {len(problems) - _MOST_SHOWN:,} more)" if len(problems) > _MOST_SHOWN else ""
    return "; ".join(map(sentence, problems[:_MOST_SHOWN])) + more


def sentence(problem: ErrorDetails) -> str:
    place = _path(problem["loc"])
    match problem["type"]:
        case "missing":
            return f"{place} is missing"
        case "extra_forbidden":
            return f"unknown key {quoted(place)}"
        case "json_invalid":
            return f"not valid JSON: {problem['ctx']['error']}"
        case "value_error":
            cause = str(problem["ctx"]["error"])
        case _:
            cause = f"{problem['msg'][0].lower()}{problem['msg'][1:]}, not {quoted(problem['input'])}"
    return f"{place}: {cause}" if place else cause


def _path(location: Sequence[int | str]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{clipped(repr(step)[1:-1])}" for step in location)
    return "".join(steps).removeprefix(".")
