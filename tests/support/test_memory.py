from pathlib import Path

import psutil
import pytest

from deap_policy.support.memory import memory_limit

V1 = "memory.limit_in_bytes"
MACHINES = {
    "container": ("0::/", {"memory.max": 5000}),
    "limit on a parent": (
        "0::/slurm/job/step",
        {
            "slurm/job/step/memory.max": "max",
            "slurm/job/memory.max": 5000,
            "slurm/memory.max": 9000,
        },
    ),
    "version 1": (
        "5:cpu,cpuacct:/other\n4:memory:/slurm/job\n0::/",
        {f"memory/slurm/job/{V1}": 2**63, f"memory/slurm/{V1}": 5000, f"memory/other/{V1}": 1},
    ),
    "version 1 in a container": ("4:memory:/docker/abc", {f"memory/{V1}": 5000}),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_the_lowest_limit_above_the_process_counts(machine, tmp_path):
    memberships, limits = MACHINES[machine]
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": memberships}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    assert memory_limit(tmp_path) == 5000


def test_without_control_groups_the_machine_is_the_limit(tmp_path):
    assert memory_limit(tmp_path) == psutil.virtual_memory().total
