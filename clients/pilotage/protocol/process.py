"""Names a process so that another on its machine can tell whether it still runs."""

import os
import socket
from functools import cache
from pathlib import Path

import psutil


def this_process() -> str:
    return f"{_machine()} {os.getpid()} {_start(psutil.Process())}"


def is_running(process: str) -> bool | None:
    """None if the process is on another machine, or in another container."""
    machine, _, rest = process.partition(" ")
    if machine != _machine():
        return None
    pid, start = rest.split()
    try:
        found = psutil.Process(int(pid))
        return _start(found) == start and found.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


@cache
def _machine() -> str:
    namespace = Path("/proc/self/ns/pid").stat().st_ino if psutil.LINUX else 0
    return f"{socket.gethostname()}/{namespace}"


def _start(process: psutil.Process) -> str:
    if psutil.LINUX:  # ticks since boot, since psutil's figure moves when the clock is set
        try:
            return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[19]
        except OSError:
            raise psutil.NoSuchProcess(process.pid) from None
    return str(process.create_time())
