"""Finds the cores, memory and GPUs that this process may use."""

import errno
import itertools
import os
import random
import re
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import counted

CUDA, ROCR, HIP = GPU_MASKS = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
_DEVICE = re.compile(r"[0-9]+|(?:GPU|MIG)-\S+")
_AMD = "0x1002"
_ROOT = Path("/")

_claims: list[socket.socket] = []  # held for the life of the process


@dataclass(frozen=True)
class Machine:
    """Core and GPU ids count from 0, and index `cpus` and `gpus`. Without `cpus`, units are not pinned.

    `gpu_mask` is the variable that tells a unit its GPUs, by their names in `gpus`. `memory` is MiB.
    """

    cores: int
    cpus: list[int]
    memory: int
    gpus: list[str]
    gpu_mask: str | None


def discover(cores: int | None, gpus: int | None, memory: int | None) -> Machine:
    """The arguments, where given, replace what is found."""
    cpus = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
    allowed = min([len(cpus) or os.cpu_count() or 1, *cpu_quotas()])
    cores = cores or allowed
    memory = memory or min([psutil.virtual_memory().total, *memory_limits()]) // 2**20
    mask, names = find_gpus(os.environ)
    if gpus is not None and gpus > len(names):
        if mask and mask in os.environ:
            raise Invalid(f"--gpus is {gpus}, but {mask} allows {counted(len(names), 'GPU')}")
        mask, names = mask or CUDA, [str(number) for number in range(gpus)]
    return Machine(cores, claim(cpus, cores) if cpus and cores <= allowed else [], memory, names[:gpus], mask)


def claim(cpus: list[int], count: int) -> list[int]:
    """Picks the CPUs that the fewest other agents have picked.

    A claim is a name in Linux's abstract socket namespace, so it needs no file and ends with the process.
    """
    if count == len(cpus):
        return cpus
    # From a random place, since agents in containers do not see each other's claims.
    first = count * random.randrange(len(cpus) // count)
    picked: set[int] = set()
    for sharers, cpu in itertools.product(range(1024), cpus[first:] + cpus[:first]):
        if len(picked) == count:
            break
        if cpu not in picked and _bind(f"\0pilotage/cpu/{cpu}/{sharers}"):
            picked.add(cpu)
    return sorted(picked) if len(picked) == count else []


def _bind(name: str) -> bool:
    holder = socket.socket(socket.AF_UNIX)
    try:
        holder.bind(name)
    except OSError as error:
        holder.close()
        return error.errno != errno.EADDRINUSE
    _claims.append(holder)
    return True


def cpu_quotas(root: Path = _ROOT) -> Iterator[int]:
    """In whole cores, and at least one."""
    for group in _cgroups(root, "cpu"):
        words = _words(group / "cpu.max") or (
            _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        )
        if len(words) == 2 and words[0].isdigit():
            yield max(1, int(words[0]) // int(words[1]))


def memory_limits(root: Path = _ROOT) -> Iterator[int]:
    """In bytes."""
    for group in _cgroups(root, "memory"):
        words = _words(group / "memory.max") + _words(group / "memory.limit_in_bytes")
        yield from (int(word) for word in words if word.isdigit())


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's groups, v1 or v2, and those above them: a limit on any of them binds it."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                yield root / "sys/fs/cgroup" / (controllers and controller) / level


def find_gpus(environment: Mapping[str, str], root: Path = _ROOT) -> tuple[str | None, list[str]]:
    """The one variable to set for units, and the names that it knows the GPUs by."""
    masks = {name: _listed(environment[name]) for name in GPU_MASKS if name in environment}
    is_amd = (root / "dev/kfd").exists()
    if CUDA in masks and (len(masks) == 1 or not is_amd):  # Slurm may set every vendor's variable
        return CUDA, masks[CUDA]
    if ROCR in masks:
        outer, inner = masks[ROCR], masks.get(HIP)  # HIP numbers the devices that ROCR leaves
        if inner is not None and all(name.isdigit() and int(name) < len(outer) for name in inner):
            return ROCR, [outer[int(name)] for name in inner]
        return ROCR, outer
    if HIP in masks:
        return HIP, masks[HIP]
    amd = [
        root / "dev/dri" / card.name
        for card in root.glob("sys/class/drm/renderD*")
        if is_amd and _words(card / "device/vendor") == [_AMD]
    ]
    for mask, devices in ((CUDA, list(root.glob("dev/nvidia[0-9]*"))), (ROCR, amd)):
        if count := sum(map(_may_open, devices)):
            return mask, [str(number) for number in range(count)]
    return None, []


def _listed(mask: str) -> list[str]:
    """As the drivers read it: up to the first entry that names no device, such as -1."""
    return list(dict.fromkeys(itertools.takewhile(_DEVICE.fullmatch, map(str.strip, mask.split(",")))))


def _may_open(device: Path) -> bool:
    """A cgroup that denies a device still shows its file."""
    with suppress(OSError):
        os.close(os.open(device, os.O_RDWR))
        return True
    return False


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
