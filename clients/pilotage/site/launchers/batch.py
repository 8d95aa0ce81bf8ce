"""What the launchers that go through PSI/J share.

PSI/J writes the batch script, and knows how to submit and cancel it. It is given no user's text, which its
templates would let a shell expand: that goes in the submit command's arguments. Nor does it watch the job,
since it takes one that a query leaves out for completed.
"""

import io
import math
import re
import shlex
from abc import abstractmethod
from pathlib import Path
from typing import Any

import psij

from pilotage.protocol.text import quoted
from pilotage.site.config import SiteConfig
from pilotage.site.job import Job
from pilotage.site.launchers.base import CommandFailed, Launcher


class Batch(Launcher):
    executor_name: str
    job_id: re.Pattern[str]  # finds the id among the banners and warnings of the submit command
    reads_script_from_stdin = False

    def __init__(self, config: SiteConfig, home: Path) -> None:
        super().__init__(config, home)
        executor: Any = psij.JobExecutor.get_instance(self.executor_name)
        executor.generator.renderer.escape = str  # `_batch_script` quotes for the place of each value
        self.executor = executor

    @abstractmethod
    def resources(self, job: Job) -> psij.ResourceSpecV1 | None: ...

    @abstractmethod
    def arguments(self, job: Job) -> list[str]:
        """For the submit command: the job's name, and whatever the template cannot say."""

    def duration(self, minutes: int) -> str:
        return f"{minutes // 60}:{minutes % 60:02}:00"

    def submit(self, job: Job) -> str:
        described = psij.Job(psij.JobSpec(executable="/bin/bash", resources=self.resources(job)))
        text = self._batch_script(job, described)
        program, *script = self.executor.get_submit_command(described, job.write("batch.sh", text))
        command = [program, *self.arguments(job), *self.config.options]
        if self.reads_script_from_stdin:
            output = self.run(command, cwd=job.folder, input=text)
        else:
            output = self.run([*command, *script], cwd=job.folder)
        if not (found := self.job_id.search(output)):
            raise CommandFailed(f"{program} gave no job id, but {quoted(output)}")
        return found[1]

    def cancel(self, job: Job) -> None:
        self.run(self.executor.get_cancel_command(job.id))

    def _batch_script(self, job: Job, described: psij.Job) -> str:
        context = {
            "job": described,
            "formatted_job_duration": self.duration(math.ceil(job.shape["walltime"] / 60)),
            "psij": {
                "script_dir": re.sub(r'[\\"$`]', r"\\\g<0>", str(job.folder)),  # stands in double quotes
                "launch_command": ["exec", "/bin/bash", shlex.quote(str(job.script))],
            },
        }
        script = io.StringIO()
        self.executor.generate_submit_script(described, context, script)
        return script.getvalue()
