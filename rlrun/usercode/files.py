"""The user's Python files that this process has imported, for another machine to get."""

import sys
from collections.abc import Iterable
from pathlib import Path

from rlrun.usercode.targets import USER_FILE


def user_files(folders: Iterable[str]) -> set[Path]:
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
