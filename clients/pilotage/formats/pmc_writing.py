"""Writes a workload as a PMC DAG, laid out as Pegasus does it: tasks with their `#@` records, then edges."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from pilotage.formats.expansion import check_edges, single_units
from pilotage.formats.outline import Outline, about
from pilotage.formats.pmc_file import NO_TRANSFORMATION, RECORD, RUNTIME
from pilotage.protocol.files import SITE_VALUE
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import quoted
from pilotage.protocol.workload import UnitSpec, WorkloadSpec

_MARGIN_MINUTES = 5
_EXPRESSED = frozenset({"name", "command", "memory", "cores", "priority", "retries", "runtime", "attributes"})
_EXPRESSED |= {"forward_pipes", "forward_files", "array", "stage", "after", "after_each", "cluster"}
_DEFAULTS = {"gpus": 0, "nodes": 1, "rerun": True, "open": False, "scheduler": "builtin", "binding": "late"}
_HINTS = {
    "after_any": ", since a task runs only if its parents succeed",
    "env": "; start the command with `env NAME=VALUE`",
    "inputs": ", since it does no staging",
    "outputs": ", since it does no staging",
    "max_failures": " in a DAG; give it --max-failures",
}
_SPECIAL = re.compile(r"""[\\'"]""")
_BLANK = re.compile(r"[ \t\r\n]")


def dag_lines(workload: WorkloadSpec) -> list[str]:
    """Raises `Invalid`, naming what PMC cannot express. Clusters are flattened, as a DAG runs in one job."""
    if cause := _inexpressible(workload, frozenset({"name", "units"})):
        raise Invalid(cause)
    outline = Outline(workload.get("units", []))
    for name, spec in outline.specs.items():
        with about(name):
            _check(name, spec)
    units = [(entry, unit) for entry, _, unit in single_units(outline)]
    stages: dict[str, list[str]] = {}
    for _, unit in units:
        if "stage" in unit:
            stages.setdefault(unit["stage"], []).append(unit["name"])
    count = 0
    for entry, unit in units:
        with about(entry):
            count += sum(len(stages.get(name, [name])) for name in unit.get("after", ()))
            check_edges(count)

    tasks, edges = [], [""]
    for number, (_, unit) in enumerate(units, 1):
        tasks += _task_lines(number, unit)
        parents = (parent for name in unit.get("after", ()) for parent in stages.get(name, [name]))
        edges += (f"EDGE {parent} {unit['name']}" for parent in dict.fromkeys(parents))
    return tasks + edges if count else tasks


def command_line(walltime: float, dag: str) -> str:
    """For a batch job of this many seconds. PMC stops five minutes early, or half way in a short job."""
    minutes = walltime / 60
    limit = max(minutes - _MARGIN_MINUTES, minutes / 2, 0.001)  # 0 would mean no limit
    path = f"./{dag}" if dag.startswith("-") else dag
    return shlex.join(["pegasus-mpi-cluster", "--max-wall-time", _decimal(round(limit, 3)), path])


def _inexpressible(mapping: Mapping[str, Any], expressed: frozenset[str]) -> str | None:
    keys = [
        key for key, v in mapping.items() if key not in expressed and v not in (_DEFAULTS.get(key), [], {})
    ]
    if not keys:
        return None
    return f"PMC cannot express {' or '.join(map(quoted, keys))}{_HINTS.get(keys[-1], '')}"


def _check(name: str, spec: UnitSpec) -> None:
    if cause := _inexpressible(spec, _EXPRESSED):
        raise ValueError(cause)
    if _BLANK.search(name):
        raise ValueError("PMC cannot express a name with a blank")
    for key, value in spec.get("attributes", {}).items():
        if key not in RECORD:
            raise ValueError(
                f"PMC cannot express 'attributes' but those of a #@ record, so not {quoted(key)}"
            )
        if not isinstance(value, str) or not value or _BLANK.search(value):
            raise ValueError(
                f"PMC cannot express attributes.{key} unless it is one word, not {quoted(value)}"
            )
    if sources := [source for source in spec.get("forward_files", ()) if "=" in source]:
        raise ValueError(f"PMC cannot express '=' in a source of 'forward_files', as in {quoted(sources[0])}")
    argv = _argv(spec)
    if not argv[0] or argv[0].startswith("-"):
        raise ValueError(
            f"PMC cannot express the program {quoted(argv[0])}, which is empty or like an option"
        )
    for word in (*argv, *_forwards(spec)):
        if "\n" in word or "\r" in word:
            raise ValueError(f"PMC cannot express a newline in an argument, as in {quoted(word)}")
        if found := SITE_VALUE.search(word):
            raise ValueError(f"PMC cannot express {found[0]}, since it has no sites")
        if "array" in spec and "PILOTAGE_INDEX" in word:
            raise ValueError("PMC does not set PILOTAGE_INDEX; write {{index}} in its place")


def _task_lines(number: int, unit: UnitSpec) -> list[str]:
    record = dict(zip(RECORD, (str(number), NO_TRANSFORMATION, unit["name"]), strict=True))
    record |= unit.get("attributes", {})
    tries = unit["retries"] + 1 if "retries" in unit else None
    numbers = {"-m": unit.get("memory"), "-c": unit.get("cores"), "-p": unit.get("priority"), "-t": tries}
    options = [f"{option} {value}" for option, value in numbers.items() if value is not None]
    words = map(_word, (*_forwards(unit), *_argv(unit)))
    return [
        *([f"{RUNTIME}{_decimal(unit['runtime'])}"] if "runtime" in unit else []),
        " ".join(("#@", *record.values())),
        " ".join(("TASK", unit["name"], *options, *words)),
    ]


def _argv(unit: UnitSpec) -> list[str]:
    command = unit["command"]
    return ["/bin/sh", "-c", command.removesuffix("\n")] if isinstance(command, str) else command


def _forwards(unit: UnitSpec) -> list[str]:
    options = {"-f": unit.get("forward_pipes", {}), "-F": unit.get("forward_files", {})}
    return [word for option, to in options.items() for key in to for word in (option, f"{key}={to[key]}")]


def _decimal(number: float) -> str:
    return f"{max(number, 1e-9):.9f}".rstrip("0").rstrip(".")


def _word(text: str) -> str:
    """A blank goes in quotes, since an escaped one would be trimmed from the end of a line."""
    escaped = _SPECIAL.sub(r"\\\g<0>", text)
    return escaped if text and " " not in text and text.isprintable() else f'"{escaped}"'
