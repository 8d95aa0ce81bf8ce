"""Rank 0: it runs the service, checks all that it can before any task starts, and sums up."""

import signal
import socket
from contextlib import ExitStack
from itertools import accumulate

from pilotage.cli.output import REFUSED, fail, warn
from pilotage.cli.pmc import tasks
from pilotage.cli.pmc.hosts import Host, Hosts
from pilotage.cli.pmc.options import Options
from pilotage.cli.pmc.ranks import Place
from pilotage.cli.pmc.records import Records
from pilotage.cli.pmc.run import Run
from pilotage.cli.pmc.wire import Terms
from pilotage.cli.private import PrivateService, stop_signals
from pilotage.formats import BadFile
from pilotage.protocol.problems import PilotageError
from pilotage.protocol.text import counted, quoted
from pilotage.protocol.workload import UnitSpec


def lead(options: Options, place: Place, hosts: Hosts) -> None:
    """Every failure has PMC's one exit status."""
    _tell_of_idle_flags(options, place)
    try:
        with ExitStack() as stack:
            ok = _lead(options, place, hosts, stack)
    except BadFile as error:
        fail(str(error), REFUSED)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), REFUSED)
    except SystemExit:
        fail("interrupted before any task had started", REFUSED)
    if not ok:
        raise SystemExit(REFUSED)


def _lead(options: Options, place: Place, hosts: Hosts, stack: ExitStack) -> bool:
    locked = None if options.nolock else stack.enter_context(tasks.open_locked(options.dag))
    address = socket.gethostname() if place.spans_hosts else None
    client = stack.enter_context(PrivateService(hosts.home, None, address=address)).client
    stack.callback(hosts.close)  # while the service can still hear them leave
    met = hosts.meet()

    units, rescue = tasks.read_dag(options, locked), options.rescue or options.beside_dag("rescue")
    total = len(units)
    units = tasks.left_to_run(units, set() if options.skip_rescue else tasks.read_rescue(rescue, units))
    if len(units) < total:
        options.tell(f"{total - len(units):,} of {counted(total, 'task')} done, according to {rescue}")
    terms = _terms_for(met, units)
    run = Run(options, client, units, stack.enter_context(rescue.open("ab")), hosts.began)
    records = Records(options, [host.offer for host in met], stack, hosts.began)

    for number in stop_signals():
        signal.signal(number, lambda number, _: run.end(f"stopped by {signal.Signals(number).name}"))
    listeners = [run.in_thread(host.listen, records.add) for host in met]
    for host, each in zip(met, terms, strict=True):
        host.begin(each)
    trouble = run.until_over(len(met))
    hosts.dismiss()
    for listener in listeners:
        listener.join()
    if not (ok := run.catch_up()):
        if trouble:
            warn(trouble)
        options.tell(f"{run.left:,} of {counted(total, 'task')} not done; without -s, the next run resumes")
    records.finish(total, run.succeeded, ok)
    return ok


def _terms_for(hosts: list[Host], units: list[UnitSpec]) -> list[Terms]:
    """Refuses a task that no host could run, before any has."""
    offers = [host.offer for host in hosts]
    sizes = {(unit.get("cores", 1), unit.get("memory", 0)): unit["name"] for unit in reversed(units)}
    rooms = {(offer.cpus, offer.memory) for offer in offers}
    for (cpus, memory), name in sizes.items():
        if not any(cpus <= has_cpus and memory <= has_memory for has_cpus, has_memory in rooms):
            raise PilotageError(
                f"no host can run task {quoted(name)}, which needs {counted(cpus, 'CPU')} and {memory:,} MB: "
                f"the largest has {counted(max(rooms)[0], 'CPU')} and {max(rooms)[1]:,} MB"
            )
    widest = max(sizes, default=(1, 0))[0]
    if counts_workers := any(offer.workers < offer.cores(widest) for offer in offers):
        for unit in units:
            unit["gpus"] = 1
    firsts = accumulate((offer.workers for offer in offers), initial=1)
    return [
        Terms(offer.cores(widest), counts_workers, first)
        for offer, first in zip(offers, firsts, strict=False)
    ]


def _tell_of_idle_flags(options: Options, place: Place) -> None:
    if options.no_sleep_on_recv:
        options.tell("--no-sleep-on-recv has no effect, since nothing here polls for messages")
    if options.maxfds is not None:
        options.tell("--maxfds has no effect, since a forwarded file is open only while it is written")
    if options.keep_affinity and place.size > 2:
        options.tell("with --keep-affinity, all tasks of a host share the CPUs of its first rank")
