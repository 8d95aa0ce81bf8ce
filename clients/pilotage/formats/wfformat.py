"""Makes a workload that replays a WfFormat trace: units sleep, and pass on files, as its tasks did."""

import math
import re
from collections import Counter
from collections.abc import Container, Iterable
from typing import Annotated, Any, NamedTuple, NotRequired, cast

from pydantic import Field
from typing_extensions import TypedDict

from pilotage.formats.graph import Cycle, parents_first
from pilotage.formats.pmc_file import TRANSFORMATION
from pilotage.formats.source import Source
from pilotage.protocol.files import FILE_SIZES
from pilotage.protocol.limits import MAX_BLOB_BYTES, MAX_DEVICES
from pilotage.protocol.text import printable, quoted
from pilotage.protocol.workload import UnitSpec, WorkloadSpec

VERSIONS = ("1.5", "1.6")

_FOLDER = "replayed"
# Takes the seconds, then a size and a path for each file. Random bytes, as equal files are stored only once.
_SCRIPT = (
    f'sleep "$1" & shift; mkdir -p {_FOLDER}; '
    'while [ $# -gt 0 ]; do head -c "$1" /dev/urandom > "$2" || exit; shift 2; done; wait $!'
)
_SHORTEST, _LONGEST = 0.001, 1e9  # seconds
_ODD = re.compile(r"[^A-Za-z0-9_.#-]")
_NAME_LENGTH = 240  # leaves room for a number
_TASKS = ("workflow", "specification", "tasks")


class Scale(NamedTuple):
    """Factors for runtimes, and for the sizes of files."""

    time: float = 1.0
    size: float = 1.0


class _Task(TypedDict):
    id: Annotated[str, Field(min_length=1)]
    name: NotRequired[str]
    parents: list[str]
    children: list[str]
    inputFiles: NotRequired[list[str]]
    outputFiles: NotRequired[list[str]]


class _File(TypedDict):
    id: str
    sizeInBytes: Annotated[float, Field(ge=0, le=2**63)]


class _Specification(TypedDict):
    tasks: Annotated[list[_Task], Field(min_length=1)]
    files: NotRequired[list[_File]]


class _Command(TypedDict, total=False):
    program: str | None


class _Run(TypedDict):
    id: str
    runtimeInSeconds: Annotated[float, Field(ge=0, le=_LONGEST)]
    coreCount: NotRequired[Annotated[float, Field(ge=0, le=MAX_DEVICES)] | None]
    command: NotRequired[_Command | None]


class _Execution(TypedDict):
    tasks: list[_Run]


class _Workflow(TypedDict):
    specification: _Specification
    execution: _Execution


class _Trace(TypedDict):
    workflow: _Workflow


def is_trace(document: dict[str, Any]) -> bool:
    return "units" not in document and ("workflow" in document or "schemaVersion" in document)


def replay(source: Source, document: dict[str, Any], scale: Scale) -> WorkloadSpec:
    """Raises `BadFile`."""
    if str(version := document.get("schemaVersion")).strip() not in VERSIONS:
        found = "gives no schemaVersion" if version is None else f"is of version {quoted(version)}"
        cause = f"this WfFormat trace {found}, and only {' and '.join(VERSIONS)} can be replayed"
        raise source.bad(cause, ("schemaVersion",))
    return {"units": _Replay(source, source.checked(_Trace, document)["workflow"], scale).units()}


class _Replay:
    def __init__(self, source: Source, workflow: _Workflow, scale: Scale) -> None:
        self._source, self._scale = source, scale
        self._tasks = workflow["specification"]["tasks"]
        self._runs = {run["id"]: run for run in workflow["execution"]["tasks"]}
        self._sizes = {file["id"]: file["sizeInBytes"] for file in workflow["specification"].get("files", ())}
        self._names = _plain_names(task["id"] for task in self._tasks)
        self._makers: dict[str, list[str]] = {}
        for task in self._tasks:
            for file in task.get("outputFiles", ()):
                self._makers.setdefault(file, []).append(task["id"])
        self._paths = {file: f"{_FOLDER}/{name}" for file, name in _plain_names(self._makers).items()}
        self._edges_down = {(task["id"], child) for task in self._tasks for child in task["children"]}
        self._edges_up = {(parent, task["id"]) for task in self._tasks for parent in task["parents"]}

    def units(self) -> list[UnitSpec]:
        units: dict[str, UnitSpec] = {}
        for position, task in enumerate(self._tasks):
            try:
                self._check(task, units)
                units[self._names[task["id"]]] = self._unit(task)
            except ValueError as error:
                raise self._source.bad(f"task {quoted(task['id'])}: {error}", (*_TASKS, position)) from None
        try:
            _put_the_critical_path_first(units)
        except Cycle as cycle:
            raise self._source.bad(cycle, (*_TASKS, list(units).index(cycle.members[0]))) from None
        return list(units.values())

    def _check(self, task: _Task, earlier: Container[str]) -> None:
        id = task["id"]
        if self._names[id] in earlier:
            raise ValueError("an earlier task has this id")
        if id not in self._runs:
            raise ValueError("workflow.execution.tasks has no runtime for it")
        for other in (*task["parents"], *task["children"]):
            if other not in self._names:
                raise ValueError(f"there is no task {quoted(other)}")
        for parent in task["parents"]:
            if (parent, id) not in self._edges_down:
                raise ValueError(f"its parent {quoted(parent)} does not have it among its children")
        for child in task["children"]:
            if (id, child) not in self._edges_up:
                raise ValueError(f"its child {quoted(child)} does not have it among its parents")

    def _unit(self, task: _Task) -> UnitSpec:
        run = self._runs[task["id"]]
        seconds = round(run["runtimeInSeconds"] * self._scale.time, 4)
        if seconds > _LONGEST:
            raise ValueError(f"at this scale it runs for more than {_LONGEST:,.0f} s")
        sizes = {self._paths[file]: self._size(file) for file in task.get("outputFiles", ())}
        command = ["sleep", f"{seconds:.4f}"]
        if sizes:
            files = (word for path, size in sizes.items() for word in (str(size), path))
            command = ["/bin/sh", "-c", _SCRIPT, "replay", command[1], *files]
        inputs = {file: maker for file in task.get("inputFiles", ()) if (maker := self._maker(task, file))}
        unit = {
            "name": self._names[task["id"]],
            "command": command,
            "cores": math.ceil(run.get("coreCount") or 1),
            "runtime": max(seconds, _SHORTEST),
            "after": [self._names[id] for id in dict.fromkeys((*task["parents"], *inputs.values()))],
            "inputs": [f"{self._names[maker]}:{self._paths[file]}" for file, maker in inputs.items()],
            "outputs": list(sizes),
            "attributes": {TRANSFORMATION: _transformation(task, run), FILE_SIZES: sizes},
        }
        return cast(UnitSpec, {key: value for key, value in unit.items() if value})

    def _size(self, file: str) -> int:
        if file not in self._sizes:
            raise ValueError(f"workflow.specification.files has no size for its output {quoted(file)}")
        if (size := math.ceil(self._sizes[file] * self._scale.size)) > MAX_BLOB_BYTES:
            raise ValueError(f"its output {quoted(file)} is too large to stage; give a smaller --size-scale")
        return size

    def _maker(self, task: _Task, file: str) -> str | None:
        """Of several that write one file, a parent. None for a file that came from outside the workflow."""
        makers = self._makers.get(file, [])
        parent = next((maker for maker in makers if (maker, task["id"]) in self._edges_up), None)
        return parent or (makers[0] if len(makers) == 1 and makers[0] != task["id"] else None)


def _plain_names(ids: Iterable[str]) -> dict[str, str]:
    """Ids may be absolute paths, and hold what `inputs` gives a meaning."""
    names, taken, clashes = dict[str, str](), set[str](), Counter[str]()
    for id in dict.fromkeys(ids):
        name = stem = _ODD.sub("_", id.lstrip("/"))[-_NAME_LENGTH:]
        while name in taken or not name.strip("."):
            clashes[stem] += 1
            name = f"{stem}-{clashes[stem]}"
        names[id] = name
        taken.add(name)
    return names


def _transformation(task: _Task, run: _Run) -> str:
    """Nextflow records a whole script as the program, and the kind of task as its name."""
    program = (run.get("command") or {}).get("program") or ""
    kind = program if len(program.split()) == 1 else task.get("name", "")
    return "_".join(printable(word) for word in kind.split())[-_NAME_LENGTH:]


def _put_the_critical_path_first(units: dict[str, UnitSpec]) -> None:
    """The longer the path from a unit's start to the end of the workflow, the higher its priority."""
    paths = {name: unit["runtime"] for name, unit in units.items()}
    for name in reversed(parents_first({name: unit.get("after", []) for name, unit in units.items()})):
        for parent in units[name].get("after", ()):
            paths[parent] = max(paths[parent], units[parent]["runtime"] + paths[name])
    priorities = {path: priority for priority, path in enumerate(sorted(set(paths.values())))}
    for name, unit in units.items():
        unit["priority"] = priorities[paths[name]]
