"""Describes this machine, and how much memory it has free."""

import functools
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

import psutil

from compare.records.jobs import Build, Job
from compare.records.samples import Host

SYNONYMS = {
    "amd64": "x8664",
    "x64": "x8664",
    "arm64": "aarch64",
    "macos": "darwin",
    "neon": "asimd",
}
ARM_CORES = {  # those of servers, by implementer and part
    ("0x41", "0xd0c"): "Arm Neoverse N1",
    ("0x41", "0xd40"): "Arm Neoverse V1",
    ("0x41", "0xd49"): "Arm Neoverse N2",
    ("0x41", "0xd4f"): "Arm Neoverse V2",
}
# For each cgroup version: the limit file, the usage file, and the page cache's key in memory.stat.
CGROUP_MEMORY = {
    2: ("memory.max", "memory.current", "file"),
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
}


@functools.cache
def this_host() -> Host:
    return Host(
        name=platform.node(),
        system=f"{platform.system()} {platform.machine()}",
        cpu=cpu_name(read_or_empty(Path("/proc/cpuinfo"))) or platform.processor(),
        cpus=len(usable_cpus()),
        memory_mib=psutil.virtual_memory().total >> 20,
        quota=quota if (quota := cpu_quota()) < len(usable_cpus()) else None,
    )


def cpu_name(cpuinfo: str) -> str:
    """Name the CPU. On Arm, Linux gives only numbers for each kind of core."""
    if model := re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE):
        return model[1]
    cores = re.findall(r"^CPU implementer\s*: (\w+)$.*?^CPU part\s*: (\w+)", cpuinfo, re.M | re.S)
    names = (ARM_CORES.get(core, "implementer {} part {}".format(*core)) for core in cores)
    return " and ".join(dict.fromkeys(names))


def usable_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cpu_quota(root: Path = Path("/")) -> float:
    """Return how many CPUs' worth of time our container may use, which is infinite without one."""
    quotas = [float("inf")]
    for version, folder in cgroup_folders("cpu", root):
        files = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        words = " ".join(read_or_empty(folder / name) for name in files).split()
        if len(words) == 2 and words[0].isdecimal():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def cpu_limit() -> int | None:
    """Return how many threads the quota lets run, if that is fewer than there are CPUs."""
    quota = this_host().quota
    return max(1, int(quota)) if quota else None


def available_cpus(build: Build) -> int:
    visible = len(build.cpus or usable_cpus())
    return min(visible, cpu_limit() or visible)


def lacks(requirements: Iterable[str]) -> list[str]:
    return [each for each in requirements if _plain(each) not in _features()]


def lacking_for(job: Job) -> list[str]:
    """List what a job's model requires and this host does not have."""
    return lacks(dict.fromkeys(each for model in job.models.values() for each in model.requires))


def _plain(feature: str) -> str:
    name = re.sub(r"[\W_]", "", feature.lower())
    return SYNONYMS.get(name, name)


@functools.cache
def _features() -> set[str]:
    """Return the system, the architecture and the CPU's flags. Only Linux lists every flag."""
    from numpy._core._multiarray_umath import __cpu_features__

    listed = re.search(r"^(?:flags|Features)\s*: (.*)", read_or_empty(Path("/proc/cpuinfo")), re.M)
    flags = listed[1].split() if listed else [name for name, has in __cpu_features__.items() if has]
    return set(map(_plain, [platform.system(), platform.machine(), *flags]))


def free_memory_mib(root: Path = Path("/")) -> float:
    """Return the memory that workers can use before the machine or the container runs out."""
    free = [psutil.virtual_memory().available]
    for version, folder in cgroup_folders("memory", root):
        limit_file, usage_file, cache_key = CGROUP_MEMORY[version]
        limit, usage = read_or_empty(folder / limit_file), read_or_empty(folder / usage_file)
        if limit.isdecimal() and usage.isdecimal():
            stat = read_or_empty(folder / "memory.stat")
            cache = re.search(rf"^{cache_key} (\d+)", stat, re.MULTILINE)
            free.append(int(limit) - int(usage) + (int(cache[1]) if cache else 0))
    return min(free) / 2**20


def cgroup_folders(controller: str, root: Path = Path("/")) -> list[tuple[int, Path]]:
    """List the version and folder of our cgroups and their ancestors. Any can set a limit."""
    folders = []
    for line in read_or_empty(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / controllers
            folders += [(1 if controllers else 2, mount / each) for each in (own, *own.parents)]
    return folders


def read_or_empty(path: Path) -> str:
    """Read one of the kernel's files, any of which may be absent."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
