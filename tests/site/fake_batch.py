"""Stand-ins for a batch system's commands, written by each test in a line or two of shell."""

import os
import shlex
import signal
import subprocess
from contextlib import suppress

# Each call is recorded as its arguments, each ended by a NUL, and then a new line.
_PREAMBLE = """\
#!/bin/bash
F={folder}
printf '%s\\0' "$@" $'\\n' >>"$F/{name}.calls"
"""
_ACCEPT = 'id=$(($(wc -l <"$F/jobs") + 1)); echo "$id|PENDING|$2|Priority" >>"$F/jobs"'


class FakeBatch:
    """It starts as a Slurm whose jobs stay queued. `$F` is its folder, and `$F/jobs` what squeue prints."""

    ACCEPT = f'exec 9>"$F/lock"; flock 9; {_ACCEPT}; exec 9>&-'

    def __init__(self, folder):
        self.folder, self._running = folder, []
        folder.mkdir()
        (folder / "jobs").touch()
        self.env = {"PATH": f"{folder}:{os.environ['PATH']}"}
        self.define(
            sbatch=f'{self.ACCEPT}; echo "Submitted batch job $id"',
            squeue='cat "$F/jobs"',
            scancel='flock "$F/lock" sed -i "/^$2|/s/PENDING/CANCELLED/" "$F/jobs"',
            scontrol="echo n1",
            srun='while [[ $1 == -* ]]; do shift; done; exec "$@"',
        )

    def define(self, **commands):
        for name, body in commands.items():
            new = self.folder / "new"
            new.write_text(_PREAMBLE.format(folder=shlex.quote(str(self.folder)), name=name) + body + "\n")
            new.chmod(0o755)
            new.replace(self.folder / name)

    def calls(self, name):
        path = self.folder / f"{name}.calls"
        return [call.split("\0") for call in path.read_text().split("\0\n\0")[:-1]] if path.exists() else []

    def run_job(self, script, **env):
        """Runs a batch script as the batch system would, once the test lets it out of the queue."""
        environment = os.environ | self.env | env
        self._running.append(subprocess.Popen(["bash", script], env=environment, start_new_session=True))

    def close(self):
        for job in self._running:
            if job.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(job.pid, signal.SIGKILL)
            job.wait()
