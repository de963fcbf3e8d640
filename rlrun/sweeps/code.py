"""Takes the user's Python files to the workers, by way of the sweep's directory."""

import filecmp
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from rlrun.runs.sweep import SweepDirectory
from rlrun.usercode.targets import CODE_COPY, USER_FILE


def copy_code(sweep: SweepDirectory, folders: Iterable[str]) -> None:
    """The files that checking the jobs has imported."""
    for file in _user_files(folders):
        copy = sweep.path.joinpath("code", *file.parts[1:])
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def code_variables(sweep: SweepDirectory) -> dict[str, str]:
    """Points a job to the copy, unless this host has the very same originals. Those are
    better, since they have their data files beside them."""
    mirror = sweep.path / "code"
    for copy in mirror.rglob("*.py"):
        original = Path("/", copy.relative_to(mirror))
        if not (original.is_file() and filecmp.cmp(original, copy, shallow=False)):
            return {CODE_COPY: str(mirror)}
    return {}


def _user_files(folders: Iterable[str]) -> set[Path]:
    """The files named in targets so far, and the modules and packages imported from beside them
    or from `folders`."""
    modules = {
        name: getattr(module, "__file__", None) for name, module in sys.modules.copy().items()
    }
    files = {Path(file) for name, file in modules.items() if file and name.startswith(USER_FILE)}
    tops = {name.partition(".")[0] for name in modules} - {"rlrun"}
    # A file inside a package may import from all of it.
    above = {
        folder
        for file in files
        for folder in file.parents
        if folder.name in tops and _is_package_at(folder)
    }
    homes = {*map(Path, folders), *(each.parent for each in files | above)}
    for folder in homes:
        for entry in folder.iterdir() if folder.is_dir() else ():
            if entry.stem in tops:
                files |= {entry} if entry.suffix == ".py" else set(entry.rglob("*.py"))
    return {file for file in files if file.is_file()}


def _is_package_at(folder: Path) -> bool:
    return str(folder) in getattr(sys.modules.get(folder.name), "__path__", ())
