import sys

import pytest

from pilotage.agent.machine import CUDA, HIP, ROCR, claim, cpu_quotas, find_gpus, memory_limits


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_cgroup_v2_limits_are_found_above_the_own_group(tmp_path):
    files = {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        "sys/fs/cgroup/job/cpu.max": "250000 100000\n",
        "sys/fs/cgroup/job/memory.max": "4096\n",
    }
    assert list(cpu_quotas(lay_out(tmp_path, files))) == [2]
    assert list(memory_limits(tmp_path)) == [4096]


def test_cgroup_v1_limits_are_found_in_a_container(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n2:cpuset:/\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "8192\n",
    }
    assert list(cpu_quotas(lay_out(tmp_path, files))) == [1]
    assert list(memory_limits(tmp_path)) == [8192]


@pytest.mark.parametrize(
    ("environment", "devices", "expected"),
    [
        ({}, [], (None, [])),
        ({}, ["nvidia0", "nvidia3", "nvidiactl"], (CUDA, ["0", "1"])),
        ({CUDA: "2, 3,-1,4"}, [], (CUDA, ["2", "3"])),
        ({CUDA: "GPU-aa,MIG-bb"}, [], (CUDA, ["GPU-aa", "MIG-bb"])),
        ({CUDA: "NoDevFiles"}, ["nvidia0"], (CUDA, [])),
        ({CUDA: "1", ROCR: "1"}, [], (CUDA, ["1"])),
        ({CUDA: "1", ROCR: "1"}, ["kfd"], (ROCR, ["1"])),
        ({ROCR: "4,5,6", HIP: "0,2"}, ["kfd"], (ROCR, ["4", "6"])),
        ({HIP: "1"}, ["kfd"], (HIP, ["1"])),
    ],
)
def test_gpus(tmp_path, environment, devices, expected):
    assert find_gpus(environment, lay_out(tmp_path, {f"dev/{name}": "" for name in devices})) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins")
def test_agents_share_cpus_only_once_all_are_taken():
    cpus = list(range(70_000, 70_004))  # no real agent claims these
    assert sorted(claim(cpus, 1) + claim(cpus, 2) + claim(cpus, 1)) == cpus
    assert sorted(claim(cpus, 2) + claim(cpus, 2)) == cpus
