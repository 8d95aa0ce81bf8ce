"""Pilots on machines that the site can log in to. They need share no file with it."""

import shlex
from pathlib import Path

from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import counted
from pilotage.site.config import SiteConfig
from pilotage.site.job import Job
from pilotage.site.launchers.base import in_parallel
from pilotage.site.launchers.local import Local

# It all comes on standard input, so that the login shell, whichever it is, parses none of it.
# bash reads up to the closing brace, which leaves the pilot file for `cat`.
_REMOTE_SCRIPT = """\
{{
mkdir -p {scratch} && file=$(mktemp {scratch}/pilot-XXXXXXXX) || exit
trap 'rm -f "$file"' EXIT
cat >"$file"
bash -c {node_script} pilotage --pilot "$file" --host={host} </dev/null
exit
}}
"""
_DEFAULT_OPTIONS = ["-T", "-oBatchMode=yes", "-oConnectTimeout=30", "-oServerAliveInterval=30"]


class Ssh(Local):
    """The job is a local one that runs `ssh` for each node. A host serves one pilot at a time."""

    programs = ("ssh",)

    def __init__(self, config: SiteConfig, home: Path) -> None:
        super().__init__(config, home)
        self.jobs, self.shared_cache = home / "jobs", None

    def check(self) -> None:
        super().check()
        if not self.config.hosts:
            raise Invalid("the ssh launcher needs `hosts` in its config")

    def reserve(self, job: Job) -> str | None:
        hosts, count = self.config.hosts, job.shape["nodes"]
        if count > len(hosts):
            raise Invalid(
                f"it asks for {counted(count, 'node')}, and the site has {counted(len(hosts), 'host')}"
            )
        others = (path for path in self.jobs.glob("*/hosts") if path.parent != job.folder)
        taken = {host for path in others for host in path.read_text().split()}
        free = [host for host in hosts if host not in taken]
        if len(free) < count:
            return f"waiting for {counted(count, 'free host')}"
        job.write("hosts", "\n".join(free[:count]))
        return None

    def start_agents(self, job: Job) -> str:
        return in_parallel(self._login(job, n, host) for n, host in enumerate(job.read("hosts").split()))

    def _login(self, job: Job, position: int, host: str) -> str:
        remote = _REMOTE_SCRIPT.format(
            scratch=shlex.quote(str(self.scratch)),
            node_script=shlex.quote(self.node_script(job)),
            host=shlex.quote(host.rpartition("@")[2]),
        )
        script = job.write(f"node-{position}.sh", remote)
        ssh = shlex.join(["ssh", *self.config.options, *_DEFAULT_OPTIONS, "--", host, "bash", "-s"])
        return f"cat {script.name} {job.pilot_file.name} | {ssh}"
