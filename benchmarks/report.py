"""What a benchmark yields, and how it is printed."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

import psutil

HEADER = "| What | Ours | Peer | Ratio | Target | Result |\n|---|--:|--:|--:|---|---|"


@dataclass(frozen=True)
class Row:
    """`at_most` and `at_least` bound the ratio of `ours` to `peer` or, with no peer, `ours` itself."""

    what: str
    unit: str
    ours: float
    peer: float | None = None
    peer_name: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool | None:
        """None for a figure that has no target."""
        judged = self.ours if self.peer is None else self.ours / self.peer
        if self.at_most is not None:
            return judged <= self.at_most
        return None if self.at_least is None else judged >= self.at_least

    def markdown(self) -> str:
        peer = ratio = ""
        if self.peer is not None:
            peer, ratio = f"{self._amount(self.peer)} ({self.peer_name})", f"{self.ours / self.peer:.2f}"
        result = {True: "met", False: "**missed**", None: ""}[self.met]
        return f"| {self.what} | {self._amount(self.ours)} | {peer} | {ratio} | {self._target()} | {result} |"

    def _amount(self, value: float) -> str:
        return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"

    def _target(self) -> str:
        for words, bound in (("at most", self.at_most), ("at least", self.at_least)):
            if bound is not None:
                return f"{words} {self._amount(bound) if self.peer is None else f'{bound:g} times'}"
        return ""


def hardware() -> str:
    model = psutil.LINUX and re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count()
    return (
        f"{cores} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}. Load average before the run: {os.getloadavg()[0]:.1f}."
    )
