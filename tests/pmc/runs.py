"""Runs `pilotage pmc`, and reads what it prints."""

import os
import re
import subprocess
from dataclasses import dataclass

from tests.rig.service import PILOTAGE


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def tasks(self):
        return records("task", self.out)

    @property
    def summary(self):
        [summary] = records("summary", self.out)
        return summary

    @property
    def counts(self):
        return [int(self.summary[key]) for key in ("tasks", "submitted", "succeeded", "failed")]


def records(kind, text):
    found = re.findall(rf"^\[cluster-{kind} (.*)\]$", text, re.MULTILINE)
    return [dict(re.findall(r'(\w+)="?([^",]*)', record)) for record in found]


def as_rank(rank, size, local_rank=None, on_host=None):
    """What `mpiexec` tells a process. By default all ranks share a host."""
    told = {"RANK": rank, "SIZE": size, "LOCAL_RANK": rank if local_rank is None else local_rank}
    return {f"OMPI_COMM_WORLD_{k}": str(v) for k, v in (told | {"LOCAL_SIZE": on_host or size}).items()}


def start(folder, *arguments, env=None, under=()):
    outer = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "PMC_"))}
    return subprocess.Popen(
        [*under, PILOTAGE, "pmc", *map(str, arguments)],
        cwd=folder,
        env=outer | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert "Traceback" not in err, err
    return Ran(process.returncode, out, err)


def pmc(folder, *arguments, **options):
    return finish(start(folder, *arguments, **options))
