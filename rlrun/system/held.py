"""Files that another program holds open, which Windows then lets nobody replace.

A virus scanner lets go in an instant, so rlrun waits for it. Excel may hold a log for hours, and
lets nobody write to it either. That log goes on in a copy, which takes its place once it is free.
"""

import errno
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from rlrun.errors import warn_once

Result = TypeVar("Result")

PATIENCE, BRIEFLY = 10.0, 0.1  # seconds


class Held(PermissionError):
    """A file cannot be replaced."""

    def __init__(self, path: Path) -> None:
        super().__init__(errno.EACCES, "it is open in another program, or protected", str(path))

    def __str__(self) -> str:
        return f"Cannot write {self.filename}: {self.strerror}. Close it, and try again."


def patiently(action: Callable[[], Result], seconds: float | None = None) -> Result:
    """Tries again while the file is held, for `seconds`, or else for `PATIENCE`."""
    deadline = time.monotonic() + (PATIENCE if seconds is None else seconds)
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(0.01)
    return action()


def newest(log: Path) -> Path:
    """Where its latest content is."""
    copy = _copy_of(log)
    return copy if copy.is_file() and not copy.is_symlink() else log


def put_back(log: Path) -> Path:
    """Puts any copy in the log's place, if that is free by now. Returns `newest`."""
    if (copy := newest(log)) != log:
        with suppress(PermissionError):
            return copy.replace(log)
    return copy


def set_aside(draft: Path, log: Path) -> None:
    """Makes `draft` the copy of a log that is held."""
    copy = _copy_of(log)
    patiently(lambda: draft.replace(copy), BRIEFLY)
    warn_once(f"{log} is open in another program. Until that closes it, it goes on in {copy.name}.")


def _copy_of(log: Path) -> Path:
    return log.with_suffix(f".new{log.suffix}")
