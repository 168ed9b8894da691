"""How many cores and how much memory this process may really use.

A container's limits lie at the top of the control groups. Slurm's and systemd's lie in the process's own group, or in
one above it.
"""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from yoloprep.storage.system import system

ROOT = Path("/")


def usable_cores() -> int:
    """The CPU affinity, capped by any quota."""
    return cores_of_one_rank(1)


def cores_of_one_rank(ranks: int) -> int:
    """This process's share of the job's cores. A process that is bound to fewer than that keeps them all."""
    machine = os.cpu_count() or 1
    bound_to = system.bound_cores() or machine
    of_the_job = min([max(machine, bound_to), *_cpuset_sizes(), *_quotas()])
    return max(min(bound_to, of_the_job // ranks), 1)


def usable_memory() -> int:
    """In bytes."""
    limits = [*_settings("", "memory.max"), *_settings("memory", "memory.limit_in_bytes")]
    return min([system.installed_memory(), *(int(limit) for limit in limits if limit.isdigit())])


def _quotas() -> Iterator[int]:
    for setting in (*_settings("", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")):
        quota, period = setting.split()
        if quota.isdigit():
            yield math.ceil(int(quota) / int(period))


def _cpuset_sizes() -> Iterator[int]:
    """A set is written as 0-15,32."""
    for setting in (*_settings("", "cpuset.cpus.effective"), *_settings("cpuset", "cpuset.cpus")):
        if setting:
            spans = [span.split("-") for span in setting.split(",")]
            yield sum(int(span[-1]) - int(span[0]) + 1 for span in spans)


def _settings(controller: str, *names: str) -> Iterator[str]:
    """The text of these files in our group and in each group above it. Version 2 has no `controller` in its paths."""
    group = _own_group(controller)
    for each in (group, *group.parents):
        folder = ROOT / "sys/fs/cgroup" / controller / each
        with contextlib.suppress(OSError):
            yield " ".join((folder / name).read_text().strip() for name in names)


def _own_group(controller: str) -> PurePosixPath:
    with contextlib.suppress(OSError):
        for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                return PurePosixPath(path.lstrip("/"))
    return PurePosixPath()
