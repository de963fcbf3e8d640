"""The memory and the cores that this process may use: the machine's, or less under a limit."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rich.filesize import decimal

from rlrun.errors import ConfigError

if sys.platform == "win32":
    import psutil
else:
    import resource

_PROCESS, _CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")


def available_bytes() -> int:
    """The memory that this process may use, within its control groups and `ulimit`."""
    if sys.platform == "win32":
        return psutil.virtual_memory().total
    page = os.sysconf("SC_PAGE_SIZE")
    limits = [page * os.sysconf("SC_PHYS_PAGES")]
    for folder in _cgroup_folders("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    # `ulimit -v` and `-d` count what the interpreter and its libraries have mapped already.
    mapped = _numbers(_PROCESS / "statm") or [0] * 6
    for kind, pages in ((resource.RLIMIT_AS, mapped[0]), (resource.RLIMIT_DATA, mapped[5])):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(max(0, limit - page * pages))
    return min(limits)


def address_space() -> int | None:
    """The bytes that `ulimit -v` allows, if it is set."""
    if sys.platform == "win32":
        return None
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def usable_cores() -> int:
    """The cores that this process may use, within its affinity and control groups."""
    if sys.platform == "win32":
        return len(psutil.Process().cpu_affinity())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for folder in _cgroup_folders("cpu"):
        share = _numbers(folder / "cpu.max") or (
            _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        )
        if len(share) == 2 and min(share) > 0:
            limits.append(max(1, math.floor(share[0] / share[1])))
    return min(limits)


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in version 2 and in version 1."""
    yield from (_CGROUPS, _CGROUPS / controller)  # a container sees its own group as the root
    with suppress(OSError):
        for line in (_PROCESS / "cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                yield from (_CGROUPS / controllers / each for each in (own, *own.parents))


def _numbers(file: Path) -> list[int]:
    """Empty if the file is absent, or says `max`."""
    try:
        return [int(word) for word in file.read_text().split()]
    except (OSError, ValueError):
        return []


def check_fits(needs: dict[str, int], limit: int | None = None, kind: str = "memory") -> None:
    """`needs` maps each config key to the bytes that it asks for. The usual limit is the host's."""
    total, limit = sum(needs.values()), available_bytes() if limit is None else limit
    if total > limit:
        key = max(needs, key=needs.__getitem__)
        raise ConfigError(
            f"This run needs {decimal(total)} of {kind}, and may use {decimal(limit)}. "
            f"Lower {key}, which takes {decimal(needs[key])}."
        )
