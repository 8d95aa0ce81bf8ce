"""Reads a workload file and checks its shape. The service checks names and dependencies."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pydantic import TypeAdapter, ValidationError

from pilotage.formats import json_file, toml_file, yaml_file
from pilotage.formats.errors import BadFile, Malformed, Place
from pilotage.protocol.limits import MAX_DOCUMENT_BYTES, MAX_NAME_LENGTH
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import CONTROL_CHARACTER, quoted
from pilotage.protocol.validation import validate
from pilotage.protocol.workload import WorkloadSpec


class Format(Protocol):
    def parse(self, text: str) -> Any:
        """The document. Raises `Malformed`."""

    def lines(self, text: str) -> dict[Place, int]:
        """The line of each unit and key, as far as it can be known. Asked only after an error."""


FORMATS: dict[str, Format] = {".json": json_file, ".toml": toml_file, ".yaml": yaml_file, ".yml": yaml_file}


@dataclass(frozen=True)
class WorkloadFile:
    path: Path
    text: str
    workload: WorkloadSpec

    @classmethod
    def read(cls, path: str | Path) -> "WorkloadFile":
        """Raises `BadFile`. A workload without a name gets the file's."""
        path = Path(path)
        text = _text_of(path)
        try:
            document = _format_of(path).parse(text)
        except Malformed as error:
            raise _bad(path, error.line, error) from None
        except (RecursionError, ValueError) as error:  # endless nesting, or a number of endless digits
            raise _bad(path, None, error) from None
        if not isinstance(document, dict):
            raise _bad(path, None, f"a workload is a mapping with the key 'units', not {quoted(document)}")
        try:
            workload = check(document)
        except Invalid as error:
            assert isinstance(error.__cause__, ValidationError)
            first = min(error.__cause__.errors(), key=lambda problem: problem["type"] == "missing")
            raise _bad(path, _line_of(path, text, first["loc"]), error) from None
        if not (workload.get("units") or workload.get("open")):
            raise _bad(path, None, "it holds no units")
        workload.setdefault("name", CONTROL_CHARACTER.sub("?", path.stem)[:MAX_NAME_LENGTH])
        return cls(path, text, workload)

    def blame(self, refusal: Invalid) -> BadFile:
        """The service's refusal, at the line of the unit that it names."""
        cause = str(refusal)
        named = [
            position
            for position, unit in enumerate(self.workload.get("units", []))
            if cause.startswith(f"unit {quoted(unit.get('name', str(position)))}: ")
        ]
        line = (
            _line_of(self.path, self.text, ("units", named[:2][-1])) if named else None
        )  # a duplicate: the second
        return _bad(self.path, line, cause)


def read(path: str | Path) -> WorkloadSpec:
    """The workload in a JSON, TOML or YAML file. Raises `BadFile`."""
    return WorkloadFile.read(path).workload


def check(document: dict[str, Any]) -> WorkloadSpec:
    """Raises `Invalid`, in the service's words. TOML's times, as in `timeout = 01:30:00`, count as text."""
    return validate(TypeAdapter(WorkloadSpec), json.dumps(document, default=str).encode())


def _format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise Malformed(f"a workload file's name ends in one of {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
        if len(content) > MAX_DOCUMENT_BYTES:
            raise _bad(path, None, f"it is larger than {MAX_DOCUMENT_BYTES // 2**20} MiB")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise _bad(path, None, error.strerror) from None
    except UnicodeDecodeError as error:
        raise _bad(
            path, content.count(b"\n", 0, error.start) + 1, "it is not UTF-8 text; save it as that"
        ) from None
    if not text.strip():
        raise _bad(path, None, "it is empty")
    return text


def _line_of(path: Path, text: str, place: Place) -> int | None:
    """The line of this place, or of the nearest around it."""
    lines = _format_of(path).lines(text)
    return next((lines[place[:depth]] for depth in range(len(place), 0, -1) if place[:depth] in lines), None)


def _bad(path: Path, line: int | None, cause: object) -> BadFile:
    return BadFile(f"{path}:{line}: {cause}" if line else f"{path}: {cause}")
