"""`pilotage run`: a workload file on this machine or in a Slurm job, with no service to set up."""

import json
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pilotage.cli.common import (
    AsJson,
    File,
    ShowLogs,
    assignments,
    count_option,
    mebibytes,
    read_workload,
)
from pilotage.cli.fetch import Force, To, sentence_about, transfer_bar, way_out
from pilotage.cli.output import BAD_USAGE, REFUSED, fail, print_json, warn
from pilotage.protocol.problems import Conflict, Invalid
from pilotage.protocol.text import counted, printable, quoted

if TYPE_CHECKING:
    from pilotage.cli.run_folder import RunFolder
    from pilotage.formats import WorkloadFile
    from pilotage.protocol.units import Progress
    from pilotage.sdk.client import Client
    from pilotage.sdk.handles import Handle
    from pilotage.sdk.inputs import LocalInputs

_WHAT_CHANGES = "the file, an input or the current folder has changed"
_UNFETCHED = "unfetched"  # a file that marks a run whose outputs have yet to be fetched


def run(
    file: File,
    cores: Annotated[int | None, count_option("Default: all allowed.")] = None,
    gpus: Annotated[int | None, count_option("Default: all visible.", least=0)] = None,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Such as 64G. Default: all allowed.")
    ] = None,
    here: Annotated[bool, typer.Option("--here", help="Use only this machine, even in a Slurm job.")] = False,
    value: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="For {{site.NAME}}. Repeatable.")
    ] = None,
    to: To = Path(),
    force: Force = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start afresh, and do not resume.")] = False,
    logs: ShowLogs = False,
    as_json: AsJson = False,
) -> None:
    """Run a workload file here, and fetch its outputs. Run again, it resumes what did not finish.

    Inside a Slurm job it uses all of the job's nodes, and the sizes are for each. `status`, `logs`,
    `explain` and `fetch` take the same FILE, during the run and after it.
    """
    from pilotage.cli.allocation import Allocation
    from pilotage.cli.private import PrivateService
    from pilotage.cli.run_folder import RunFolder

    sizes = {"cores": cores, "gpus": gpus, "memory": mebibytes("--memory", memory)}
    agent_options = [f"--{name}={size}" for name, size in sizes.items() if size is not None]
    source, folder, typed = read_workload(file), RunFolder(Path(file)), shlex.quote(file)
    workload = _without_sites(source, assignments("--value", value))
    inputs = _inputs_of(source, workload)
    home = folder.home_of(json.dumps([str(Path.cwd()), workload, inputs and inputs.manifest], sort_keys=True))
    with folder.locked(to_run=True) as is_ours:
        if not is_ours:
            fail(f"{file} is being run already; see: pilotage status {typed}", REFUSED)
        if allocation := None if here else Allocation.around_us():
            warn(f"using the {counted(allocation.nodes, 'node')} of Slurm job {allocation.job}")
        before = folder.latest
        if fresh:
            folder.forget()
        folder.tidy()
        with _telling_how_to_resume(), PrivateService(home, agent_options, allocation) as service:
            from pilotage.cli.progress import conclude, follow

            why = _WHAT_CHANGES if before not in (None, home) else ""
            handle, why = _resumed(service.client, home / _UNFETCHED, why)
            if not handle:
                handle = _submit(service.client, source, workload, inputs)
                if why:
                    warn(f"starting afresh, since {why}")
            folder.choose(home)
            if has_outputs := any(unit.get("outputs") for unit in workload.get("units", ())):
                (home / _UNFETCHED).touch()

            def inspect(message: "Progress") -> None:
                service.check_agent()
                _give_up_if_hopeless(handle, message, as_json)

            waited = follow(handle, typed, logs=logs and not as_json, inspect=inspect)
            if has_outputs:
                _fetch(handle, folder, to, force)
                (home / _UNFETCHED).unlink()
        folder.tidy()
    if not waited["ok"]:
        warn("the same command reruns only what did not finish")
    conclude(waited, None, as_json)


def _without_sites(source: "WorkloadFile", values: dict[str, str]) -> dict[str, Any]:
    """The workload as it can run with no site, pilot or scheduler."""
    from pilotage.protocol.files import SITE_VALUE

    def filled(found: re.Match[str]) -> str:
        if found[1] not in values:
            fail(
                f"{source.path}: {found[0]} has no site to come from; give --value {found[1]}=...", BAD_USAGE
            )
        return json.dumps(values[found[1]])[1:-1]

    workload: dict[str, Any] = {**source.workload, "open": False}
    if (scheduler := workload.get("scheduler", "builtin")) != "builtin":
        refusal = f"the scheduler {quoted(scheduler)} needs a service; use `pilotage submit`"
        fail(f"{source.path}: {refusal}", BAD_USAGE)
    workload.pop("binding", None)
    if workload.pop("pilots", None):
        warn("a run has no pilots, so the file's `pilots` is ignored")
    text, count = SITE_VALUE.subn(filled, json.dumps(workload))
    return dict(json.loads(text)) if count else workload


def _inputs_of(source: "WorkloadFile", workload: dict[str, Any]) -> "LocalInputs | None":
    if not any("inputs" in unit for unit in workload.get("units", ())):
        return None
    from pilotage.sdk.inputs import local_inputs

    try:
        with transfer_bar() as progress:
            return local_inputs(workload["units"], progress)
    except Invalid as error:
        fail(str(source.blame(error)), BAD_USAGE)


def _resumed(client: "Client", unfetched: Path, why: str) -> "tuple[Handle | None, str]":
    """The workload of the last run, if there is more to do for it; else why this run is a new one."""
    for last in client.workloads()["workloads"]:
        handle, total = client.workload(last["id"]), sum(last["counts"].values())
        done = f"{last['counts'].get('done', 0):,} of {counted(total, 'unit')} done"
        if last["state"] == "active":
            warn(f"resuming the unfinished run, with {done}")
        elif last["state"] != "done":
            again = counted(handle.retry()["units"], "unit")
            warn(f"rerunning the {again} that failed or did not run, with {done}")
        elif unfetched.exists():
            warn("the last run succeeded, and only its outputs are left to fetch")
        else:
            handle.delete()
            return None, "the last run succeeded"
        return handle, ""
    return None, why


def _submit(
    client: "Client", source: "WorkloadFile", workload: dict[str, Any], inputs: "LocalInputs | None"
) -> "Handle":
    try:
        if inputs:
            from pilotage.sdk.inputs import upload

            with transfer_bar() as progress:
                client.run(upload(inputs, client.locator, client.timeout, progress))
            workload = workload | {"files": inputs.manifest}
        return client.submit(workload)
    except Invalid as error:
        fail(str(source.blame(error)), BAD_USAGE)


def _fetch(handle: "Handle", folder: "RunFolder", to: Path, force: bool) -> None:
    try:
        with transfer_bar() as progress:
            fetched = handle.fetch(to, force=force, replace=folder.fetched, progress=progress)
    except Conflict as error:
        raise Conflict(f"{error}. The outputs are kept; run it again, and {way_out(error)}") from None
    folder.note_fetched({str(Path(file["to"]).absolute()): file["hash"] for file in fetched})
    if fetched:
        print(printable(sentence_about(fetched)), file=sys.stderr)


def _give_up_if_hopeless(handle: "Handle", message: "Progress", as_json: bool) -> None:
    """Once all that could run has, the units that fit nowhere end the run. It can be resumed."""
    from pilotage.cli.progress import dead_end

    if why := dead_end(handle, message):
        if as_json:
            print_json(
                {"reached": False, "ok": False, "counts": message["counts"], "reason": message["reason"]}
            )
        raise Conflict(f"{why}. Ask for less, or give the run more cores, GPUs, memory or nodes")


@contextmanager
def _telling_how_to_resume() -> Iterator[None]:
    try:
        yield
    except SystemExit as ending:
        if isinstance(ending.code, int) and ending.code > 128:
            warn("interrupted; the same command resumes the run")
        raise
