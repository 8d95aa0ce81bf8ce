"""Pilots as jobs of PBS Professional or OpenPBS."""

import json
import re
from collections.abc import Sequence

import psij

from pilotage.site.job import Job
from pilotage.site.launchers.base import CommandFailed, Sighting, option
from pilotage.site.launchers.batch import Batch


class Pbs(Batch):
    programs = ("qsub", "qstat", "qselect", "qdel")
    executor_name = "pbs"
    job_id = re.compile(r"^(\d+(?:\.\S+)?)$", re.MULTILINE)

    def resources(self, job: Job) -> psij.ResourceSpecV1:
        return psij.ResourceSpecV1(node_count=job.shape["nodes"], processes_per_node=job.shape["cores"])

    def arguments(self, job: Job) -> list[str]:
        shape = job.shape
        # In place of the template's, which knows no GPUs, and would have pbsdsh start an agent on each core.
        select = f"select={shape['nodes']}:ncpus={shape['cores']}:mpiprocs=1"
        select += f":ngpus={shape['gpus']}" if shape["gpus"] else ""
        queue, account = option("-q", shape["queue"]), option("-A", shape["account"])
        return ["-N", job.name, "-r", "n", "-l", select, *queue, *account]

    def start_agents(self, job: Job) -> str:
        return f"pbsdsh -- {self.node_command(job)}"

    def query(self, jobs: Sequence[Job]) -> dict[str, Sighting]:
        ids = [id for job in jobs for id in ([job.id] if job.id else self._named(job.name))]
        if not ids:
            return {}
        try:
            output = self.run(self.executor.get_status_command(ids))
        except CommandFailed as error:  # one unknown id fails it, though it lists the others
            if '"Jobs"' not in (output := error.output):
                raise
        try:
            return {
                found["Job_Name"]: Sighting(id, found["job_state"] in ("F", "X"), found.get("comment"))
                for id, found in json.loads(output, strict=False).get("Jobs", {}).items()
            }
        except (ValueError, KeyError, AttributeError, TypeError) as error:
            raise CommandFailed(f"cannot read what qstat printed: {error}") from None

    def _named(self, name: str) -> list[str]:
        return self.run(["qselect", "-N", name]).split()
