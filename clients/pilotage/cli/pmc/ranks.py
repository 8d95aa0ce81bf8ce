"""Which of the processes of `mpiexec` or `srun` this is. They say so in the environment."""

import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field

_SLURM_RANK, _SLURM_ON_HOST = "SLURM_PROCID", "SLURM_STEP_TASKS_PER_NODE"

# The rank and the number of ranks: in the job, and on this host. MPI comes first, as it may run under Slurm.
_LAUNCHERS = (
    tuple(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    (_SLURM_RANK, "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", _SLURM_ON_HOST),
)
RANK_VARIABLES = (
    *("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "FLUX_TASK_RANK"),
    _SLURM_RANK,
)


@dataclass(frozen=True)
class Place:
    """Only the first rank of each host stays, and stands for the `on_host` that were started there."""

    rank: int = 0
    size: int = 1
    on_host: int = 1
    speaks_for_host: bool = True
    host: str = field(default_factory=socket.gethostname)

    @property
    def workers(self) -> int | None:
        """As in PMC, every rank but 0 is room for one task. Alone, only CPUs and memory set a limit."""
        return self.on_host - (self.rank == 0) if self.size > 1 else None

    @property
    def spans_hosts(self) -> bool:
        return self.on_host < self.size


def place_in(environment: Mapping[str, str]) -> Place:
    """Under a launcher that gives only the rank, rank 0 runs alone."""
    known = {**environment, _SLURM_ON_HOST: _slurm_tasks_here(environment)}
    for names in _LAUNCHERS:
        if all(known.get(name, "").isdecimal() for name in names):
            rank, size, local_rank, on_host = (int(known[name]) for name in names)
            if size > 1:
                node = known.get("SLURMD_NODENAME") if _SLURM_RANK in names else None
                return Place(rank, size, on_host, local_rank == 0, node or socket.gethostname())
    ranks = (int(known[name]) for name in RANK_VARIABLES if known.get(name, "").isdecimal())
    return Place(speaks_for_host=next(ranks, 0) == 0)


def _slurm_tasks_here(environment: Mapping[str, str]) -> str:
    """Slurm writes the counts 4, 4 and 2 as `4(x2),2`."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", environment.get(_SLURM_ON_HOST, ""))
    counts = (count for count, repeats in runs for _ in range(int(repeats or 1)))
    return next(
        (count for node, count in enumerate(counts) if str(node) == environment.get("SLURM_NODEID")), ""
    )
