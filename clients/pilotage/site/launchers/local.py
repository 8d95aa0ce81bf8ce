"""Pilots on the site's own machine."""

import os
import shlex
import signal
import socket
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from pilotage.site.config import SiteConfig
from pilotage.site.job import Job
from pilotage.site.launchers.base import CommandFailed, Launcher, Sighting, in_parallel


class Local(Launcher):
    """The job is a process group in a session of its own, which outlives the site."""

    def __init__(self, config: SiteConfig, home: Path) -> None:
        super().__init__(config, home)
        self.poll_interval = min(config.poll_interval, 1.0)

    def start_agents(self, job: Job) -> str:
        machine, count, command = socket.gethostname(), job.shape["nodes"], self.node_command(job)
        hosts = [machine] if count == 1 else [f"{machine}-{n}" for n in range(count)]
        return in_parallel(f"{command} --host={shlex.quote(host)}" for host in hosts)

    def submit(self, job: Job) -> str:
        nowhere = subprocess.DEVNULL
        try:
            process = subprocess.Popen(
                ["bash", job.script],
                stdin=nowhere,
                stdout=nowhere,
                stderr=nowhere,
                env=self.environment,
                start_new_session=True,
            )
        except OSError as error:
            raise CommandFailed(f"cannot run bash: {error.strerror}") from None
        threading.Thread(target=process.wait, daemon=True).start()
        return str(process.pid)

    def query(self, jobs: Sequence[Job]) -> dict[str, Sighting]:
        ids = ((job, job.id or job.read(job.started_file.name)) for job in jobs)
        return {job.name: Sighting(id, not _runs(job, id)) for job, id in ids if id}

    def cancel(self, job: Job) -> None:
        if job.id and _runs(job, job.id):
            with suppress(ProcessLookupError):
                os.killpg(int(job.id), signal.SIGTERM)


def _runs(job: Job, id: str) -> bool:
    """Whether that process is still the job's, and not a later one with the same id."""
    try:
        process = psutil.Process(int(id))
        if command := process.cmdline():
            return command[1:] == [str(job.script)]
        # It is empty for a moment during exec, and for a kernel thread, which leads no session.
        return process.status() != psutil.STATUS_ZOMBIE and os.getsid(process.pid) == process.pid
    except (psutil.Error, OSError, ValueError):
        return False
