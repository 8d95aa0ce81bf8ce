"""Starts units as PMC's workers start tasks: their variables, their output files and their records."""

import asyncio
import heapq
import os
import socket
import time
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

from pilotage.agent.folder import Folder
from pilotage.agent.launcher import CannotStart, Child, Launcher, Pipes
from pilotage.agent.machine import GPU_MASKS, Machine
from pilotage.agent.slots import Ticket
from pilotage.cli.pmc.options import Options
from pilotage.cli.pmc.ranks import RANK_VARIABLES
from pilotage.cli.pmc.records import PEGASUS_ID, STREAMS, timestamp
from pilotage.cli.pmc.wire import Event, send
from pilotage.protocol.channel import Result

if TYPE_CHECKING:
    from pilotage.protocol.workload import UnitSpec

_EXIT_1 = 1 << 8  # as a wait status
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_FLUSH_SECONDS = 0.05
_LIMITED = 'for kind in d s m v; do ulimit -$kind "$0"; done; exec "$@"'  # posix_spawn cannot set limits


class Events:
    """Goes to the master in batches."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._unsent: list[Event] = []

    def add(self, event: Event) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)
        self._unsent.append(event)

    def flush(self) -> None:
        unsent, self._unsent = self._unsent, []
        with suppress(ConnectionError):  # the agent is leaving
            send(self._channel, unsent)


class TaskLauncher(Launcher):
    def __init__(
        self, options: Options, workers: range, events: Events, machine: Machine, host: str, folder: Folder
    ) -> None:
        super().__init__(machine, host, folder)
        self._options, self._events, self._workers = options, events, workers
        self._dag, self._idle = options.dag.absolute(), list(workers)
        self._worker_of: dict[Ticket, int] = {}
        self._files_of: dict[int, list[int]] = {}  # each worker's stdout and stderr
        for name in RANK_VARIABLES:  # or a task that is itself `pilotage pmc` would take itself for a rank
            self._environment.pop(name.encode(), None)
        self._environment |= {
            name.encode(): os.environb[name.encode()] for name in GPU_MASKS if name in os.environ
        }

    def cwd_of(self, ticket: Ticket) -> str:
        return self._first_cwd

    def start(self, ticket: Ticket, mark: int) -> Child:
        worker = self._worker_of[ticket] = heapq.heappop(self._idle)
        now = time.time()
        self._events.add(Event(now, ticket.run["name"], len(ticket.cores), ticket.spec.get("memory", 0)))
        try:
            if worker not in self._files_of:
                self._files_of[worker] = self._open_files(ticket.run["name"], worker)
            return super().start(ticket, mark)
        except CannotStart as error:
            self._write(worker, 1, f"task {ticket.run['name']}: {error}\n")
            self.note_end(
                ticket, {"key": ticket.run["key"], "outcome": "failed", "started": now, "ended": now}
            )
            raise

    def note_end(self, ticket: Ticket, result: Result) -> None:
        worker = self._worker_of.pop(ticket)
        heapq.heappush(self._idle, worker)
        if result["outcome"] in ("done", "failed"):
            status = result.get("signal") or result.get("exit_code", 0) << 8
            self._record(ticket, worker, result, status or _EXIT_1 * (result["outcome"] == "failed"))
        if self._options.per_task_stdio:
            for file in self._files_of.pop(worker, ()):
                os.close(file)

    def _record(self, ticket: Ticket, worker: int, result: Result, status: int) -> None:
        spec, name, seconds = ticket.spec, ticket.run["name"], result["ended"] - result["started"]
        cpus, memory = len(ticket.cores), spec.get("memory", 0)
        id = f"id={spec['env'][PEGASUS_ID]}, " if "env" in spec else ""
        self._write(
            worker,
            0,
            f'[cluster-task {id}name={name}, start="{timestamp(result["started"])}", duration={seconds:.3f}, '
            f'status={status}, app="{spec["command"][0]}", hostname="{self._host.decode()}", slot={worker}, '
            f"cpus={cpus}, memory={memory}]\n",
        )
        self._events.add(Event(result["ended"], name, cpus, memory, status, seconds))

    def _write(self, worker: int, stream: int, text: str) -> None:
        if worker in self._files_of:
            with suppress(OSError):  # a full disk is for the task to notice
                os.write(self._files_of[worker][stream], text.encode())

    def _open_files(self, task: str, worker: int) -> list[int]:
        if self._options.per_task_stdio:
            stem = f"{self._dag.parent}/{task.replace('/', '%2F')}"
            attempts = ([f"{stem}.{stream}.{number:03}" for stream in STREAMS] for number in count())
            out, err = next(paths for paths in attempts if not any(map(os.path.lexists, paths)))
        else:
            out, err = (f"{self._dag}.{stream}.{worker}" for stream in STREAMS)
        files: list[int] = []
        for path in (out, err):
            try:
                files.append(os.open(path, _APPEND, 0o666))
            except OSError as error:
                if files:
                    os.close(files[0])
                raise CannotStart(f"cannot open {path}: {error.strerror}") from None
        return files

    def _open_streams(self, ticket: Ticket, given: dict[int, int], pipes: Pipes) -> None:
        given[1], given[2] = map(os.dup, self._files_of[self._worker_of[ticket]])

    def _cpus_for(self, ticket: Ticket) -> list[int] | None:
        return super()._cpus_for(ticket) if len(ticket.cores) > 1 else None

    def _environment_for(self, ticket: Ticket, spec: "UnitSpec", cwd: str, mark: int) -> dict[bytes, bytes]:
        environment, worker = super()._environment_for(ticket, spec, cwd, mark), self._worker_of[ticket]
        environment[b"PMC_TASK"] = ticket.run["name"].encode()
        environment[b"PMC_MEMORY"] = b"%d" % spec.get("memory", 0)
        environment[b"PMC_CPUS"] = b"%d" % len(ticket.cores)
        environment[b"PMC_RANK"] = b"%d" % worker
        environment[b"PMC_HOST_RANK"] = b"%d" % self._workers.index(worker)
        if len(ticket.cores) > 1:
            environment[b"PMC_AFFINITY"] = ",".join(map(str, self._cpus_for(ticket) or ticket.cores)).encode()
        if b"OMP_NUM_THREADS" not in self._environment:
            del environment[b"OMP_NUM_THREADS"]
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
        if self._options.strict_limits and "memory" in ticket.spec:
            program, argv = "/bin/sh", ["sh", "-c", _LIMITED, str(ticket.spec["memory"] * 1024), *argv]
        return super()._spawn(program, argv, environment, given, ticket, mark)
