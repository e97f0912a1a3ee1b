"""How much memory this process may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil


def memory_limit(root: Path = Path("/")) -> int:
    """Return the machine's memory in bytes, or the lowest limit of a container or batch job."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # It is not mounted here, or says "max".
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    """Yield the limit of each of Linux's control groups that holds this process, up to the top."""
    memberships, groups = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = PurePosixPath(name.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:  # Version 2 has one tree for all controllers.
                yield groups / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield groups / controllers / level / "memory.limit_in_bytes"
