"""Takes a run's log files back to its checkpoint, whatever has happened to them since."""

import csv
import io
import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from rlrun.system.files import replacing
from rlrun.system.held import put_back

log = logging.getLogger(__name__)

CutBack = Callable[[bytes, int], tuple[bytes, bool]]
"""From a log and a limit to the part worth keeping, and whether the log was sound.

A half-written last record is sound: a kill leaves one.
"""


def rewrite(log_path: Path, cut_back: CutBack, limit: int, may_move: bool = True) -> None:
    """A link is replaced with a file, so that nothing is written through it afterwards. If another
    program holds the log and it `may_move`, it goes on in a copy."""
    path = put_back(log_path)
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
    if kept != content or not is_own:
        with replacing(log_path, is_log=may_move) as draft:
            draft.write_bytes(kept)


def lines_of(content: bytes) -> tuple[list[str], str]:
    """The lines that a newline ends, and the rest. That is half a line if a kill left it, and a
    whole one if an editor did."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()
    *lines, rest = text.split("\n")
    return lines, rest.rstrip("\0")
