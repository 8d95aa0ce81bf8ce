"""`pilotage run`: a workload file on this machine, with no service to set up."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.common import AsJson, ShowLogs, read_workload
from pilotage.cli.output import BAD_USAGE, REFUSED, fail, print_json, warn
from pilotage.protocol import quantities
from pilotage.protocol.limits import MAX_DEVICES
from pilotage.protocol.problems import Conflict, Invalid
from pilotage.protocol.text import counted, quoted

if TYPE_CHECKING:
    from pilotage.formats import WorkloadFile
    from pilotage.protocol.units import Progress
    from pilotage.sdk.client import Client
    from pilotage.sdk.handles import Handle

_HOPELESS = ("no node is big enough", "the only nodes")  # no other node will come, and no admin

app = typer.Typer()


@app.command()
def run(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A workload in JSON, TOML or YAML.")],
    cores: Annotated[
        int | None, typer.Option(min=1, max=MAX_DEVICES, metavar="N", help="Default: all allowed.")
    ] = None,
    gpus: Annotated[
        int | None, typer.Option(min=0, max=MAX_DEVICES, metavar="N", help="Default: all visible.")
    ] = None,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Such as 64G. Default: all allowed.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start afresh, and do not resume.")] = False,
    logs: ShowLogs = False,
    as_json: AsJson = False,
) -> None:
    """Run a workload file on this machine. Run again, it resumes what did not finish.

    `status`, `logs` and `explain` take the same FILE, during the run and after it.
    """
    from pilotage.cli.private import PrivateService
    from pilotage.cli.run_folder import RunFolder

    sizes = {"cores": cores, "gpus": gpus, "memory": None if memory is None else _mebibytes(memory)}
    agent_options = [f"--{name}={size}" for name, size in sizes.items() if size is not None]
    source, folder, typed = read_workload(file), RunFolder(Path(file)), shlex.quote(file)
    if (scheduler := source.workload.get("scheduler", "builtin")) != "builtin":
        fail(f"{file}: the scheduler {quoted(scheduler)} needs a service; use `pilotage submit`", BAD_USAGE)
    home = folder.home_of(json.dumps([str(Path.cwd()), source.workload], sort_keys=True))
    with folder.locked(to_run=True) as is_ours:
        if not is_ours:
            fail(f"{file} is being run already; see: pilotage status {typed}", REFUSED)
        before = folder.latest
        if fresh:
            folder.forget()
        folder.tidy()
        with _telling_how_to_resume(), PrivateService(home, agent_options) as service:
            from pilotage.cli.progress import conclude, follow

            handle = _start(service.client, source, has_changed=before not in (None, home))
            folder.choose(home)

            def inspect(message: "Progress") -> None:
                service.check_agent()
                _give_up_if_hopeless(handle, message, as_json)

            waited = follow(handle, typed, logs=logs and not as_json, inspect=inspect)
        folder.tidy()
    if not waited["ok"]:
        warn("the same command reruns only what did not finish")
    conclude(waited, None, as_json)


def _mebibytes(size: str) -> int:
    try:
        mebibytes = quantities.mebibytes(size)
    except ValueError as error:
        fail(f"--memory: {error}", BAD_USAGE)
    return mebibytes or fail("--memory must be more than 0", BAD_USAGE)


def _start(client: "Client", source: "WorkloadFile", has_changed: bool) -> "Handle":
    """Goes on with the workload of the last run, or submits it anew, and says which."""
    why = "the file or the current folder has changed" if has_changed else ""
    for last in client.workloads()["workloads"]:
        handle, total = client.workload(last["id"]), sum(last["counts"].values())
        done = f"{last['counts'].get('done', 0):,} of {counted(total, 'unit')} done"
        if last["state"] == "active":
            warn(f"resuming the unfinished run, with {done}")
            return handle
        if last["state"] != "done":
            again = counted(handle.retry()["units"], "unit")
            warn(f"rerunning the {again} that failed or did not run, with {done}")
            return handle
        handle.delete()
        why = "the last run succeeded"
    try:
        handle = client.submit({**source.workload, "open": False})
    except Invalid as error:
        fail(str(source.blame(error)), BAD_USAGE)
    if why:
        warn(f"starting afresh, since {why}")
    return handle


def _give_up_if_hopeless(handle: "Handle", message: "Progress", as_json: bool) -> None:
    """Once all that could run has, the units that fit nowhere end the run. It can be resumed."""
    if not any(words in (message["reason"] or "") for words in _HOPELESS):
        return
    causes = handle.explain()["causes"]
    moving = [cause for cause in causes if cause["state"] not in ("waiting", "done", "failed", "canceled")]
    if moving and all(cause["reason"].startswith(_HOPELESS) for cause in moving):
        if as_json:
            print_json(
                {"reached": False, "ok": False, "counts": message["counts"], "reason": message["reason"]}
            )
        whys = (f"{c['examples'][0]}: {'; '.join([c['reason'], *c['details']])}" for c in moving[:3])
        raise Conflict(f"{'; '.join(whys)}. Ask for less, or raise --cores, --gpus or --memory")


@contextmanager
def _telling_how_to_resume() -> Iterator[None]:
    try:
        yield
    except SystemExit as ending:
        if isinstance(ending.code, int) and ending.code > 128:
            warn("interrupted; the same command resumes the run")
        raise
