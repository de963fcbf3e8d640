"""Takes a run's log files back to its checkpoint, whatever has happened to them since."""

import csv
import io
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from rlrun.system.files import replacing

log = logging.getLogger(__name__)

CutBack = Callable[[bytes, int], tuple[bytes, bool]]
"""From a log and a limit to the part worth keeping, and whether the log was sound.

A half-written last record is sound: a kill leaves one.
"""


def append_to(path: Path) -> TextIO:
    """Opens a log for appending, and never through a symbolic link."""

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW, 0o666)

    return open(path, "a", encoding="utf-8", newline="", opener=opener)


def rewrite(path: Path, cut_back: CutBack, limit: int, *, always: bool = False) -> None:
    """A link is replaced with a file, so that nothing is written through it afterwards.

    With `always`, a new file takes the path even when there is nothing to cut.
    """
    content = path.read_bytes() if path.is_file() else b""
    try:
        kept, is_sound = cut_back(content, limit)
    except (ValueError, csv.Error):
        kept, is_sound = b"", False
    if not is_sound:
        # TensorBoard would read any file with `tfevents` in its name.
        copy = path.with_name(path.name.replace("tfevents.", "") + ".damaged")
        with replacing(copy) as draft:
            shutil.copyfile(path, draft, follow_symlinks=False)
        log.warning(f"{path} is damaged. It keeps what could be read, and the rest is in {copy}.")
    is_own = path.is_file() and not path.is_symlink() and path.stat().st_nlink == 1
    if always or kept != content or not is_own:
        with replacing(path) as draft:
            draft.write_bytes(kept)


def lines_of(content: bytes) -> tuple[list[str], str]:
    """The lines that a newline ends, and the rest. That is half a line if a kill left it, and a
    whole one if an editor did."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()
    *lines, rest = text.split("\n")
    return lines, rest.rstrip("\0")
