"""YAML, without its guesses: a value is the text that was written, unless its key takes a number or a flag.

So `command: true` names a program, `1:30:00` is a time, and `007` and `1.10` reach a command unchanged.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml

from pilotage.formats.errors import Malformed, Place, near
from pilotage.protocol.limits import MAX_DOCUMENT_BYTES, MAX_YAML_DEPTH
from pilotage.protocol.text import quoted

_NOTHING = ("", "~", "null", "Null", "NULL")
_VALUE_BYTES = 16  # what a value counts for beyond its text, so that a bomb of empty lists is one too


class DuplicateKey(Malformed):
    pass


def parse(text: str) -> Any:
    """Numbers and flags are still text: the shape that the document is checked against converts them."""
    return _Builder(text).build()


def lines(text: str) -> dict[Place, int]:
    found: dict[Place, int] = {}
    with suppress(Malformed):  # of a JSON file, for the little that is JSON and not YAML
        _Builder(text, found).build()
    return found


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> Malformed:
    """A bad token is blamed where it starts, since the scanner may notice it many lines later."""
    mark, start, cause = error.problem_mark, error.context_mark, f"not valid YAML: {error.problem}"
    if start and isinstance(error, yaml.scanner.ScannerError):
        mark = start
    elif start:
        cause += f" {error.context} from line {start.line + 1}"
    if not mark:
        return Malformed(cause)
    return Malformed(cause + near(text, mark.line + 1, mark.column + 1), mark.line + 1)


def _typed(text: str) -> str | float:
    """An attribute without quotes is a number or a flag where JSON would read it as one."""
    if re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,19})(\.[0-9]+)?(e[-+]?[0-9]{1,2})?", text.lower()):
        value: float = json.loads(text.lower())
        return value
    return text


@dataclass
class _Open:
    """A list or a mapping whose end is yet to come."""

    value: Any
    place: Place
    anchor: str | None
    size_before: int
    height: int = 1  # of the nesting in it, with each alias written out
    key: str | None = None  # read, and waiting for its value


class _Builder:
    """Builds from the parser's events. PyYAML's own loader keeps no lines, and lets a key come twice."""

    def __init__(self, text: str, lines: dict[Place, int] | None = None) -> None:
        self._text, self._lines = text, lines
        self._open = [_Open([], (), None, 0)]  # the list of documents
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = 0  # with each alias written out
        self._line = 1

    def build(self) -> Any:
        try:
            for event in yaml.parse(self._text, yaml.CBaseLoader):
                self._line = event.start_mark.line + 1 if event.start_mark else self._line
                self._take(event)
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, self._text) from None
        except yaml.reader.ReaderError as error:
            line = self._text.encode().count(b"\n", 0, error.position) + 1
            raise Malformed(f"not valid YAML: {error.reason}", line) from None
        return next(iter(self._open[0].value), None)

    def _take(self, event: yaml.Event) -> None:
        if (tag := getattr(event, "tag", None)) not in (None, "tag:yaml.org,2002:str"):
            raise self._error(f"YAML reads {quoted(tag)} as a tag; put the value in quotes")
        if isinstance(event, yaml.ScalarEvent):
            self._begin()
            self._add(self._scalar(event), len(event.value) + _VALUE_BYTES, 0, event.anchor)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(f"no anchor {quoted(event.anchor)} ends before this alias")
            self._begin()
            self._add(*self._anchors[event.anchor], None)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._check_depth(1)
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self._open.append(_Open(empty, self._begin(), event.anchor, self._size))
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = self._open.pop()
            size, self._size = self._size - ended.size_before + _VALUE_BYTES, ended.size_before
            self._add(self._merged(ended.value), size, ended.height, ended.anchor)

    def _check_depth(self, more: int) -> None:
        if len(self._open) - 1 + more > MAX_YAML_DEPTH:
            raise self._error(f"lists and mappings nest too deeply: more than {MAX_YAML_DEPTH} levels")

    def _begin(self) -> Place:
        """The place of the value that starts here."""
        parent = self._open[-1]
        if len(self._open) == 1:
            if parent.value:
                raise self._error("a file holds one workload, and a second document starts here")
            return ()
        place = (*parent.place, len(parent.value) if isinstance(parent.value, list) else parent.key or "")
        if self._lines is not None:
            self._lines.setdefault(place, self._line)
        return place

    def _scalar(self, event: yaml.ScalarEvent) -> str | float | None:
        """A key of a workload or a unit that has no value is an error, and not a file named `null`."""
        parent = self._open[-1]
        is_value = parent.key is not None or isinstance(parent.value, list)
        if is_value and not event.style and parent.place[2:3] == ("attributes",):
            return _typed(event.value)
        is_setting = parent.key is not None and len(parent.place) <= 2
        return None if is_setting and not event.style and event.value in _NOTHING else event.value

    def _add(self, value: Any, size: int, height: int, anchor: str | None) -> None:
        self._size += size
        if self._size > MAX_DOCUMENT_BYTES:
            raise self._error(
                f"with its aliases written out, it is larger than {MAX_DOCUMENT_BYTES // 2**20} MiB"
            )
        if anchor:
            self._anchors[anchor] = value, size, height
        parent = self._open[-1]
        if height >= parent.height:
            self._check_depth(height)
            parent.height = height + 1
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is not None:
            parent.value[parent.key], parent.key = value, None
        elif not isinstance(value, str):
            raise self._error("a key must be text; put a value that starts with {{index}} in quotes")
        elif value in parent.value:
            raise self._error(f"duplicate key {quoted(value)}", DuplicateKey)
        else:
            parent.key = value
            self._begin()

    def _merged(self, value: Any) -> Any:
        """`<<: *other` fills in the keys that a mapping lacks."""
        if isinstance(value, dict) and "<<" in value:
            others, inherited = value.pop("<<"), {}
            for other in reversed(others) if isinstance(others, list) else [others]:
                if not isinstance(other, dict):
                    raise self._error(f"'<<' takes mappings, not {quoted(other)}")
                inherited.update(other)
            return inherited | value
        return value

    def _error(self, cause: str, kind: type[Malformed] = Malformed) -> Malformed:
        if (
            len(self._open) > 3
            and self._open[3].place[0] == "units"
            and isinstance(self._open[3].value, dict)
        ):
            unit = self._open[3]
            cause = f"unit {quoted(unit.value.get('name', unit.place[1]))}: {cause}"
        return kind(cause, self._line)
