"""Takes the user's Python files to the workers, by way of the sweep's directory."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rlrun.runs.sweep import SweepDirectory
from rlrun.system.paths import mirrored, unmirrored
from rlrun.usercode.files import user_files
from rlrun.usercode.targets import CODE_COPY


def copy_code(sweep: SweepDirectory, folders: Iterable[str]) -> None:
    """The files that checking the jobs has imported."""
    mirror = (sweep.path / "code").resolve()
    for file in (each for each in user_files(folders) if mirror not in each.parents):
        copy = mirror / mirrored(file)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


@contextmanager
def reading_the_copy(sweep: SweepDirectory) -> Iterator[None]:
    """Has this process import the user's code as a job on another machine would."""
    os.environ[CODE_COPY] = str((sweep.path / "code").resolve())
    try:
        yield
    finally:
        del os.environ[CODE_COPY]


def code_variables(sweep: SweepDirectory) -> dict[str, str]:
    """Points a job to the copy, unless this host has the very same originals. Those are
    better, since they have their data files beside them."""
    mirror = sweep.path / "code"
    for copy in mirror.rglob("*.py"):
        original = unmirrored(copy.relative_to(mirror))
        if not (original.is_file() and filecmp.cmp(original, copy, shallow=False)):
            return {CODE_COPY: str(mirror)}
    return {}
