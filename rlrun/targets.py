"""Finds and builds what a config names: `module.Name`, `module:Name` or `file.py:Name`."""

import copy
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from rlrun.errors import ConfigError, nearest, suggest

Spec = dict[str, Any]
"""A `_target_` and its keyword arguments."""


def build(spec: Mapping[str, Any], *leading: Any) -> Any:
    return locate(spec["_target_"])(*leading, **copy.deepcopy(arguments_of(spec)))


def arguments_of(spec: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in spec.items() if key != "_target_"}


def split_target(target: str) -> tuple[str, str]:
    """The module or file, and the name inside it."""
    where, _, name = target.rpartition(":" if ":" in target else ".")
    return where, name


def locate(target: str) -> Any:
    where, name = split_target(target)
    if not where or not name or (name == "py" and ":" not in target):
        raise ConfigError(f"Cannot find {target!r}. Write module.Name or path/to/file.py:Name.")
    module = import_source(where)
    found = getattr(module, name, None)
    if not callable(found):
        names = [n for n, v in vars(module).items() if callable(v) and not n.startswith("_")]
        raise ConfigError(f"{where} has no class or function {name}. {suggest(name, names)}")
    return found


def import_source(where: str) -> ModuleType:
    """Imports a module by its name or its file."""
    if where.endswith(".py"):
        return _import_file(Path(where).expanduser().resolve())
    if not all(part.isidentifier() for part in where.split(".")):
        raise ConfigError(f"{where!r} is neither a module's name nor a .py file.")
    try:
        return importlib.import_module(where)
    except ModuleNotFoundError as error:
        if not f"{where}.".startswith(f"{error.name}."):
            raise  # the module exists, and its own import failed
        raise ConfigError(
            f"No module named {error.name!r}. Install it, run from its folder, "
            "or write path/to/file.py:Name."
        ) from None


def extend_path(folders: Iterable[str]) -> None:
    """Makes folders importable. They come last, so a stray `random.py` shadows nothing."""
    sys.path.extend(folder for folder in dict.fromkeys(folders) if folder not in sys.path)
    importlib.invalidate_caches()


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        match = nearest(path.name, (file.name for file in path.parent.glob("*.py")))
        raise ConfigError(f"No file {path}." + (f" Did you mean {match}?" if match else ""))
    name = f"_rlrun_user_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    if name not in sys.modules:
        extend_path([str(path.parent)])  # for the file's imports of its neighbours
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
