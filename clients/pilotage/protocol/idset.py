"""Sets of small integers, written as in Flux RFC 22: `0-3,7`."""

import re
from collections.abc import Iterable, Iterator
from typing import Self

from pyroaring import BitMap

from pilotage.protocol.limits import MAX_ID, MAX_NODES, MAX_PARTS
from pilotage.protocol.text import quoted

_RANGE = re.compile(r"([0-9]+)(?:-([0-9]+))?")


class IdSet(BitMap):
    """A compressed set of ids with the usual set algebra. `str()` writes it as Flux does."""

    @classmethod
    def parse(cls, text: str, *, most: int = MAX_NODES) -> Self:
        """Read an idset from a document: ascending, with no overlap, spaces or leading zeros."""
        ranges: list[tuple[int, int]] = []
        for element in _elements(text):
            first, last = _bounds(element)
            if element != _written(first, last):
                raise ValueError(f"{quoted(element)} in an idset must be written {_written(first, last)}")
            if ranges and first <= ranges[-1][1]:
                raise ValueError(f"{quoted(element)} is out of order in the idset {quoted(text)}")
            ranges.append((first, last))
        return cls._of_ranges(ranges, text, most)

    @classmethod
    def parse_typed(cls, text: str, *, most: int = MAX_NODES) -> Self:
        """Read an idset as a person types it: any order, overlap, and spaces around commas."""
        elements = (element.strip() for element in _elements(text.strip()))
        return cls._of_ranges(sorted(_bounds(element) for element in elements if element), text, most)

    @classmethod
    def _of_ranges(cls, ranges: Iterable[tuple[int, int]], text: str, most: int) -> Self:
        ids, count, end = cls(), 0, 0
        for first, last in ranges:
            start, end = max(first, end), max(last + 1, end)
            count += end - start
            if count > most:
                raise ValueError(f"the idset {quoted(text)} holds more than {most:,} ids")
            ids.add_range(start, end)
        return ids

    def ranges(self) -> Iterator[tuple[int, int]]:
        """The first and last id of each run, at a cost that follows the runs and not the ids."""
        return zip(self - self.shift(1), self - self.shift(-1), strict=True)

    def __str__(self) -> str:
        if len(self) == 1:
            return str(self.min())
        return ",".join([_written(first, last) for first, last in self.ranges()])

    def __repr__(self) -> str:
        return f"IdSet.parse({str(self)!r})"


def _written(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def _elements(text: str) -> Iterator[str]:
    inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    if "[" in inner or "]" in inner:
        raise ValueError(f"mismatched or nested brackets in the idset {quoted(text)}")
    if inner.count(",") >= MAX_PARTS:
        raise ValueError(f"the idset {quoted(text)} has more than {MAX_PARTS:,} parts")
    return filter(None, inner.split(","))


def _bounds(element: str) -> tuple[int, int]:
    match = _RANGE.fullmatch(element)
    if not match:
        raise ValueError(f"{quoted(element)} is neither an id nor a range such as 0-3")
    if len(element) > 64 or (last := int(match[2] or match[1])) > MAX_ID:
        raise ValueError(f"{quoted(element)} is past the largest id, {MAX_ID}")
    first = int(match[1])
    if first > last:
        raise ValueError(f"the range {quoted(element)} runs backwards")
    return first, last
