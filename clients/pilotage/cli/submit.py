"""`pilotage submit`: a workload file, or one command, to a running service."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from pilotage.cli.common import AsJson, ShowLogs, Timeout, assignments, connect, read_workload
from pilotage.cli.fetch import transfer_bar
from pilotage.cli.matchmaking import checked
from pilotage.cli.output import BAD_USAGE, fail, print_json, say
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import counted, quoted


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def submit(
    words: Annotated[list[str], typer.Argument(metavar="FILE | -- COMMAND...", show_default=False)],
    name: Annotated[
        str | None, _option("TEXT", "Of the workload. Default: the file's, or the program's.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return once the units have ended.")] = False,
    wait_timeout: Timeout = None,
    logs: ShowLogs = False,
    sandbox: Annotated[bool, typer.Option("--sandbox", help="Run in private folders, not this one.")] = False,
    scheduler: Annotated[str | None, _option("NAME", "Default: builtin.")] = None,
    max_failures: Annotated[int | None, _option("N", "Start nothing more once N units have failed.")] = None,
    binding: Annotated[
        Literal["early", "late"] | None, _option("early|late", "When a unit gets its pilot. Default: late.")
    ] = None,
    pilot: Annotated[list[int] | None, _option("ID", "Use only this pilot. Repeatable.")] = None,
    key: Annotated[str | None, _option("TEXT", "A repeat with this key submits nothing new.")] = None,
    cores: Annotated[int | None, _option("N", "Cores for the command. Default: 1.")] = None,
    nodes: Annotated[int | None, _option("N", "Nodes for the command, which runs once. Default: 1.")] = None,
    gpus: Annotated[int | None, _option("N", "GPUs for the command.")] = None,
    memory: Annotated[str | None, _option("SIZE", "Memory for the command, such as 2G.")] = None,
    array: Annotated[str | None, _option("IDSET", "Run it for each index, which replaces {{index}}.")] = None,
    priority: Annotated[int | None, _option("N", "Larger goes first.")] = None,
    retries: Annotated[int | None, _option("N", "Run it again up to N times if it fails.")] = None,
    timeout: Annotated[str | None, _option("TIME", "Kill it after this long, such as 90m.")] = None,
    runtime: Annotated[str | None, _option("TIME", "An estimate that must fit a pilot's time left.")] = None,
    requirements: Annotated[str | None, _option("EXPR", "Use only nodes where this holds.")] = None,
    rank: Annotated[str | None, _option("EXPR", "Prefer the nodes where this is largest.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="PATH", help="Stage this in. Repeatable.")
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option("--output", metavar="PATH", help="Keep this for fetch. Repeatable.")
    ] = None,
    env: Annotated[list[str] | None, _option("NAME=VALUE", "Set a variable. Repeatable.")] = None,
    cwd: Annotated[str | None, _option("FOLDER", "Default: this one, unless it stages files.")] = None,
    stdin: Annotated[str | None, _option("FILE", "Read standard input from this file.")] = None,
    stdout: Annotated[str | None, _option("FILE", "Write standard output to this file.")] = None,
    stderr: Annotated[str | None, _option("FILE", "Write standard error to this file.")] = None,
    shell: Annotated[bool, typer.Option("--shell", help="Run the command through /bin/sh -c.")] = False,
    as_json: AsJson = False,
) -> None:
    """Submit a workload file, or after -- one command. In a pipe it prints just the workload's id.

    The options from --cores to --shell describe a command; a file says these things itself.
    """
    from pilotage.cli.progress import conclude, follow
    from pilotage.sdk.calls import given

    unit = given(cores=cores, gpus=gpus, memory=memory, array=array, priority=priority, retries=retries)
    unit |= given(
        timeout=timeout,
        env=assignments("--env", env) or None,
        cwd=cwd,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
    )
    unit |= given(nodes=nodes, runtime=runtime, inputs=inputs, outputs=outputs)
    unit |= given(requirements=checked("--requirements", requirements), rank=checked("--rank", rank))
    if not wait and (logs or wait_timeout is not None):
        fail(f"{'--logs' if logs else '--wait-timeout'} needs --wait", BAD_USAGE)
    file = None
    if "--" in sys.argv:
        if sys.argv[sys.argv.index("--") + 1 :] != words:
            fail(f"give a file or a command, not both: {quoted(words[0])} comes before --", BAD_USAGE)
        program = Path(words[0].strip().partition(" ")[0]).name
        program = (
            program if program.isprintable() and program.strip(".") and "{{" not in program else "command"
        )
        unit |= {"name": program, "command": " ".join(words) if shell else words}
        workload: dict[str, Any] = {"name": program, "units": [unit]}
    elif len(words) > 1 or not (Path(words[0]).suffix or os.path.lexists(words[0])):
        fail("give one workload file, or put -- before a command", BAD_USAGE)
    elif unit or shell:
        option = next(iter(unit), "shell").replace("puts", "put")
        fail(f"--{option} is for a command after --; set it in the file's units", BAD_USAGE)
    else:
        file = read_workload(words[0])
        workload = dict(file.workload)
    workload |= given(
        name=name, scheduler=scheduler, max_failures=max_failures, binding=binding, pilots=pilot
    )

    with connect() as client:
        try:
            with transfer_bar() as progress:
                handle = client.submit(workload, key=key or "", sandbox=sandbox, progress=progress)
        except Invalid as error:
            fail(str(file.blame(error) if file else error), BAD_USAGE)
        numbers = handle.scope.numbers or range(0)
        submitted = {"id": handle.id, "units": len(numbers), "first": numbers.start}
        if not as_json:
            sentence = f"Submitted workload {handle.id} with {counted(len(numbers), 'unit')}"
            say(sentence if sys.stdout.isatty() else str(handle.id))
        if wait:
            waited = follow(handle, str(handle.id), timeout=wait_timeout, logs=logs and not as_json)
            conclude(waited, wait_timeout, as_json, **submitted)
        elif as_json:
            print_json(submitted)
