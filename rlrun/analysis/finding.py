"""Finds the runs in the paths that a user gives."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rlrun.analysis.records import Record, read_run
from rlrun.analysis.tasks import with_versions
from rlrun.analysis.zoo import is_zoo_run, read_zoo_run
from rlrun.errors import ConfigError
from rlrun.runs.sweep import SweepDirectory
from rlrun.system.paths import matching

_DEEPEST = 4  # folders below a root


class LeftOut(NamedTuple):
    """A run that cannot be compared, and the reason."""

    path: Path
    why: str


def find_runs(paths: Iterable[str]) -> tuple[list[Record], list[LeftOut]]:
    """Each path is a run, a sweep, or a folder with runs in it. A run counts once."""
    found: dict[Path, Record | LeftOut] = {}
    for path in (path for each in paths for path in matching(each)):
        if not path.is_dir():
            raise ConfigError(f"There is no folder {path}. Give a run, a sweep, or a root.")
        for item in _within(path, _DEEPEST):
            found.setdefault(item.path.resolve(), item)
    items = found.values()
    records = with_versions([each for each in items if isinstance(each, Record)])
    return records, [each for each in items if isinstance(each, LeftOut)]


def _of_sweep(sweep: SweepDirectory) -> Iterator[Record | LeftOut]:
    sweep.read()
    for job in sweep.jobs():
        if run := sweep.run_of(job):
            yield _read(run.path)
        else:
            state = f"has lost its run, {job.run}" if job.run else f"is {job.status}"
            yield LeftOut(sweep.folder(job.number), f"this job ({job.label}) {state}")


def _within(folder: Path, depth: int) -> list[Record | LeftOut]:
    try:
        if sweep := SweepDirectory.at(folder):
            return list(_of_sweep(sweep))
        if any((folder / name).exists() for name in ("run.json", ".lock", "checkpoints")):
            return [_read(folder)]
        if is_zoo_run(folder):
            return [_read(folder, is_zoo=True)]
        children = [c for c in folder.iterdir() if c.is_dir() and not c.name.startswith(".")]
    except ConfigError as error:
        return [LeftOut(folder, str(error))]
    except OSError as error:
        return [LeftOut(folder, f"it cannot be read: {error.strerror}")]
    children.sort(key=_by_number)
    found = [item for child in children if depth for item in _within(child, depth - 1)]
    if not found and re.search(r"_[0-9]+$", folder.name) and not (folder / "report.html").exists():
        return [LeftOut(folder, "it has no run.json")]
    return found


def _read(path: Path, is_zoo: bool = False) -> Record | LeftOut:
    try:
        if not (is_zoo or (path / "run.json").is_file()):
            return LeftOut(path, "it has no run.json")
        return read_zoo_run(path) if is_zoo else read_run(path)
    except ConfigError as error:
        return LeftOut(path, str(error).replace(f"{path}{os.sep}", ""))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, OSError) as error:
        return LeftOut(path, f"its files are damaged ({error!r:.80})")


def _by_number(path: Path) -> tuple[str, int]:
    name, _, number = path.name.rpartition("_")
    return (name, int(number)) if number.isdecimal() else (path.name, 0)
