"""The DAG file and its rescue file: which tasks are left, in an order that can be submitted in parts."""

import fcntl
import gc
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from pilotage.cli.pmc.options import Options
from pilotage.cli.pmc.records import PEGASUS_ID
from pilotage.formats import BadFile, pmc_file
from pilotage.formats.errors import Malformed
from pilotage.formats.graph import parents_first
from pilotage.formats.source import text_of
from pilotage.protocol.text import quoted
from pilotage.protocol.workload import UnitSpec


def open_locked(dag: Path) -> BinaryIO:
    try:
        file = dag.open("r+b")
    except OSError as error:
        raise (_cannot_lock(dag, error) if dag.is_file() else error) from None
    _lock(file)
    return file


def _lock(dag: BinaryIO) -> None:
    """PMC's own lock, so that neither runs a DAG that the other is running."""
    try:
        fcntl.lockf(dag, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise BadFile.at(Path(dag.name), None, "it is locked, so it is being run already") from None
    except OSError as error:
        raise _cannot_lock(Path(dag.name), error) from None


def _cannot_lock(dag: Path, error: OSError) -> BadFile:
    return BadFile.at(dag, None, f"cannot lock it: {error.strerror}; --nolock does without")


def read_dag(options: Options, locked: BinaryIO | None) -> list[UnitSpec]:
    text = text_of(options.dag, may_be_empty=True)
    if locked:
        _lock(locked)  # again, since closing any descriptor of a file ends its lock
    gc.disable()
    try:
        return pmc_file.parse(text, id_key=PEGASUS_ID)["units"]
    except Malformed as error:
        raise BadFile.at(options.dag, error.line, error) from None
    finally:
        gc.freeze()  # spares the collector a million tasks
        gc.enable()


def as_unit(task: Any, tries: int) -> UnitSpec:
    """Only as it is submitted, since a million units take much more room than their tasks."""
    unit: UnitSpec = task
    if tries > 1:
        unit.setdefault("retries", tries - 1)
    if PEGASUS_ID in task:
        unit["env"] = {PEGASUS_ID: task.pop(PEGASUS_ID)}
    return unit


def read_rescue(path: Path, tasks: list[UnitSpec]) -> set[str]:
    """The tasks that are done."""
    done: set[str] = set()
    if not path.is_file():
        return done
    names = {task["name"] for task in tasks}
    for number, line in pmc_file.records(text_of(path, may_be_empty=True)):
        if line.startswith("#"):
            continue
        if not line.startswith(("DONE ", "DONE\t")):
            raise BadFile.at(path, number, f"a line of a rescue file is DONE and a name, not {quoted(line)}")
        if (name := line[4:].lstrip(" \t")) not in names:
            raise BadFile.at(path, number, f"the DAG has no task {quoted(name)}; -s runs the DAG afresh")
        done.add(name)
    return done


def left_to_run(tasks: list[UnitSpec], done: set[str]) -> list[UnitSpec]:
    """Those that can start, most urgent first; then each after its parents. A child of one runs again too."""
    first = [task for task in tasks if "after" not in task and task["name"] not in done]
    children, later = {task["name"]: task for task in tasks if "after" in task}, []
    for name in parents_first({name: task["after"] for name, task in children.items()}):
        if task := children.get(name):
            if done:
                task["after"] = [parent for parent in task["after"] if parent not in done]
            if task["after"]:
                done.discard(name)
                later.append(task)
            elif name not in done:
                first.append(task)
    first.sort(key=lambda task: -task.get("priority", 0))
    return first + later


def note_done(rescue: BinaryIO, names: Iterable[str]) -> None:
    """The newline comes first, as PMC writes it, so either can add to the other's file."""
    if records := "".join(f"\nDONE {name}" for name in names):
        rescue.write(records.encode())
        rescue.flush()
        with suppress(OSError):  # it may be /dev/null
            os.fsync(rescue.fileno())
