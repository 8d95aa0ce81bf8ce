"""Finds the workload that a user means: by its id, its name, or the file that `pilotage run` ran."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pilotage.cli.common import connect
from pilotage.cli.private import PrivateService, client_of
from pilotage.cli.run_folder import RunFolder
from pilotage.protocol.problems import Conflict, NotFound
from pilotage.protocol.text import quoted
from pilotage.sdk.client import Client
from pilotage.sdk.handles import Handle


@contextmanager
def find(workload: str, units: list[str] | None, must_advance: bool) -> Iterator[Handle]:
    """`must_advance` refuses a run that is stopped halfway, for which one would wait for ever."""
    with ExitStack() as stack:
        if workload.isascii() and workload.isdecimal():
            client, id = stack.enter_context(connect()), int(workload[:100])
        elif home := (folder := RunFolder(Path(workload))).latest:
            is_stopped = stack.enter_context(folder.locked(to_run=False))
            client = stack.enter_context(PrivateService(home, None)).client if is_stopped else client_of(home)
            id = _newest(client, None, f"the run of {workload} has no workload")
            if must_advance and is_stopped and client.workload(id).info()["state"] == "active":
                raise Conflict(f"the run of {workload} is stopped; `pilotage run` resumes it")
        elif Path(workload).suffix and os.path.lexists(workload) and Path(workload).is_file():
            raise NotFound(f"`pilotage run` has not run {workload}; for a submitted workload, give its id")
        else:
            client = stack.enter_context(connect())
            id = _newest(client, workload, f"there is no workload named {quoted(workload)}")
        yield client.workload(id, units or None)


def _newest(client: Client, name: str | None, otherwise: str) -> int:
    if not (found := client.workloads(name=name, limit=1)["workloads"]):
        raise NotFound(otherwise)
    return found[0]["id"]
