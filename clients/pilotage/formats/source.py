"""A file that a user wrote, and errors that point into it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pydantic import TypeAdapter, ValidationError

from pilotage.formats import json_file, toml_file, yaml_file
from pilotage.formats.errors import BadFile, Malformed, Place
from pilotage.protocol.limits import MAX_DOCUMENT_BYTES
from pilotage.protocol.problems import Invalid
from pilotage.protocol.validation import validate

T = TypeVar("T")


class Format(Protocol):
    def parse(self, text: str) -> Any:
        """The document. Raises `Malformed`."""

    def lines(self, text: str) -> dict[Place, int]:
        """The line of each unit and key, as far as it can be known. Asked only after an error."""


FORMATS: dict[str, Format] = {".json": json_file, ".toml": toml_file, ".yaml": yaml_file, ".yml": yaml_file}


@dataclass(frozen=True)
class Source:
    """Its methods raise `BadFile`."""

    path: Path
    text: str
    format: Format

    def parse(self) -> Any:
        try:
            return self.format.parse(self.text)
        except Malformed as error:
            raise BadFile.at(self.path, error.line, error) from None
        except (RecursionError, ValueError) as error:  # endless nesting, or a number of endless digits
            raise self.bad(error) from None

    def checked(self, shape: type[T], document: dict[str, Any]) -> T:
        """Errors are in the service's words. TOML's times, as in `timeout = 01:30:00`, count as text."""
        encoded = json.dumps(document, default=str).encode()
        try:
            return validate(TypeAdapter(shape), encoded, strict=self.format is not yaml_file)
        except Invalid as error:
            if not isinstance(error.__cause__, ValidationError):
                raise self.bad(error) from None
            first = min(error.__cause__.errors(), key=lambda problem: problem["type"] == "missing")
            raise self.bad(error, first["loc"]) from None

    def bad(self, cause: object, place: Place = ()) -> BadFile:
        """An error at the line of this place, or of the nearest around it."""
        lines = self.format.lines(self.text) if place else {}
        around = (place[:depth] for depth in range(len(place), 0, -1))
        return BadFile.at(self.path, next((lines[each] for each in around if each in lines), None), cause)


def text_of(path: Path, *, may_be_empty: bool = False) -> str:
    """Raises `BadFile`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
        if len(content) > MAX_DOCUMENT_BYTES:
            raise BadFile.at(path, None, f"it is larger than {MAX_DOCUMENT_BYTES // 2**20} MiB")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise BadFile.at(path, None, error.strerror) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadFile.at(path, line, "it is not UTF-8 text; save it as that") from None
    if not may_be_empty and (not text or text.isspace()):
        raise BadFile.at(path, None, "it is empty")
    return text
