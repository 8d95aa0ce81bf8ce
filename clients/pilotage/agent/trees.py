"""Finds every process of an attempt, however it has detached itself.

Each attempt has a *mark*, a number that its processes inherit. On Linux that is the soft RLIMIT_LOCKS,
which the kernel does not enforce and which outlasts `setsid`, a double fork and `env -i`. Elsewhere it is
a variable in the environment.
"""

import os
import resource
import signal
import sys
from collections import defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

RLIMIT_LOCKS = 10  # Python has no name for it
MARK_VARIABLE = "PILOTAGE_MARK"
MARKS_BY_LIMIT = sys.platform == "linux" and resource.getrlimit(RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY


def marks_of(agent: str) -> range:
    """The marks that the agent with this id, a hexadecimal number, gives out."""
    first = (2**26 | int(agent, 16) % 2**26) << 36
    return range(first, first + 2**36)


@dataclass(eq=False)
class Tree:
    """The living processes of one attempt, as last seen. `group` is its process group, if known."""

    group: int | None = None
    members: dict[psutil.Process, tuple[float, int]] = field(default_factory=dict)  # start time and id
    times_empty: int = 0

    @property
    def is_gone(self) -> bool:
        return self.times_empty >= 2  # one look can miss a process that forks and exits meanwhile

    def send(self, *signals: signal.Signals) -> None:
        """Parents first: a script whose command died first could exit before its trap had run."""
        for process in sorted(self.members, key=self.members.__getitem__):
            with suppress(psutil.Error):
                for each in signals:
                    process.send_signal(each)


def refresh(trees: dict[int, Tree], marks: range, spared: Container[int] = ()) -> None:
    """Updates `trees`, which is by mark, and adds one for any other of `marks` in use that is not spared."""
    owners = {p.pid: mark for mark, tree in trees.items() for p in tree.members if p.is_running()}
    groups = {tree.group: mark for mark, tree in trees.items() if tree.group}
    pids = psutil.pids()
    for pid in pids:
        with suppress(OSError, ValueError, psutil.Error):
            mark = _mark_on(pid)
            if mark in marks and (mark in trees or mark not in spared):
                owners[pid] = mark
            elif groups and (group := os.getpgid(pid)) in groups:
                owners[pid] = groups[group]
    if owners:
        _add_descendants(owners, pids)
    for tree in trees.values():
        tree.members = {}
    for pid, mark in owners.items():
        with suppress(OSError, psutil.Error):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                process.send_signal(0)  # waiting for one that we may not signal would never end
                trees.setdefault(mark, Tree()).members[process] = process.create_time(), pid
    for tree in trees.values():
        tree.times_empty = 0 if tree.members else tree.times_empty + 1


def _mark_on(pid: int) -> int:
    if sys.platform == "linux" and MARKS_BY_LIMIT:
        return resource.prlimit(pid, RLIMIT_LOCKS)[0]
    return int(psutil.Process(pid).environ().get(MARK_VARIABLE, 0))


def _add_descendants(owners: dict[int, int], pids: Iterable[int]) -> None:
    """They may have lost the mark, or carry that of an agent which runs as a unit."""
    children = defaultdict(list)
    for pid in pids:
        with suppress(psutil.Error):
            children[psutil.Process(pid).ppid()].append(pid)
    parents = list(owners)
    while parents:
        parent = parents.pop()
        for child in children.pop(parent, ()):
            owners.setdefault(child, owners[parent])
            parents.append(child)
