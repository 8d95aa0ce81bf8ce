"""Pilots as LSF jobs."""

import re
from collections.abc import Sequence

from pilotage.site.job import Job
from pilotage.site.launchers.base import Sighting, option, rows
from pilotage.site.launchers.batch import Batch


class Lsf(Batch):
    programs = ("bsub", "bjobs", "bkill")
    executor_name = "lsf"
    job_id = re.compile(r"Job <(\d+)>")
    reads_script_from_stdin = True  # given a path, bsub by default ignores the #BSUB lines

    def resources(self, job: Job) -> None:
        """The template would ask with -nnodes, which only clusters under IBM's CSM know."""

    def duration(self, minutes: int) -> str:
        return f"{minutes // 60}:{minutes % 60:02}"

    def arguments(self, job: Job) -> list[str]:
        shape = job.shape
        size = ["-n", str(shape["nodes"] * shape["cores"]), "-R", f"span[ptile={shape['cores']}]"]
        gpus = option("-gpu", shape["gpus"] and f"num={shape['gpus']}")
        queue, account = option("-q", shape["queue"]), option("-P", shape["account"])
        return ["-J", job.name, "-rn", *size, *gpus, *queue, *account]

    def start_agents(self, job: Job) -> str:
        # blaunch hands its words to a shell, so it gets a name that needs no quotes. It keeps the folder.
        job.write("blaunch.sh", f"#!/bin/bash\nexec {self.node_command(job)}\n").chmod(0o700)
        return 'blaunch -z "$(sort -u "$LSB_DJOB_HOSTFILE" | xargs)" ./blaunch.sh'

    def query(self, jobs: Sequence[Job]) -> dict[str, Sighting]:
        output = self.run(["bjobs", "-a", "-noheader", "-o", "jobid stat job_name delimiter='|'"])
        return {
            name: Sighting(id, True, state) if state in ("DONE", "EXIT") else Sighting(id, False)
            for id, state, name in rows(output, 3)
        }
