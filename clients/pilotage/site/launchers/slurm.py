"""Pilots as Slurm jobs."""

import re
from collections.abc import Sequence

import psij

from pilotage.site.job import Job
from pilotage.site.launchers.base import Sighting, option, rows
from pilotage.site.launchers.batch import Batch

_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"}
_ENDED |= {"NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
_EXIT_NOTICE = re.compile(r"^srun: error: .*: Exited with exit code \d+\n", re.MULTILINE)  # hides the cause


class Slurm(Batch):
    programs = ("sbatch", "squeue", "scancel")
    executor_name = "slurm"
    job_id = re.compile(r"^(?:Submitted batch job )?(\d+)(?:$|;| on cluster)", re.MULTILINE)

    def resources(self, job: Job) -> psij.ResourceSpecV1:
        return psij.ResourceSpecV1(
            node_count=job.shape["nodes"],
            processes_per_node=1,
            cpu_cores_per_process=job.shape["cores"],
            gpu_cores_per_process=job.shape["gpus"] or None,
        )

    def arguments(self, job: Job) -> list[str]:
        queue, account = option("--partition", job.shape["queue"]), option("--account", job.shape["account"])
        return ["--job-name", job.name, "--no-requeue", "--no-kill", *queue, *account]

    def start_agents(self, job: Job) -> str:
        # The agents outlive one another, and leave the allocation free for the steps that units start.
        size = f"--ntasks-per-node=1 --cpus-per-task={job.shape['cores']}"
        manner = "--overlap --no-kill --kill-on-bad-exit=0 --wait=0 --mpi=none --export=ALL --quiet"
        return f"srun {size} {manner} {self.node_command(job)}"

    def stderr(self, job: Job) -> str:
        return _EXIT_NOTICE.sub("", job.stderr())

    def query(self, jobs: Sequence[Job]) -> dict[str, Sighting]:
        output = self.run(["squeue", "--me", "--all", "--noheader", "--states=all", "--format=%i|%T|%j|%r"])
        return {name: _sighting(id, state, reason) for id, state, name, reason in rows(output, 4)}


def _sighting(id: str, state: str, reason: str) -> Sighting:
    if state in _ENDED:
        return Sighting(id, True, state)
    return Sighting(id, False, f"Slurm says: {reason}" if state == "PENDING" and reason != "None" else None)
