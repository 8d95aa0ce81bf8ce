"""Pipelines: stages that run one after another."""

from collections.abc import Mapping
from typing import Any

from pilotage.sdk.workloads import Work


def pipeline(**stages: Work) -> list[dict[str, Any]]:
    """The units of these stages, each stage after the one before. A stage's keyword stands for its units.

    A stage is one unit, which may be an array, or several. An empty stage is passed over.
    """
    units: list[dict[str, Any]] = []
    previous: list[str] = []
    for stage, work in stages.items():
        if isinstance(work, Mapping):
            members = [{"name": stage, **work}]
        else:
            members = [{"name": f"{stage}.{position}", **unit} for position, unit in enumerate(work)]
        for unit in members:
            if unit["name"] != stage and unit.setdefault("stage", stage) != stage:
                raise ValueError(f"unit {unit['name']!r} of the stage {stage!r} names another stage")
            if previous:
                after = unit.get("after", [])
                if not isinstance(after, str):  # which the service refuses in its own words
                    unit["after"] = [*previous, *after]
        units += members
        previous = [stage] if members else previous
    return units
