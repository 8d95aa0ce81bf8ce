"""What every launcher does, and the scripts that they share. Every value in a script is quoted."""

import os
import shlex
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pilotage.protocol.problems import Invalid
from pilotage.site.config import SiteConfig
from pilotage.site.job import Job

_SITES_OWN = {"PILOTAGE_URL", "PILOTAGE_TOKEN", "PILOTAGE_CA", "PILOTAGE_ADMIN_TOKEN", "PILOTAGE_DB"}

# The trap on TERM keeps the script until its agents have left. `exit` tells the site without a query.
_JOB_SCRIPT = """\
#!/bin/bash
cd {folder} || exit
exec </dev/null >>stderr 2>&1
trap 'status=$?; rm -f pilot.json; echo $status >exit' EXIT
trap : TERM
echo $$ >started
{agents}
"""


class CommandFailed(Exception):
    """`output` is what it wrote to standard output all the same."""

    def __init__(self, summary: str, stderr: str = "", output: str = "") -> None:
        super().__init__(summary)
        self.stderr, self.output = stderr, output


class Sighting(NamedTuple):
    """What a status query says of one job."""

    id: str
    has_ended: bool
    detail: str | None = None


class Launcher(ABC):
    """Its methods may block. `home` is the site's folder in PILOTAGE_HOME."""

    programs: tuple[str, ...] = ()

    def __init__(self, config: SiteConfig, home: Path) -> None:
        self.kind, self.config = type(self).__name__.lower(), config
        self.scratch = Path(config.scratch or home)
        self.jobs = self.scratch / "jobs"
        self.shared_cache: Path | None = self.scratch / "prefetched"
        self.poll_interval = config.poll_interval
        self.environment = {name: value for name, value in os.environ.items() if name not in _SITES_OWN}

    def check(self) -> None:
        for program in ("bash", *self.programs):
            if not shutil.which(program):
                raise Invalid(f"the {self.kind} launcher needs `{program}` on the PATH")

    def reserve(self, job: Job) -> str | None:
        """Set aside what the job needs, or say what it waits for. Raises `Invalid` if it can never start."""
        return None

    @abstractmethod
    def start_agents(self, job: Job) -> str:
        """The lines of the job script that run one agent on each node, until all have left."""

    @abstractmethod
    def submit(self, job: Job) -> str:
        """Gives the job's id. Raises `CommandFailed`, after which the job may still exist."""

    @abstractmethod
    def query(self, jobs: Sequence[Job]) -> dict[str, Sighting]:
        """By name. Nothing is known of a job that is left out. Raises `CommandFailed`."""

    @abstractmethod
    def cancel(self, job: Job) -> None:
        """Raises `CommandFailed`."""

    def stderr(self, job: Job) -> str:
        """The end of it. The service puts its last line in a failed pilot's reason."""
        return job.stderr()

    def write_scripts(self, job: Job) -> None:
        folder = shlex.quote(str(job.folder))
        job.write(job.script.name, _JOB_SCRIPT.format(folder=folder, agents=self.start_agents(job)))

    def node_script(self, job: Job) -> str:
        """The site's `setup`, and then the agent, with the script's arguments."""
        size = ["--cores", str(job.shape["cores"]), "--gpus", str(job.shape["gpus"])]
        agent = shlex.join([*self.config.agent, *size])
        lines = ['pilotage_arguments=("$@")', "set --", "set -e", *self.config.setup]
        return "\n".join([*lines, f'exec {agent} "${{pilotage_arguments[@]}}"', ""])

    def node_command(self, job: Job) -> str:
        """Runs the agent on a node that sees the job's folder."""
        script = job.write("node.sh", self.node_script(job))
        return shlex.join(["/bin/bash", str(script), "--pilot", str(job.pilot_file)])

    def run(self, command: Sequence[str], *, cwd: Path | None = None, input: str = "") -> str:
        try:
            result = subprocess.run(
                command,
                input=input,
                capture_output=True,
                errors="surrogateescape",
                cwd=cwd,
                env=self.environment,
                timeout=self.config.command_timeout,
                start_new_session=True,  # Ctrl-C must not cut a submit short
            )
        except subprocess.TimeoutExpired:
            raise CommandFailed(f"{command[0]} timed out after {self.config.command_timeout:g} s") from None
        except OSError as error:
            raise CommandFailed(f"cannot run {command[0]}: {error.strerror}") from None
        output, stderr = (os.fsencode(s).decode(errors="replace") for s in (result.stdout, result.stderr))
        if result.returncode:
            summary = f"{command[0]} exited with status {result.returncode}"
            raise CommandFailed(summary, stderr or output, output)
        return output


def in_parallel(commands: Iterable[str]) -> str:
    """Lines that run the commands side by side, and fail if any does."""
    started = "".join(f"{command} & agents+=($!)\n" for command in commands)
    waited = 'for agent in "${agents[@]}"; do wait $agent || status=$?; done'
    return f"agents=() status=0\n{started}{waited}\nwait\nexit $status"


def option(flag: str, value: object) -> list[str]:
    """The flag with its value, or nothing without one."""
    return [flag, str(value)] if value else []


def rows(output: str, width: int) -> list[list[str]]:
    """The lines of a status query that have this many fields between bars. The last may hold more bars."""
    split = (line.strip().split("|", width - 1) for line in output.splitlines())
    return [fields for fields in split if len(fields) == width]
