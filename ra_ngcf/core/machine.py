"""What this machine has: the memory that this process may use, and a GPU driver."""

import shutil
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_limit(cgroups: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    """The host's, or a container's lower limit, which psutil does not see."""
    limits = [psutil.virtual_memory().total]
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, name = (cgroups / "memory", "memory.limit_in_bytes") if controllers else (cgroups, "memory.max")
        own = Path(group.lstrip("/"))
        files = [root / folder / name for folder in (own, *own.parents)]
        limits += [int(text) for file in files if file.exists() and (text := file.read_text().strip()) != "max"]
    return min(limits)


def has_nvidia_driver() -> bool:
    return bool(shutil.which("nvidia-smi")) or Path("/dev/nvidiactl").exists()
