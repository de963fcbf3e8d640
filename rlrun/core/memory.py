"""Refuses a run that cannot fit in memory, before anything is allocated."""

from rich.filesize import decimal

from rlrun.core.limits import available_bytes
from rlrun.errors import ConfigError


def check_fits(needs: dict[str, int]) -> None:
    """`needs` maps each config key to the bytes that it asks for."""
    total, limit = sum(needs.values()), available_bytes()
    if total > limit:
        key = max(needs, key=needs.__getitem__)
        raise ConfigError(
            f"This run needs {decimal(total)} of memory, and may use {decimal(limit)}. "
            f"Lower {key}, which takes {decimal(needs[key])}."
        )
