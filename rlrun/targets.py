"""Finds and builds what a config names: `module.Name`, `module:Name` or `file.py:Name`."""

import copy
import hashlib
import importlib
import importlib.util
import os
import secrets
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from rlrun.errors import ConfigError, nearest, suggest

Spec = dict[str, Any]
"""A `_target_` and its keyword arguments."""


CODE_COPY = "RLRUN_CODE_COPY"
"""Names a folder that mirrors absolute paths. A sweep's job reads the user's code from there
where the originals are missing or have changed."""

_IN_MEMORY, USER_FILE = "<python ", "_rlrun_user_"
_OBJECTS: dict[str, ModuleType] = {}


def build(spec: Mapping[str, Any], *leading: Any) -> Any:
    return locate(spec["_target_"])(*leading, **copy.deepcopy(arguments_of(spec)))


def arguments_of(spec: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in spec.items() if key != "_target_"}


def split_target(target: str) -> tuple[str, str]:
    """The module or file, and the name inside it."""
    where, _, name = target.rpartition(":" if ":" in target else ".")
    return where, name


def target_of(thing: Any) -> str:
    """The name that `locate` finds `thing` by. One that cannot be imported, such as a lambda or a
    notebook's class, gets a name that holds in this process only."""
    where, name = getattr(thing, "__module__", ""), getattr(thing, "__qualname__", "")
    if where != "__main__" and getattr(sys.modules.get(where), name, None) is thing:
        file = getattr(sys.modules[where], "__file__", None)
        return f"{file if where.startswith(USER_FILE) else where}:{name}"
    name = getattr(getattr(thing, "func", thing), "__name__", "")
    name = name if name.isidentifier() else "factory"
    known = (key for key, home in _OBJECTS.items() if getattr(home, name, None) == thing)
    where = next(known, f"{_IN_MEMORY}{secrets.token_hex(4)}>")
    setattr(_OBJECTS.setdefault(where, ModuleType(where)), name, thing)
    return f"{where}:{name}"


def is_in_memory(target: str) -> bool:
    return target.startswith(_IN_MEMORY)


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
    if is_in_memory(where):
        if where not in _OBJECTS:
            raise ConfigError(
                "This run was given a Python object that only its own process had. rlrun.load "
                "still gives its policy. For more, define the object in a module of its own."
            )
        return _OBJECTS[where]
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
    found = (str(copy_of(Path(folder))) for folder in folders)
    sys.path.extend(folder for folder in dict.fromkeys(found) if folder not in sys.path)
    importlib.invalidate_caches()


def copy_of(path: Path) -> Path:
    mirror = os.environ.get(CODE_COPY)
    return twin if mirror and (twin := Path(mirror, *path.parts[1:])).exists() else path


def _import_file(path: Path) -> ModuleType:
    path = copy_of(path)
    if not path.is_file():
        match = nearest(path.name, (file.name for file in path.parent.glob("*.py")))
        raise ConfigError(f"No file {path}." + (f" Did you mean {match}?" if match else ""))
    name = f"{USER_FILE}{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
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
