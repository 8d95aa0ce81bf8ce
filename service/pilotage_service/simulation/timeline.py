"""Draws outcomes as an SVG picture: a panel for each, on one time axis.

A small one has a bar for each attempt. A large one shows busy cores, so that the file stays small.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from itertools import accumulate

from pilotage.protocol.resources import Resources
from pilotage.protocol.text import clipped
from pilotage_service.simulation.model import Outcome, Span

_LEFT, _PLOT, _RIGHT = 130, 840, 30
_MOST_BARS, _MOST_LANES = 5000, 256
_CHART_HEIGHT, _STRIP, _GAP = 120, 3, 5
_HIT, _MISS, _TRANSFER, _IDLE = "#3b7dd8", "#f0a030", "#b3261e", "#f0f1f3"
_LEGEND = {_HIT: "running, with nothing to fetch", _MISS: "running, after a fetch", _TRANSFER: "fetching"}
_TIME_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def draw(title: str, resources: Resources, panels: Sequence[tuple[str, str, Outcome]]) -> str:
    """Each panel has a heading, and a line to go under it."""
    canvas = _Canvas(resources, max(outcome.figures["makespan"] for *_, outcome in panels) or 1.0)
    has_bars = sum(canvas.cores.values()) <= _MOST_LANES and all(
        sum(span.cores * len(span.ranks) for span in outcome.spans) + len(outcome.downloads) <= _MOST_BARS
        for *_, outcome in panels
    )
    canvas.text(20, 28, clipped(title, 80), 'font-size="18" font-weight="bold"')
    for place, (colour, meaning) in enumerate(list(_LEGEND.items())[: 3 if has_bars else 2]):
        canvas.box(20 + 240 * place, 42, 12, 12, colour)
        canvas.text(38 + 240 * place, 52, meaning)
    y = 90.0
    for heading, line, outcome in panels:
        canvas.text(20, y, clipped(heading), 'font-size="13" font-weight="bold"')
        canvas.text(20, y + 17, line)
        y = (canvas.bars if has_bars else canvas.chart)(outcome, y + 28)
        canvas.axis(y)
        y += 55
    width, height = _LEFT + _PLOT + _RIGHT, round(y - 25)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(canvas.parts) + "\n</svg>\n"
    )


class _Canvas:
    """`bars` and `chart` take the top of a panel, and return its bottom."""

    def __init__(self, resources: Resources, seconds: float) -> None:
        self.parts: list[str] = []
        self.cores = {rank: len(kind.cores) for kind, ranks in resources.hardware.items() for rank in ranks}
        self._hosts, self._seconds, self._scale = resources.hosts, seconds, _PLOT / seconds

    def text(self, x: float, y: float, text: str, style: str = "") -> None:
        self.parts.append(f'<text x="{x:.1f}" y="{y:.1f}" {style}>{_as_text(text)}</text>')

    def box(self, x: float, y: float, width: float, height: float, colour: str, tip: str = "") -> None:
        shape = f'rect x="{x:.2f}" y="{y:.2f}" width="{width:.2f}" height="{height:.2f}" fill="{colour}"'
        self.parts.append(f"<{shape}><title>{_as_text(tip)}</title></rect>" if tip else f"<{shape}/>")

    def bars(self, outcome: Outcome, y: float) -> float:
        lane, tops = min(12.0, max(1.5, 256 / max(1, sum(self.cores.values())))), {}
        for rank, host in self._hosts.items():
            tops[rank], height = y, self.cores[rank] * lane + _STRIP
            self.box(_LEFT, y, _PLOT, height, _IDLE)
            self.text(_LEFT - 8, y + height / 2 + 4, clipped(host, 16), 'text-anchor="end"')
            y += max(height + _GAP, 13)
        for span, rank, core in _lanes(outcome.spans, self.cores):
            tip = f"{span.name}: {span.start:g} to {span.end:g} s"
            top, colour = tops[rank] + core * lane, _MISS if span.missed else _HIT
            self._period(span.start, span.end, top, lane * 0.9, colour, tip)
        for rank, start, end in outcome.downloads:
            self._period(start, end, tops[rank] + self.cores[rank] * lane, _STRIP, _TRANSFER)
        return y

    def chart(self, outcome: Outcome, y: float) -> float:
        total, bottom = max(1, sum(self.cores.values())), y + _CHART_HEIGHT
        self.box(_LEFT, y, _PLOT, _CHART_HEIGHT, _IDLE)
        self.text(_LEFT - 8, y + 10, f"{total:,} cores", 'text-anchor="end"')
        self.text(_LEFT - 8, bottom, "0", 'text-anchor="end"')
        for colour, spans in ((_MISS, outcome.spans), (_HIT, [s for s in outcome.spans if not s.missed])):
            steps = "".join(f"V{bottom - _CHART_HEIGHT * busy / total:.1f}h1" for busy in self._busy(spans))
            self.parts.append(f'<path d="M{_LEFT} {bottom:.1f}{steps}V{bottom:.1f}z" fill="{colour}"/>')
        return bottom + _GAP

    def axis(self, y: float) -> None:
        size, name = next((unit for unit in _TIME_UNITS if self._seconds >= 3 * unit[0]), _TIME_UNITS[-1])
        length = self._seconds / size
        power = 10.0 ** math.floor(math.log10(length / 10))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if length / (power * factor) <= 10)
        for tick in range(int(length / step) + 1):
            x = _LEFT + tick * step * size * self._scale
            self.box(x, y - 3, 1, 5, "gray")
            self.text(x, y + 14, f"{tick * step:g} {name}", 'text-anchor="middle" fill="#555"')

    def _period(self, start: float, end: float, y: float, height: float, colour: str, tip: str = "") -> None:
        width = (end - start) * self._scale
        self.box(_LEFT + start * self._scale, y, max(0.3, width - (width > 4)), height, colour, tip)

    def _busy(self, spans: list[Span]) -> list[float]:
        """The mean number of busy cores in each column of pixels."""
        changes = [0.0] * (_PLOT + 2)
        for span in spans:
            for time, sign in ((span.start, 1), (span.end, -1)):
                column, part = divmod(min(time * self._scale, _PLOT), 1)
                cores = sign * span.cores * len(span.ranks)
                changes[int(column)] += cores * (1 - part)
                changes[int(column) + 1] += cores * part
        return list(accumulate(changes[:_PLOT]))


def _lanes(spans: list[Span], cores: dict[int, int]) -> Iterator[tuple[Span, int, int]]:
    """A rank and a lane for each core of each span. They come in the order of their start."""
    ends: dict[tuple[int, int], float] = defaultdict(float)
    for span in spans:
        for rank in span.ranks:
            in_order = sorted(range(cores[rank]), key=lambda core: max(ends[rank, core], span.start))
            for core in in_order[: span.cores]:
                ends[rank, core] = span.end
                yield span, rank, core


def _as_text(text: str) -> str:
    """XML has no way to write some characters."""
    return escape("".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text))
