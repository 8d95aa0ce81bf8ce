"""One host: it offers its workers, runs the host script, and then is an agent until the master hangs up."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pilotage.agent.killer import GRACE
from pilotage.agent.machine import discover
from pilotage.agent.main import Agent
from pilotage.cli.pmc.launcher import Events, TaskLauncher
from pilotage.cli.pmc.options import Options
from pilotage.cli.pmc.ranks import Place
from pilotage.cli.pmc.wire import INVITATION, MEETING_SECONDS, Invitation, Offer, Terms, send
from pilotage.cli.private import confine_to, reach_directly
from pilotage.protocol.access import write_access
from pilotage.protocol.problems import PilotageError, Unavailable
from pilotage.protocol.text import quoted

SCRIPT_SECONDS = 60.0
_PAUSE = 0.02


def join(options: Options, place: Place) -> None:
    """For a host other than the master's."""
    invitation, channel = _reach_master(options.beside_dag(INVITATION))
    with channel, TemporaryDirectory(prefix="pilotage-pmc-") as home:
        write_access(Path(home), invitation["access"])
        reach_directly(invitation["host"])
        send(channel, invitation["secret"])
        serve(options, place, channel, Path(home))


def serve(options: Options, place: Place, channel: socket.socket, home: Path) -> None:
    """`home` holds `access.json` by the time that the terms come."""
    confine_to(home)
    with _all_cpus(keep=not options.keep_affinity):
        machine = discover(options.host_cpus, 0, options.host_memory)
    workers = place.workers or machine.cores
    with suppress(ConnectionError):  # the master has its own reason to tell
        send(channel, Offer(place.host, place.rank, workers, machine.cores, machine.memory))
        if not (line := channel.makefile("rb").readline()):
            return
        terms, events = Terms(*json.loads(line)), Events(channel)
        machine = replace(
            machine,
            cores=terms.cores,
            cpus=machine.cpus if options.set_affinity else [],
            gpus=list(map(str, range(workers))) if terms.counts_workers else [],
            gpu_mask=None,
        )
        os.dup2(channel.fileno(), 0)
        try:
            with _host_script(options.host_script, channel):
                launcher = partial(
                    TaskLauncher, options, range(terms.first_worker, terms.first_worker + workers), events
                )
                Agent(place.host, machine, {}, 0, None, launcher).run(lifeline=True)
                events.flush()
        except PilotageError as error:
            send(channel, str(error))


def _reach_master(path: Path) -> tuple[Invitation, socket.socket]:
    """An invitation that a killed run left leads nowhere, and is soon replaced."""
    deadline = time.monotonic() + MEETING_SECONDS
    while True:
        try:
            os.close(os.open(path.parent, os.O_RDONLY))  # so that NFS forgets that the file was missing
            invitation: Invitation = json.loads(path.read_bytes())
            channel = socket.create_connection((invitation["host"], invitation["port"]), timeout=5)
        except OSError as error:
            if time.monotonic() > deadline:
                raise Unavailable(f"cannot reach rank 0 through {path}: {error}") from None
            time.sleep(0.1)
        else:
            channel.settimeout(None)
            return invitation, channel


@contextmanager
def _all_cpus(*, keep: bool) -> Iterator[None]:
    """A launcher binds each rank to a CPU or two, but this one stands for the whole host."""
    if sys.platform == "linux":
        bound_to = os.sched_getaffinity(0)
        os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))  # a cgroup still has its say
    yield
    if sys.platform == "linux" and not keep:
        os.sched_setaffinity(0, bound_to)


@contextmanager
def _host_script(path: str | None, channel: socket.socket) -> Iterator[None]:
    """What it leaves running lasts as long as the `with`."""
    if not path:
        yield
        return
    name = f"the host script {quoted(path)}"
    try:
        script = subprocess.Popen([path], stdin=subprocess.DEVNULL, stdout=sys.stderr, process_group=0)
    except OSError as error:
        raise PilotageError(f"cannot run {name}: {error.strerror}") from None
    try:
        deadline = time.monotonic() + SCRIPT_SECONDS
        while script.poll() is None:
            if select.select([channel], [], [], _PAUSE)[0]:
                raise ConnectionAbortedError
            if time.monotonic() > deadline:
                raise PilotageError(f"{name} ran for more than {SCRIPT_SECONDS:g} s")
        if script.returncode:
            raise PilotageError(f"{name} ended with status {script.returncode}")
        yield
    finally:
        _end_group(script)


def _end_group(leader: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + GRACE
    with suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            time.sleep(_PAUSE)
            leader.poll()
            os.killpg(leader.pid, 0)
        os.killpg(leader.pid, signal.SIGKILL)
