"""Takes a run's log files back to its checkpoint, whatever has happened to them since."""

import csv
import importlib
import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from rlrun.runs.files import replacing

log = logging.getLogger(__name__)

_MODULES = {"progress.csv": "csv", "progress.jsonl": "json", "events.out.tfevents.*": "tensorboard"}

CutBack = Callable[[bytes, int], tuple[bytes, bool]]
"""From a log and a limit to the part worth keeping, and whether the log was sound.

A half-written last record is sound: a kill leaves one.
"""


def cut_back_logs(directory: Path, step: int) -> None:
    """Also those whose logger is off for now."""
    for path in sorted(directory.iterdir()):
        for pattern, module in _MODULES.items():
            if path.match(pattern):
                rewrite(path, importlib.import_module(f"rlrun.loggers.{module}").cut_back, step)


def rewrite(path: Path, cut_back: CutBack, limit: int) -> None:
    """Always writes a new file, so that no link is written through afterwards."""
    try:
        kept, is_sound = cut_back(path.read_bytes(), limit) if path.is_file() else (b"", True)
    except (ValueError, csv.Error):
        kept, is_sound = b"", False
    if not is_sound:
        # TensorBoard would read any file with `tfevents` in its name.
        copy = path.with_name(path.name.replace("tfevents.", "") + ".damaged")
        with replacing(copy) as draft:
            shutil.copyfile(path, draft, follow_symlinks=False)
        log.warning(f"{path} is damaged. It keeps what could be read, and the rest is in {copy}.")
    with replacing(path) as draft:
        draft.write_bytes(kept)


def lines_of(content: bytes) -> tuple[list[str], str]:
    """The lines that a newline ends, and the rest. That is half a line if a kill left it, and a
    whole one if an editor did."""
    *lines, rest = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
    return lines, rest.rstrip("\0")
