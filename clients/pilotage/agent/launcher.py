"""Starts a unit's process: its environment, folder, files, CPUs and mark.

`posix_spawn` is much the fastest way, but it cannot set a folder, CPUs or limits. So the agent takes
them on itself for the moment of the call, and the child has them from its first instruction.
"""

import fcntl
import os
import resource
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from pilotage.agent import detach
from pilotage.agent.folder import HOSTS, Folder
from pilotage.agent.forwarding import Forward, Forwarding
from pilotage.agent.machine import GPU_MASKS, Machine
from pilotage.agent.slots import Ticket
from pilotage.agent.trees import MARK_VARIABLE, MARKS_BY_LIMIT, RLIMIT_LOCKS
from pilotage.protocol.channel import Result
from pilotage.protocol.text import quoted
from pilotage.protocol.units import Stream

if TYPE_CHECKING:
    from pilotage.protocol.workload import UnitSpec

_WITHHELD = {"PILOTAGE_TOKEN", "PILOTAGE_ADMIN_TOKEN", "PILOTAGE_DB", *GPU_MASKS}
_WITHHELD |= {"PILOTAGE_INDEX", "PILOTAGE_HOSTFILE", "PILOTAGE_NODES"}  # an agent may itself run as a unit
_OUTPUTS: tuple[tuple[Stream, int], ...] = (("stdout", 1), ("stderr", 2))
_FIRST_FORWARD = 3  # a shell can write only to descriptors below 10

Pipes = dict[Stream | Forward, int]


class CannotStart(Exception):
    """Its text is the reason that the unit fails with."""


@dataclass(slots=True)
class Child:
    """`pipes` are the ends to read, which do not block."""

    pid: int
    pipes: Pipes
    cwd: str
    sandbox: str | None
    hostfile: Path | None
    forwarding: Forwarding | None


class Launcher:
    def __init__(self, machine: Machine, host: str, folder: Folder) -> None:
        self._machine, self._folder = machine, folder
        self._first_cwd = str(Path.cwd())
        self._null = os.open(os.devnull, os.O_RDONLY)
        self._own_cpus = os.sched_getaffinity(0) if sys.platform == "linux" else set()
        self._own_mark = resource.getrlimit(RLIMIT_LOCKS) if MARKS_BY_LIMIT else None
        self._ignored = [s for s in signal.valid_signals() if signal.getsignal(s) == signal.SIG_IGN]
        self._detached = detach.for_units()
        self._host = host.encode()
        # Not os.environ, to which Python adds a locale.
        self._environment = {
            os.fsencode(name): os.fsencode(value)
            for name, value in psutil.Process().environ().items()
            if name not in _WITHHELD
        }

    def cwd_of(self, ticket: Ticket) -> str | None:
        """None for a unit that runs in a sandbox."""
        cwd = ticket.spec.get("cwd")
        return cwd if cwd is None or cwd.startswith("/") else f"{self._first_cwd}/{cwd}"

    def start(self, ticket: Ticket, mark: int) -> Child:
        spec = ticket.spec
        sandbox = hostfile = forwarding = None
        pipes: Pipes = {}
        given: dict[int, int] = {}  # the child's descriptor: ours
        try:
            if not (cwd := self.cwd_of(ticket)):
                cwd = sandbox = self._make_sandbox(ticket)
            _enter(cwd)
            environment = self._environment_for(ticket, spec, cwd, mark)
            if "nodes" in spec:
                hostfile = self._write_hostfile(ticket, environment)
            command = spec["command"]
            argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
            program = argv[0] if "/" in argv[0] else _find(argv[0], environment)
            self._open_streams(ticket, given, pipes)
            if "forward_pipes" in spec or "forward_files" in spec:
                forwarding = Forwarding(spec, cwd, self._first_cwd if sandbox else cwd)
                _open_forwards(forwarding, environment, given, pipes)
            pid = self._spawn(program, argv, environment, given, ticket, mark)
            return Child(pid, pipes, cwd, sandbox, hostfile, forwarding)
        except (CannotStart, OSError, ValueError) as error:
            for pipe in pipes.values():
                os.close(pipe)
            if sandbox:
                shutil.rmtree(sandbox, ignore_errors=True)
            if hostfile:
                hostfile.unlink()
            raise CannotStart(str(error)) from None
        finally:
            os.chdir("/")
            for descriptor in set(given.values()):
                os.close(descriptor)

    def note_end(self, ticket: Ticket, result: Result) -> None:
        """For subclasses. The unit's processes are gone, and its cores are about to be given out again."""

    def _open_streams(self, ticket: Ticket, given: dict[int, int], pipes: Pipes) -> None:
        spec = ticket.spec
        if "stdin" in spec:
            given[0] = _open("stdin", spec["stdin"], os.O_RDONLY)
        for stream, theirs in _OUTPUTS:
            if stream in spec:
                # Appending lets stdout and stderr share a file, under whatever names.
                given[theirs] = _open(
                    stream, spec[stream], os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
                )
            else:
                pipes[stream], given[theirs] = os.pipe()
                os.set_blocking(pipes[stream], False)

    def _cpus_for(self, ticket: Ticket) -> list[int] | None:
        """None leaves it unpinned. An MPI launcher does its own pinning."""
        cpus = self._machine.cpus
        return [cpus[id] for id in ticket.cores] if cpus and "hosts" not in ticket.run else None

    def _make_sandbox(self, ticket: Ticket) -> str:
        try:
            return self._folder.make_sandbox(ticket.run)
        except OSError as error:
            raise CannotStart(f"cannot make a sandbox in {self._folder.path}: {error.strerror}") from None

    def _write_hostfile(self, ticket: Ticket, environment: dict[bytes, bytes]) -> Path:
        hosts = ticket.run.get("hosts") or [self._host.decode()]
        path = Path(self._folder.place_of(ticket.run) + HOSTS)
        self._folder.make()
        path.write_text("".join(f"{host}\n" for host in hosts))
        environment[b"PILOTAGE_HOSTFILE"], environment[b"PILOTAGE_NODES"] = bytes(path), b"%d" % len(hosts)
        return path

    def _environment_for(self, ticket: Ticket, spec: "UnitSpec", cwd: str, mark: int) -> dict[bytes, bytes]:
        run, environment = ticket.run, self._environment.copy()
        environment[b"PWD"] = os.fsencode(cwd)
        if "env" in spec:
            environment.update((name.encode(), value.encode()) for name, value in spec["env"].items())
        environment[b"PILOTAGE_WORKLOAD"] = b"%d" % run["key"][0]
        environment[b"PILOTAGE_UNIT"] = run["name"].encode()
        environment[b"PILOTAGE_ATTEMPT"] = b"%d" % run["key"][2]
        environment[b"PILOTAGE_HOST"] = self._host
        environment[b"PILOTAGE_CORES"] = cores = b"%d" % len(ticket.cores)
        environment.setdefault(b"OMP_NUM_THREADS", cores)
        if run["index"] is not None:
            environment[b"PILOTAGE_INDEX"] = b"%d" % run["index"]
        if mask := self._machine.gpu_mask:
            environment[mask.encode()] = ",".join(self._machine.gpus[id] for id in ticket.gpus).encode()
        if not MARKS_BY_LIMIT:
            environment[MARK_VARIABLE.encode()] = b"%d" % mark
        return environment

    def _spawn(
        self,
        program: str,
        argv: list[str],
        environment: dict[bytes, bytes],
        given: dict[int, int],
        ticket: Ticket,
        mark: int,
    ) -> int:
        actions = [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in ({0: self._null} | given).items()]
        cpus = self._cpus_for(ticket)
        try:
            if self._own_mark:
                resource.setrlimit(RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))
            if sys.platform == "linux" and cpus:
                os.sched_setaffinity(0, cpus)
            return os.posix_spawn(
                program, argv, environment, file_actions=actions, setsigdef=self._ignored, **self._detached
            )
        except OSError as error:
            lacks_interpreter = isinstance(error, FileNotFoundError) and Path(program).exists()
            cause = "the interpreter that it names is missing" if lacks_interpreter else error.strerror
            raise CannotStart(f"cannot run the program {quoted(program)}: {cause}") from None
        finally:
            if self._own_mark:
                resource.setrlimit(RLIMIT_LOCKS, self._own_mark)
            if sys.platform == "linux" and cpus:
                os.sched_setaffinity(0, self._own_cpus)


def _enter(folder: str) -> None:
    try:
        os.chdir(folder)
    except OSError as error:
        raise CannotStart(f"cannot enter the folder {quoted(folder)}: {error.strerror}") from None


def _find(name: str, environment: dict[bytes, bytes]) -> str:
    path = os.fsdecode(environment.get(b"PATH", os.defpath))
    for folder in path.split(":"):
        program = f"{folder or '.'}/{name}"
        if os.access(program, os.X_OK) and not os.path.isdir(program):  # noqa: PTH112
            return program
    raise CannotStart(f"the program {quoted(name)} was not found in PATH {quoted(path)}")


def _open_forwards(
    forwarding: Forwarding, environment: dict[bytes, bytes], given: dict[int, int], pipes: Pipes
) -> None:
    past_theirs = _FIRST_FORWARD + len(forwarding.pipes)
    for theirs, (variable, forward) in enumerate(forwarding.pipes.items(), _FIRST_FORWARD):
        pipes[forward], ours = os.pipe()
        try:  # or setting up one of the child's descriptors could close the source of the next
            given[theirs] = fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, past_theirs)
        finally:
            os.close(ours)
        os.set_blocking(pipes[forward], False)
        environment[variable.encode()] = b"%d" % theirs


def _open(stream: str, path: str, flags: int) -> int:
    try:
        # O_NONBLOCK, since a FIFO must not stall the agent.
        descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    except OSError as error:
        raise CannotStart(f"cannot open {quoted(path)} as {stream}: {error.strerror}") from None
    os.set_blocking(descriptor, True)
    return descriptor
