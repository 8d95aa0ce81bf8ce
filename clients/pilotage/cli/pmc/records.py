"""The logs that PMC keeps, in its formats, and the merging of the workers' output."""

import glob
import os
import shutil
import sys
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

from pilotage.cli.pmc.options import Options
from pilotage.cli.pmc.wire import Event, Offer

STREAMS = ("out", "err")
PEGASUS_ID = "PMC_ID"  # the variable that takes the id of a `#@` line to its host

_DAGMAN = "condor_scheduniv_exec.0.0"  # pegasus-monitord looks for DAGMan's own words


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")


class Records:
    """Opens every file at once, so that a bad path ends the run before any task has started."""

    def __init__(self, options: Options, offers: list[Offer], files: ExitStack, began: float) -> None:
        self._options, self._offers, self._began = options, offers, began
        self._lock, self._serials = threading.Lock(), count(1)
        self._serial_of: dict[tuple[Offer, str], int] = {}
        self._free = {offer: (offer.workers, offer.cpus, offer.memory) for offer in offers}
        self._started = self._ended = 0
        self._runtime = 0.0
        paths = {
            "resource": not options.no_resource_log and options.beside_dag("resource"),
            "jobstate": options.jobstate_log and options.dag.with_name("jobstate.log"),
            "dagman": options.monitord_hack and options.beside_dag("dagman.out"),
        }
        self._logs = {
            name: files.enter_context(path.open("w" if name == "dagman" else "a", encoding="utf-8"))
            for name, path in paths.items()
            if path
        }
        self._merged = [] if options.per_task_stdio else _open_merged(options, files)
        self._jobstate(began, "INTERNAL *** PMC_STARTED ***")
        self._dagman(began, f"** {_DAGMAN} (CONDOR_DAGMAN) STARTING UP", f"** PID = {os.getpid()}")
        self._dagman(began, f"Parsing {options.dag.name} ...")
        for offer in offers:
            self._note_room(offer, Event(began, "", 0, 0), 0)

    def add(self, offer: Offer, events: list[Event]) -> None:
        """Any thread may call it."""
        with self._lock:
            for event in events:
                if event.status is None:
                    self._started += 1
                else:
                    self._ended += 1
                    self._runtime += event.seconds
                self._note_room(offer, event, -1 if event.status is None else 1)
                if "jobstate" in self._logs or "dagman" in self._logs:
                    (self._note_start if event.status is None else self._note_end)(offer, event)
            for log in self._logs.values():
                log.flush()

    def finish(self, tasks: int, succeeded: int, ok: bool) -> None:
        """Once the hosts have left."""
        now, status = time.time(), int(not ok)
        self._jobstate(now, f"INTERNAL *** PMC_FINISHED {status} ***")
        self._dagman(now, f"**** {_DAGMAN} (condor_DAGMAN) pid {os.getpid()} EXITING WITH STATUS {status}")
        print(
            f'[cluster-summary stat="{"ok" if ok else "failed"}", tasks={tasks}, submitted={self._started}, '
            f"succeeded={succeeded}, failed={max(0, self._ended - succeeded)}, extra=0, "
            f'start="{timestamp(self._began)}", duration={now - self._began:.3f}, pid={os.getpid()}, '
            f'app="pilotage pmc", runtime={self._runtime:.3f}, '
            f"slots={sum(offer.workers for offer in self._offers)}, cpus=0]",
            flush=True,
        )
        for stream, merged in zip(STREAMS, self._merged, strict=False):
            _merge(self._options.beside_dag(stream), merged)

    def _note_room(self, offer: Offer, event: Event, sign: int) -> None:
        if log := self._logs.get("resource"):
            workers, cpus, memory = self._free[offer]
            free = self._free[offer] = workers + sign, cpus + sign * event.cpus, memory + sign * event.memory
            log.write(f"{event.time:.6f},{free[0]},{free[1]},{free[2]},{offer.host}\n")

    def _note_start(self, offer: Offer, event: Event) -> None:
        serial = self._serial_of[offer, event.task] = next(self._serials)
        node = f"Condor Node {event.task}"
        self._dagman(event.time, f"Submitting {node} job(s)...")
        for step in ("SUBMIT", "EXECUTE"):
            self._jobstate(event.time, f"{event.task} {step} {serial}.0 - - {serial}")
            self._dagman(event.time, f"Event: ULOG_{step} for {node} ({serial}.0)")

    def _note_end(self, offer: Offer, event: Event) -> None:
        task, status, serial = event.task, event.status, self._serial_of.pop((offer, event.task))
        self._jobstate(event.time, f"{task} JOB_TERMINATED {serial}.0 - - {serial}")
        self._jobstate(event.time, f"{task} JOB_{'FAILURE' if status else 'SUCCESS'} {status} - - {serial}")
        ending = f"failed with status {status}" if status else "completed successfully"
        self._dagman(event.time, f"Event: ULOG_JOB_TERMINATED for Condor Node {task} ({serial}.0)")
        self._dagman(event.time, f"Node {task} job proc ({serial}.0) {ending}.")

    def _jobstate(self, when: float, line: str) -> None:
        if log := self._logs.get("jobstate"):
            log.write(f"{when:.6f} {line}\n")

    def _dagman(self, when: float, *lines: str) -> None:
        if log := self._logs.get("dagman"):
            date = time.strftime("%m/%d/%y %H:%M:%S", time.localtime(when))
            log.writelines(f"{date} {line}\n" for line in lines)


def _open_merged(options: Options, files: ExitStack) -> list[BinaryIO]:
    """Appending lets the two share a file, under whatever names."""
    own = {"stdout": sys.stdout.buffer, "stderr": sys.stderr.buffer}
    own |= {f"/dev/{name}": stream for name, stream in own.items()}

    def emptied(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_TRUNC, 0o666)

    paths = options.stdout, options.stderr
    return [own.get(path) or files.enter_context(open(path, "ab", opener=emptied)) for path in paths]


def _merge(stem: Path, merged: BinaryIO) -> None:
    """Takes in what a killed run left, too."""
    parts = [part for part in stem.parent.glob(f"{glob.escape(stem.name)}.*") if part.stem == stem.name]
    for part in sorted((p for p in parts if p.suffix[1:].isdecimal()), key=lambda p: int(p.suffix[1:])):
        with part.open("rb") as file:
            shutil.copyfileobj(file, merged)
        merged.flush()
        part.unlink()
