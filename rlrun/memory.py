"""Refuses a run that cannot fit in memory, before anything is allocated."""

import contextlib
import os
from pathlib import Path

from rich.filesize import decimal

from rlrun.errors import ConfigError

_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def available_bytes() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(path.read_text()))
    return min(limits)


def check_fits(needs: dict[str, int]) -> None:
    """`needs` maps each config key to the bytes that it asks for."""
    total, limit = sum(needs.values()), available_bytes()
    if total > limit:
        key = max(needs, key=needs.__getitem__)
        raise ConfigError(
            f"This run needs {decimal(total)} of memory, and the machine has {decimal(limit)}. "
            f"Lower {key}, which takes {decimal(needs[key])}."
        )
