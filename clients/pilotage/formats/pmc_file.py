"""Reads the DAG files of pegasus-mpi-cluster (PMC). docs/formats.md has the rules."""

import gc
import math
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import Any

from pilotage.formats.errors import Malformed, Place
from pilotage.formats.graph import Cycle, parents_first
from pilotage.protocol import limits, quantities
from pilotage.protocol.text import CONTROL_CHARACTER, quoted
from pilotage.protocol.workload import UnitSpec, WorkloadSpec

TRANSFORMATION = "Transformation"
RECORD = ("PegasusId", TRANSFORMATION, "DaxId")  # the attributes that hold the fields of a `#@` line
NO_TRANSFORMATION = "pilotage::unit"  # in the record that is written for a unit without these
RUNTIME = "#pilotage runtime "  # a comment to PMC

_KEYS = {
    option: key
    for key, options in {
        "memory": ("-m", "--request-memory"),
        "cores": ("-c", "--request-cpus"),
        "retries": ("-t", "--tries"),
        "priority": ("-p", "--priority"),
        "forward_pipes": ("-f", "--pipe-forward"),
        "forward_files": ("-F", "--file-forward"),
    }.items()
    for option in options
}
_RANGES = {
    "memory": (0, 2**40),
    "cores": (0, limits.MAX_DEVICES),
    "retries": (0, limits.MAX_RETRIES + 1),
    "priority": (-(2**31), 2**31 - 1),
}
_BLANK = " \t\r"
_BLANKS = re.compile(f"[{_BLANK}]+")
_PIECE = re.compile(rf"""\\(.)|(['"])|([{_BLANK}]+)|([^\\'"{_BLANK}]+|\\)""")
_WHOLE = re.compile(r"[-+]?[0-9]+")
_REAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_BLOCK = 2**20  # characters that are split into lines at once


def parse(text: str, id_key: str | None = None) -> WorkloadSpec:
    """The workload, which has no name and may have no units. Raises `Malformed`.

    With `id_key`, a `#@` line gives only its id, under that key: a million whole ones take 300 MB more.
    """
    for flaw, cause in (("\0", "it holds a NUL"), ("\r(?:TASK|EDGE)", "a line ends in CR alone, not in LF")):
        if found := re.search(flaw, text):
            raise Malformed(cause, text.count("\n", 0, found.start()) + 1)
    collects = gc.isenabled()
    gc.disable()  # it would search a million new units for garbage, again and again
    try:
        return {"units": _Reader(text, id_key).read()}
    finally:
        if collects:
            gc.enable()


def lines(text: str) -> dict[Place, int]:
    numbers = (number for number, line in records(text) if line.startswith("TASK"))
    return {("units", position): number for position, number in enumerate(numbers)}


def is_dag(text: str) -> bool:
    """Whether the first line that is no comment is one of PMC's."""
    first = next((line for _, line in records(text) if not line.startswith("#")), "")
    return first.startswith(("TASK", "EDGE"))


def split(text: str) -> list[str]:
    """PMC's words: either quote closes the other, closing one ends the word, and a backslash escapes."""
    if text.isprintable() and "\\" not in text:
        if '"' not in text and "'" not in text:
            return text.split()
        if len(parts := text.replace("'", '"').split('"')) == 3 and parts[0].endswith(" "):
            return [*parts[0].split(), parts[1], *parts[2].split()]
    words: list[str] = []
    word: list[str] = []
    in_quotes = False
    for escaped, quote, blanks, plain in _PIECE.findall(text):
        if (quote and in_quotes) or (blanks and word and not in_quotes):
            words.append("".join(word))
            word = []
        elif escaped or plain or (blanks and in_quotes):
            word.append(escaped or plain or blanks)
        in_quotes ^= bool(quote)
    return [*words, "".join(word)] if word else words


def records(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, trimmed, with their numbers."""
    numbers, start = count(1), 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text) + 1
        for line, number in zip(text[start : end - 1].split("\n"), numbers, strict=False):
            if record := line.strip(_BLANK):
                yield number, record
        start = end


def _fields(line: str, splits: int) -> list[str]:
    """Python takes more characters for blanks than PMC does, but none of these is printable."""
    return line.split(None, splits) if line.isprintable() else _BLANKS.split(line, splits)


class _Reader:
    def __init__(self, text: str, id_key: str | None) -> None:
        self._text, self._id_key = text, id_key
        self._units: dict[str, UnitSpec] = {}
        self._next: dict[str, Any] = {}  # keys for the next task
        self._early_edges: list[tuple[int, str, str]] = []

    def read(self) -> list[UnitSpec]:
        number = 0
        try:
            for number, line in records(self._text):
                if line.startswith("TASK"):
                    self._add_task(line)
                elif line.startswith("EDGE"):
                    self._add_edge(line, number)
                elif line.startswith("#@"):
                    self._add_record(line)
                elif line.startswith(RUNTIME):
                    self._next["runtime"] = _runtime(line.removeprefix(RUNTIME))
                elif not line.startswith("#"):
                    raise ValueError(f"a line starts with TASK, EDGE or #, in capitals, not {quoted(line)}")
            for number, parent, child in self._early_edges:  # noqa: B007
                if missing := [name for name in (parent, child) if name not in self._units]:
                    raise ValueError(f"there is no task {quoted(missing[0])}")
                self._units[child].setdefault("after", []).append(parent)
        except ValueError as error:
            raise Malformed(str(error), number) from None
        self._check_edges()
        return list(self._units.values())

    def _add_task(self, line: str) -> None:
        fields = _fields(line, 2)
        if len(fields) < 3:
            raise ValueError(f"a TASK takes a name and a command, not {quoted(line)}")
        name, words = fields[1], split(fields[2])
        unit: Any = {"name": name, "command": words}
        try:
            if name in self._units:
                raise ValueError("an earlier task has this name")
            if len(name) > limits.MAX_NAME_LENGTH:
                raise ValueError(f"a name has at most {limits.MAX_NAME_LENGTH} characters")
            if not name.isprintable() and CONTROL_CHARACTER.search(name):
                raise ValueError("its name holds a control character")
            if len(self._units) == limits.MAX_UNITS:
                raise ValueError(f"a workload may have at most {limits.MAX_UNITS:,} units")
            if words and words[0].startswith("-"):
                words = _take_options(words, unit)
            if not (words and words[0]):
                raise ValueError("it names no program")
            if len(line) > limits.MAX_TEXT_LENGTH and max(map(len, words)) > limits.MAX_TEXT_LENGTH:
                raise ValueError(f"an argument has at most {limits.MAX_TEXT_LENGTH:,} characters")
        except ValueError as error:
            raise ValueError(f"task {quoted(name)}: {error}") from None
        words[0] = sys.intern(words[0])
        unit["command"] = words[:]  # a copy has no room to spare
        if self._next:
            unit.update(self._next)
            self._next.clear()
        self._units[name] = unit

    def _add_edge(self, line: str, number: int) -> None:
        fields = _fields(line, 2)
        if len(fields) < 3:
            raise ValueError(f"an EDGE takes a parent and a child, not {quoted(line)}")
        parent, child = self._units.get(fields[1]), self._units.get(fields[2])
        if not (parent and child):
            self._early_edges.append((number, fields[1], fields[2]))
        elif "after" in child:
            child["after"].append(parent["name"])
        else:
            child["after"] = [parent["name"]]  # with no room to spare

    def _add_record(self, line: str) -> None:
        fields = _fields(line, 4)[1:]
        if len(fields) < len(RECORD):
            raise ValueError(f"a #@ record takes an id, a transformation and a DAX id, not {quoted(line)}")
        if self._id_key:
            self._next[self._id_key] = fields[0]
        elif fields[1] == NO_TRANSFORMATION:
            self._next.pop("attributes", None)
        else:
            self._next["attributes"] = dict(zip(RECORD, fields, strict=False))

    def _check_edges(self) -> None:
        parents = {name: unit["after"] for name, unit in self._units.items() if "after" in unit}
        for after in parents.values():
            if len(after) > 1:
                after[:] = dict.fromkeys(after)
        try:
            parents_first(parents)
        except Cycle as cycle:
            edges = set(zip(cycle.members, cycle.members[1:], strict=False))
            listed = ((n, line) for n, line in records(self._text) if line.startswith("EDGE"))
            last = max(n for n, line in listed if tuple(_fields(line, 2)[1:]) in edges)
            raise Malformed(str(cycle), last) from None


def _take_options(words: list[str], unit: dict[str, Any]) -> list[str]:
    """Sets their keys, and gives the words that are left."""
    at = 0
    while at < len(words) and (option := words[at]).startswith("-"):
        if not (key := _KEYS.get(option)):
            raise ValueError(f"unknown option {quoted(option)}; -m -c -t -p -f and -F take the next word")
        if at + 1 == len(words):
            raise ValueError(f"{option} lacks its value")
        value, at = words[at + 1], at + 2
        if key in _RANGES:
            unit[key] = _number(option, key, value)
        else:
            source, _, destination = value.partition("=")
            if not (source and destination):
                form = "VAR=FILE" if key == "forward_pipes" else "SRC=DEST"
                raise ValueError(f"{option} takes {form}, not {quoted(value)}")
            unit.setdefault(key, {})[source] = destination
    if unit.get("memory") == 0:
        del unit["memory"]
    return words[at:]


def _runtime(text: str) -> float:
    if not 0 < (runtime := quantities.seconds(text)) <= 1e9:
        raise ValueError(f"a runtime is above 0 and at most 1,000,000,000 s, not {quoted(text)}")
    return runtime


@lru_cache(4096)
def _number(option: str, key: str, value: str) -> int:
    """As in PMC, what follows the number is ignored; but not where that changes a size."""
    least, most = _RANGES[key]
    found = (_REAL if key in ("memory", "cores") else _WHOLE).match(value.strip())
    if not found or not least <= float(found[0]) <= most:
        raise ValueError(f"{option} takes a number from {least:,} to {most:,}, not {quoted(value)}")
    number = math.ceil(float(found[0]))
    if key == "memory" and found.string[found.end() :].strip().lower() not in ("", "m", "mb", "mib"):
        raise ValueError(
            f"PMC would read {option} {quoted(value)} as {number:,} MB; give megabytes, with no unit"
        )
    return max(1, number) if key == "cores" else max(0, number - 1) if key == "retries" else number
