"""Reads a workload file and checks its shape. The service checks names and dependencies."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

from pilotage.formats import pmc_file, wfformat
from pilotage.formats.errors import BadFile
from pilotage.formats.source import FORMATS, Source, text_of
from pilotage.protocol.limits import MAX_NAME_LENGTH
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import CONTROL_CHARACTER, quoted
from pilotage.protocol.workload import WorkloadSpec

_DAG_SUFFIXES = (".dag", ".in", ".pmc")


@dataclass(frozen=True)
class WorkloadFile:
    source: Source
    workload: WorkloadSpec

    @classmethod
    def read(
        cls, path: str | Path, *, as_dag: bool = False, scale: wfformat.Scale | None = None
    ) -> "WorkloadFile":
        """Raises `BadFile`. A workload without a name gets the file's.

        `as_dag` overrules the suffix. With a `scale` the file must be a trace.
        """
        path = Path(path)
        as_dag = as_dag or path.suffix.lower() in _DAG_SUFFIXES
        text = text_of(path, may_be_empty=as_dag)
        if not as_dag and path.suffix.lower() in FORMATS:
            source = Source(path, text, FORMATS[path.suffix.lower()])
        elif as_dag or pmc_file.is_dag(text):
            source = Source(path, text, pmc_file)
        else:
            cause = f"it is no PMC DAG, and a workload file's name ends in one of {', '.join(FORMATS)}"
            raise BadFile.at(path, None, cause)
        workload = _workload_in(source, scale)
        workload.setdefault("name", CONTROL_CHARACTER.sub("?", path.stem)[:MAX_NAME_LENGTH])
        return cls(source, workload)

    @property
    def path(self) -> Path:
        return self.source.path

    def blame(self, refusal: Invalid) -> BadFile:
        """The service's refusal, at the line of the unit that it names."""
        cause = str(refusal)
        named = [
            position
            for position, unit in enumerate(self.workload.get("units", []))
            if cause.startswith(f"unit {quoted(unit.get('name', str(position)))}: ")
        ]
        return self.source.bad(cause, ("units", named[:2][-1]) if named else ())  # a duplicate: the second


def read(path: str | Path) -> WorkloadSpec:
    """The workload in a JSON, TOML or YAML file, a PMC DAG or a WfFormat trace. Raises `BadFile`."""
    return WorkloadFile.read(path).workload


def _workload_in(source: Source, scale: wfformat.Scale | None) -> WorkloadSpec:
    document = source.parse()
    if not isinstance(document, dict):
        raise source.bad(f"a workload is a mapping with the key 'units', not {quoted(document)}")
    if wfformat.is_trace(document):
        return wfformat.replay(source, document, scale or wfformat.Scale())
    if scale:
        raise source.bad("it is no WfFormat trace, so it cannot be scaled")
    if source.format is pmc_file:  # which checks as it reads, at a fraction of the cost
        return cast(WorkloadSpec, document)
    workload = source.checked(WorkloadSpec, document)
    if not (workload.get("units") or workload.get("open")):
        raise source.bad("it holds no units")
    return workload
