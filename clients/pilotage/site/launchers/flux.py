"""Pilots as Flux jobs.

PSI/J's executor for Flux cannot name a job, so a lost submit could not be found. This uses `flux` itself.
"""

import math
from collections.abc import Sequence

from pilotage.protocol.text import quoted
from pilotage.site.job import Job
from pilotage.site.launchers.base import CommandFailed, Launcher, Sighting, option, rows

_ENDED = {"COMPLETED", "FAILED", "CANCELED", "TIMEOUT"}


class Flux(Launcher):
    programs = ("flux",)

    def start_agents(self, job: Job) -> str:
        size = " ".join([*_size(job, "task"), f"--ntasks={job.shape['nodes']}"])
        # Flux expands {{...}} in a command, so the folder's name stays out of it.
        job.write("task.sh", f"exec {self.node_command(job)}\n")
        return f"flux run {size} -o exit-timeout=none /bin/bash task.sh"

    def submit(self, job: Job) -> str:
        shape = job.shape
        command = ["flux", "batch", f"--job-name={job.name}", "--output=flux.out", *_size(job, "slot")]
        command += [f"--nslots={shape['nodes']}", f"--time-limit={math.ceil(shape['walltime'])}s"]
        command += [*option("--queue", shape["queue"]), *option("--bank", shape["account"])]
        output = self.run([*command, *self.config.options, job.script.name], cwd=job.folder)
        if not output.split():
            raise CommandFailed(f"flux gave no job id, but {quoted(output)}")
        return output.split()[-1]

    def query(self, jobs: Sequence[Job]) -> dict[str, Sighting]:
        output = self.run(["flux", "jobs", "-a", "--count=0", "--no-header", "--format={id}|{status}|{name}"])
        return {
            name: Sighting(id, True, status) if status in _ENDED else Sighting(id, False)
            for id, status, name in rows(output, 3)
        }

    def cancel(self, job: Job) -> None:
        self.run(["flux", "cancel", str(job.id)])


def _size(job: Job, part: str) -> list[str]:
    gpus = option(f"--gpus-per-{part}", job.shape["gpus"])
    return [f"--nodes={job.shape['nodes']}", f"--cores-per-{part}={job.shape['cores']}", *gpus]
