"""The faults, and a seeded plan of them. Each lasts `seconds`, and returns once its victim is back."""

import itertools
import random
import signal
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import psutil

from tests.faults.clients import Caller
from tests.faults.world import AGENTS, PATIENCE
from tests.rig.wait import until

# Bytes that only a commit holds: of a drain, a submit, a placement and a result.
_COMMITS = (b"holder-", b"batch-", b"placed", b"done")


def kill_service(world, fault):
    service = world.leader()
    service.kill()
    service.start(ready=False)


def stop_service(world, fault):
    service = world.leader()
    assert service.stop() == 0
    service.start(ready=False)


def freeze_service(world, fault):
    with _frozen(world.leader().process):
        time.sleep(fault.seconds)


def kill_postgres(world, fault):
    family = _stop_family(world.postgres.process)
    _send(family, signal.SIGKILL)
    world.postgres.process.wait()
    until(lambda: not any(process.is_running() for process in family), "Postgres to be gone")
    world.postgres.start()


def freeze_postgres(world, fault):
    with _frozen(world.postgres.process, family=True):
        time.sleep(fault.seconds)


def cut_commit(world, fault, reply):
    """Before Postgres has it or, with `reply`, after Postgres has stored it."""
    with _commit_held(world, fault, reply) as service:
        world.proxies[service].cut()


def kill_in_commit(world, fault):
    """The commit reaches Postgres after the death of the service that sent it."""
    with _commit_held(world, fault, reply=False) as service:
        service.kill()
    service.start(ready=False)


def delay_commit(world, fault):
    """The leader freezes with a commit on its way, which may so arrive after a takeover."""
    with _commit_held(world, fault, reply=False) as service, _frozen(service.process):
        time.sleep(fault.seconds)


def fill_postgres_disk(world, fault):
    def is_back():
        if world.postgres.process.poll() is not None:  # it gives up if its log cannot grow
            world.postgres.start()
        return any(service.is_ready() for service in world.services)

    with world.disks["postgres"].full():
        time.sleep(fault.seconds)
    until(is_back, "Postgres to recover", PATIENCE)


def fill_disk(world, fault):
    with world.disks[fault.victim].full():
        time.sleep(fault.seconds)


def kill(world, fault):
    world.daemons[fault.victim].kill()
    _restart(world.daemons[fault.victim])


def stop(world, fault):
    daemon = world.daemons[fault.victim]
    daemon.process.terminate()
    assert daemon.process.wait(PATIENCE) == 0
    _restart(daemon)


def freeze(world, fault):
    with _frozen(world.daemons[fault.victim].process):
        time.sleep(fault.seconds)


def partition(world, fault):
    with world.networks[fault.victim].unplugged():
        time.sleep(fault.seconds)


def kill_pilot(world, fault):
    """As a batch system pre-empts: every process of the job, with no warning."""

    caller = Caller(world, recorder=None)

    def pilot():
        pilots = caller.get("/v1/pilots", state="active")["pilots"]
        for job in filter(None, (pilot["job"] for pilot in pilots)):
            with suppress(psutil.NoSuchProcess):
                script = psutil.Process(int(job))
                if script.environ().get("FAULT_RECORD") == world.env["FAULT_RECORD"]:
                    return [script, *script.children(recursive=True)]
        time.sleep(0.2)
        return None

    _send(until(pilot, "an active pilot", PATIENCE), signal.SIGKILL)


class Kind(NamedTuple):
    name: str
    strike: Callable
    victims: tuple[str, ...]
    needs_root: bool = False


KINDS = (
    Kind("kill the leader", kill_service, ("service",)),
    Kind("stop the leader", stop_service, ("service",)),
    Kind("freeze the leader", freeze_service, ("service",)),
    Kind("kill Postgres", kill_postgres, ("service",)),
    Kind("freeze Postgres", freeze_postgres, ("service",)),
    Kind("cut a commit", partial(cut_commit, reply=False), ("service",)),
    Kind("cut a commit's reply", partial(cut_commit, reply=True), ("service",)),
    Kind("kill the leader in a commit", kill_in_commit, ("service",)),
    Kind("freeze the leader in a commit", delay_commit, ("service",)),
    Kind("fill Postgres's disk", fill_postgres_disk, ("service",), needs_root=True),
    Kind("fill the blob store's disk", fill_disk, ("blobs",), needs_root=True),
    Kind("fill an agent's disk", fill_disk, tuple(AGENTS), needs_root=True),
    Kind("kill an agent", kill, tuple(AGENTS)),
    Kind("stop an agent", stop, tuple(AGENTS)),
    Kind("freeze an agent", freeze, tuple(AGENTS)),
    Kind("partition an agent", partition, tuple(AGENTS), needs_root=True),
    Kind("kill the site", kill, ("site",)),
    Kind("freeze the site", freeze, ("site",)),
    Kind("kill a pilot", kill_pilot, ("pilot",)),
    Kind("kill the scheduler", kill, ("scheduler",)),
    Kind("freeze the scheduler", freeze, ("scheduler",)),
)


class Fault(NamedTuple):
    """Faults with one victim take turns, and others overlap. Postgres counts as the victim `service`."""

    kind: Kind
    victim: str
    pause: float  # since the start of the fault before
    seconds: float
    commit: bytes


def plan(kinds, count, seed):
    """First one fault of each kind; then shuffled rounds, in which each kind strikes each of its victims."""
    chance = random.Random(seed)
    first = [(kind, chance.choice(kind.victims)) for kind in kinds]
    later = [(kind, victim) for kind in kinds for victim in kind.victims]
    rounds = (chance.sample(each, len(each)) for each in itertools.chain([first], itertools.repeat(later)))
    for kind, victim in itertools.islice(itertools.chain.from_iterable(rounds), count):
        longest = 7 if victim in AGENTS else 4.5  # on both sides of the silence, or the lease, that ends it
        pause, seconds = chance.uniform(0.2, 1.2), chance.uniform(0.5, longest)
        yield Fault(kind, victim, pause, seconds, chance.choice(_COMMITS))


def _restart(daemon):
    daemon.start()
    daemon.wait_until_connected()


@contextmanager
def _commit_held(world, fault, reply):
    """Gives the service whose commit was caught: the one that the plan names or, if none comes, any."""

    def catch():
        proxy = world.proxies[service := world.leader()]
        proxy.hold(next(markers), reply)
        if proxy.holding.wait(1.5):
            return service
        return proxy.restore()

    markers = itertools.chain([fault.commit], itertools.repeat(_COMMITS[0]))
    service = until(catch, "a commit", PATIENCE)
    try:
        time.sleep(0.3)  # more requests line up behind it
        yield service
    finally:
        world.proxies[service].restore()


@contextmanager
def _frozen(popen, family=False):
    processes = _stop_family(popen) if family else _send([psutil.Process(popen.pid)], signal.SIGSTOP)
    try:
        yield
    finally:
        _send(processes, signal.SIGCONT)


def _stop_family(popen):
    """The parent first, so that it gets no more children."""
    (parent,) = _send([psutil.Process(popen.pid)], signal.SIGSTOP)
    until(lambda: parent.status() == psutil.STATUS_STOPPED)
    return [parent, *_send(parent.children(), signal.SIGSTOP)]


def _send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    return processes
