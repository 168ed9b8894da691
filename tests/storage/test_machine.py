"""Cores and memory, under made-up control groups."""

import os

import pytest

from tests.making import write
from yoloprep.storage import machine

SLURM_2 = {"proc/self/cgroup": "0::/slurm/job_7/step_0/task_1\n"}
SLURM_1 = {"proc/self/cgroup": "4:memory:/slurm/job_7\n3:cpuset:/slurm/job_7\n2:cpu,cpuacct:/slurm/job_7\n"}
CONTAINER = {"proc/self/cgroup": "0::/\n"}


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    """64 cores, of which this process may run on `bound_to`."""

    def make(files, bound_to=64):
        files = {name if name.startswith("proc") else f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        monkeypatch.setattr(machine, "ROOT", write(tmp_path, files))
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(machine.system, "bound_cores", lambda: bound_to)

    return make


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        (CONTAINER | {"cpu.max": "50000 100000"}, 1),
        (CONTAINER | {"cpu.max": "max 100000"}, 64),
        (SLURM_2 | {"slurm/job_7/cpu.max": "600000 100000", "slurm/job_7/step_0/cpu.max": "max 100000"}, 6),
        (SLURM_1 | {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "9"}, 64),
        (SLURM_1 | {"cpu/slurm/job_7/cpu.cfs_quota_us": "25", "cpu/slurm/job_7/cpu.cfs_period_us": "10"}, 3),
    ],
)
def test_cores_obey_the_tightest_quota(control_groups, files, expected):
    control_groups(files)
    assert machine.usable_cores() == expected


@pytest.mark.parametrize(
    "files",
    [
        CONTAINER | {"memory.max": "1000\n"},
        SLURM_2 | {"slurm/job_7/memory.max": "1000\n", "slurm/job_7/step_0/task_1/memory.max": "max\n"},
        SLURM_1 | {"memory/slurm/job_7/memory.limit_in_bytes": "1000", "memory/memory.limit_in_bytes": "9" * 18},
    ],
)
def test_memory_obeys_the_tightest_limit(control_groups, files):
    control_groups(files)
    assert machine.usable_memory() == 1000


@pytest.mark.parametrize(
    ("files", "bound_to", "expected"),
    [
        ({}, 64, 16),
        ({}, 8, 8),
        (SLURM_2 | {"slurm/job_7/cpuset.cpus.effective": "0-15,32-47\n"}, 8, 8),
        (SLURM_2 | {"slurm/job_7/cpuset.cpus.effective": "0-6,9\n"}, 8, 2),
        (SLURM_1 | {"cpuset/slurm/job_7/cpuset.cpus": "0-7\n"}, 8, 2),
        (CONTAINER | {"cpu.max": "1200000 100000"}, 64, 3),
    ],
)
def test_four_ranks_divide_only_the_cores_that_they_share(control_groups, files, bound_to, expected):
    control_groups(files, bound_to)
    assert machine.cores_of_one_rank(4) == expected
