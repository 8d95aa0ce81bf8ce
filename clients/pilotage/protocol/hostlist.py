"""Lists of host names, written as in Flux RFC 29: `node[01-04,9],login1`.

Order and repeats are kept. As in Flux, zero padding belongs to each element of a bracket, and as
in Slurm, a name may hold several brackets.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, product
from math import prod

from pilotage.protocol.limits import MAX_HOST_LENGTH, MAX_NODES, MAX_PARTS
from pilotage.protocol.text import CONTROL_CHARACTER, quoted

_PATTERN = re.compile(r"(?:[^\[\],]++|\[[^\[\]]*+\])++|[\[\]]")
_PLAIN = re.compile(rf"[\w.-]{{1,{MAX_HOST_LENGTH}}}")
_BRACKET = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r" *([0-9]{1,19})(?:-([0-9]{1,19}))? *")
_DIGITS = "0123456789"


@dataclass(slots=True)
class _Run:
    first: int
    last: int
    width: int

    def __str__(self) -> str:
        first = f"{self.first:0{self.width}}"
        return first if self.first == self.last else f"{first}-{self.last:0{self.width}}"


def expand(text: str, *, most: int = MAX_NODES) -> list[str]:
    """The hosts that a hostlist names."""
    if most and _PLAIN.fullmatch(text):
        return [text]
    if CONTROL_CHARACTER.search(text):
        raise ValueError(f"the hostlist {quoted(text)} holds a control character")
    if text.count(",") >= MAX_PARTS:
        raise ValueError(f"the hostlist {quoted(text)} has more than {MAX_PARTS:,} parts")
    hosts: list[str] = []
    for match in _PATTERN.finditer(text):
        if match[0] in ("[", "]"):
            raise ValueError(f"mismatched or nested brackets in the hostlist {quoted(text)}")
        if pattern := match[0].strip():
            hosts += _expand_pattern(pattern, most - len(hosts), most)
    return hosts


def _expand_pattern(pattern: str, room: int, most: int) -> list[str]:
    parts = _BRACKET.split(pattern, maxsplit=MAX_HOST_LENGTH)
    fixed, brackets = parts[::2], [_runs(inner, pattern) for inner in parts[1::2]]
    name = "".join(fixed)
    if " " in name:
        raise ValueError(f"{quoted(pattern)} holds a space; separate hosts with commas")
    digits = sum(max(max(run.width, len(str(run.last))) for run in runs) for runs in brackets)
    if len(name) + digits > MAX_HOST_LENGTH:
        raise ValueError(f"the host name {quoted(pattern)} is longer than {MAX_HOST_LENGTH} characters")
    if prod(sum(run.last - run.first + 1 for run in runs) for runs in brackets) > room:
        raise ValueError(f"the hostlist holds more than {most:,} hosts at {quoted(pattern)}")
    if not brackets:
        return fixed
    choices = [
        [str(number).zfill(run.width) + tail for run in runs for number in range(run.first, run.last + 1)]
        for runs, tail in zip(brackets, fixed[1:], strict=True)
    ]
    return list(map("".join, product(fixed[:1], *choices)))


def _runs(inner: str, pattern: str) -> list[_Run]:
    runs = []
    for element in inner.split(","):
        match = _RANGE.fullmatch(element)
        if not match:
            raise ValueError(f"{quoted(element)} in {quoted(pattern)} is neither a number nor a range")
        run = _Run(int(match[1]), int(match[2] or match[1]), len(match[1]))
        if run.first > run.last:
            raise ValueError(f"the range {quoted(element)} in {quoted(pattern)} runs backwards")
        runs.append(run)
    return runs


def compress(hosts: Iterable[str]) -> str:
    """The hostlist that Flux writes for these hosts, in their order."""
    names = list(hosts)
    return names[0] if len(names) == 1 else ",".join(_patterns(_split(host, "") for host in names))


def summarise(hosts: Iterable[str]) -> str:
    """A short hostlist for people: sorted, without repeats, and folded before a suffix (`n[1-9].lan`)."""
    names = {_split_last_number(host) for host in hosts}
    return ",".join(_patterns(sorted(names, key=lambda n: (n[0], n[2], len(n[1]), n[1]))))


def _split(stem: str, suffix: str) -> tuple[str, str, str]:
    prefix = stem.rstrip(_DIGITS)
    number = stem[len(prefix) :]
    return (prefix, number, suffix) if 0 < len(number) <= 19 else (stem + suffix, "", "")


def _split_last_number(host: str) -> tuple[str, str, str]:
    if host[-1] in _DIGITS:
        return _split(host, "")
    end = max(map(host.rfind, _DIGITS)) + 1
    return _split(host[:end], host[end:])


def _patterns(names: Iterable[tuple[str, str, str]]) -> Iterator[str]:
    for (prefix, numbered, suffix), group in groupby(names, key=lambda n: (n[0], bool(n[1]), n[2])):
        numbers = [number for _, number, _ in group]
        if not numbered or len(numbers) == 1:
            yield from (prefix + number + suffix for number in numbers)
            continue
        runs: list[_Run] = []
        for number in numbers:
            if runs and number == str(runs[-1].last + 1).zfill(runs[-1].width):
                runs[-1].last += 1
            else:
                runs.append(_Run(int(number), int(number), len(number)))
        yield f"{prefix}[{','.join(map(str, runs))}]{suffix}"
