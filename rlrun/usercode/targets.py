"""Finds and builds what a config names: `module.Name`, `module:Name` or `file.py:Name`."""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import os
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from rlrun.core.arguments import type_hints
from rlrun.core.secrets import revealed
from rlrun.core.values import from_text, is_tagged, only_in_its_process, tagged_in, with_tuples
from rlrun.errors import ConfigError, RunError, nearest, on_failure, suggest
from rlrun.system.paths import is_windows_path, mirrored, resolved
from rlrun.usercode.sandbox import Sandbox, is_inside_a_sandbox

Spec = dict[str, Any]
"""A `_target_` and its keyword arguments."""


CODE_COPY = "RLRUN_CODE_COPY"
"""Names a folder that mirrors absolute paths. A sweep's job reads the user's code from there
where the originals are missing or have changed."""

_IN_MEMORY, USER_FILE = "<python ", "_rlrun_user_"
_OF_MAIN = f"{_IN_MEMORY}class "  # one at the top of a script or a notebook
NAMELESS = "factory"
_OBJECTS: dict[str, ModuleType] = {}
_FOLDER_AFTER_IMPORT: dict[str, str] = {}  # of each module that called os.chdir


class MissingCode(ConfigError):
    """A file or module that a config names is not there."""


@contextmanager
def explaining_a_move(advice: str) -> Iterator[None]:
    """For a stored run, whose code was there once."""
    try:
        yield
    except MissingCode as error:
        raise ConfigError(f"{error} Has the project moved? {advice}") from None


def build(spec: Mapping[str, Any], *leading: Any) -> Any:
    """Calls a spec's `_target_` with the `leading` arguments and the spec's other keys."""
    target = locate(spec["_target_"])
    return target(*leading, **as_declared(target, decoded(arguments_of(spec))))


def decoded(arguments: dict[str, Any]) -> dict[str, Any]:
    """A fresh copy, with the objects that tagged texts stand for, and with its secrets."""
    return from_text(revealed(arguments), locate)


def as_declared(target: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """With a tuple for each list where `target` has one as its annotation or default."""
    if not any(isinstance(value, list | dict | str) for value in arguments.values()):
        return arguments
    hints = type_hints(target)
    defaults = {name: each.default for name, each in inspect.signature(target).parameters.items()}
    return {
        name: with_tuples(value, hints.get(name, Any), defaults.get(name))
        for name, value in arguments.items()
    }


def arguments_of(spec: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in spec.items() if key != "_target_"}


def has_colon(target: str) -> bool:
    """Other than that of a drive."""
    return ":" in target[2 * is_windows_path(target) :]


def split_target(target: str) -> tuple[str, str]:
    """The module or file, and the name inside it."""
    where, _, name = target.rpartition(":" if has_colon(target) else ".")
    return where, name


def import_path_of(thing: Any) -> str | None:
    """The name by which any process can `locate` a class or function, if it has one."""
    where, name = getattr(thing, "__module__", ""), getattr(thing, "__qualname__", "")
    if where == "__main__" or getattr(sys.modules.get(where), name, None) is not thing:
        return None
    file = getattr(sys.modules[where], "__file__", None)
    return f"{file if where.startswith(USER_FILE) else where}:{name}"


def target_of(thing: Any) -> str:
    """The name that `locate` finds `thing` by. One that cannot be imported, such as a lambda or a
    notebook's class, gets a name that holds in this process only."""
    if path := import_path_of(thing):
        return path
    name = getattr(getattr(thing, "func", thing), "__name__", "")
    name = name if name.isidentifier() else NAMELESS
    known = (key for key, home in _OBJECTS.items() if getattr(home, name, None) == thing)
    start = _OF_MAIN if _class_in_main(name) is thing else _IN_MEMORY
    target = f"{next(known, f'{start}{secrets.token_hex(4)}>')}:{name}"
    keep_as(target, thing)
    return target


def keep_as(target: str, thing: Any) -> None:
    """Has `locate` find `thing` under a name that `target_of` gave it, here or in a parent."""
    where, name = split_target(target)
    setattr(_OBJECTS.setdefault(where, ModuleType(where)), name, thing)


def is_ours(thing: Any) -> bool:
    """Whether a class or function is rlrun's own."""
    return bool(getattr(thing, "__module__", "").startswith("rlrun."))


def is_in_memory(target: str) -> bool:
    """Whether a target names an object that only this process has."""
    return target.startswith(_IN_MEMORY)


def is_process_only(value: Any) -> bool:
    """Whether a value in a config stands for code or data that only one process has had."""
    return isinstance(value, str) and (
        any(tagged_in(value, "object")) or (is_in_memory(value) and not is_tagged(value))
    )


def locate(target: str) -> Any:
    """The object that a `_target_` names."""
    where, name = split_target(target)
    if not where or not name or (name == "py" and not has_colon(target)):
        raise ConfigError(f"Cannot find {target!r}. Write module.Name or path/to/file.py:Name.")
    module = import_source(where, name)
    found = getattr(module, name, None)
    if not callable(found):
        names = [n for n, v in vars(module).items() if callable(v) and not n.startswith("_")]
        raise ConfigError(f"{where} has no class or function {name}. {suggest(name, names)}")
    return found


def import_source(where: str, name: str = "") -> ModuleType:
    """Imports a module by its name or its file, in a sandbox.

    A module that changes the working directory does so for the user's code alone. `name` is what
    is wanted from it: a class of an earlier script or notebook is looked for in the present one.
    """
    if is_in_memory(where):
        if where not in _OBJECTS and where.startswith(_OF_MAIN) and (kind := _class_in_main(name)):
            keep_as(f"{where}:{name}", kind)
        if where not in _OBJECTS:
            raise only_in_its_process(f"the class {name}" if where.startswith(_OF_MAIN) else "code")
        return _OBJECTS[where]
    if where.startswith("rlrun."):
        return _import_module(where)
    sandbox = Sandbox(seed=0)  # so that data drawn on import is the same in every process
    try:
        with sandbox:
            is_file = where.endswith(".py")
            module = _import_file(Path(where).expanduser()) if is_file else _import_module(where)
    except RunError as error:
        raise ConfigError(
            f"While {where} was imported, {error}. Move what only its own script should run under "
            '`if __name__ == "__main__":`.'
        ) from None
    if sandbox.folder:
        _FOLDER_AFTER_IMPORT[module.__name__] = sandbox.folder
    if module.__name__ in _FOLDER_AFTER_IMPORT and is_inside_a_sandbox():
        os.chdir(_FOLDER_AFTER_IMPORT[module.__name__])
    return module


def extend_path(folders: Iterable[str]) -> None:
    """Makes folders importable. They come last, so a stray `random.py` shadows nothing."""
    found = (str(copy_of(Path(folder))) for folder in folders)
    sys.path.extend(folder for folder in dict.fromkeys(found) if folder not in sys.path)
    importlib.invalidate_caches()


def copy_of(path: Path) -> Path:
    """A sweep's copy of one of the user's files, or else the file itself."""
    mirror = os.environ.get(CODE_COPY)
    return twin if mirror and (twin := mirror / mirrored(path)).exists() else path


def _class_in_main(name: str) -> type | None:
    found = getattr(sys.modules["__main__"], name, None)
    return found if isinstance(found, type) and found.__module__ == "__main__" else None


def _import_module(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise ConfigError(f"{name!r} is neither a module's name nor a .py file.")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module exists, and its own import failed
        raise MissingCode(
            f"No module named {error.name!r}. Install it, run from its folder, "
            "or write path/to/file.py:Name."
        ) from None


def _import_file(path: Path) -> ModuleType:
    path = copy_of(resolved(path))
    if not path.is_file():
        match = nearest(path.name, (file.name for file in path.parent.glob("*.py")))
        raise MissingCode(f"No file {path}." + (f" Did you mean {match}?" if match else ""))
    name = f"{USER_FILE}{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]

    levels = _levels_of_relative_imports(path)
    top = path.parents[min(levels, len(path.parents) - 1)]
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    extend_path([str(path.parent), str(top)])  # for its imports of its neighbours and its package
    if levels:
        sys.modules[name] = _import_in_package(path, top)
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with on_failure(lambda: sys.modules.pop(name)):
        spec.loader.exec_module(module)
    return module


def _levels_of_relative_imports(path: Path) -> int:
    """2 for `from ..tools import x`, and 0 if the file has no relative import."""
    nodes = ast.walk(ast.parse(path.read_bytes(), path))
    return max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)


def _import_in_package(path: Path, top: Path) -> ModuleType:
    parts = path.relative_to(top).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    package = None if "." in parts[0] else importlib.util.find_spec(parts[0])
    homes = package.submodule_search_locations if package else None
    if top / parts[0] not in [Path(home).resolve() for home in homes or ()]:
        raise ConfigError(
            f"{path} has a relative import, so its folder {parts[0]} must be a package, and "
            "Python finds none or another by that name. Rename the folder, or make the import "
            "absolute."
        )
    return importlib.import_module(name)


def takes_argument(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(each.name == name or each.kind is each.VAR_KEYWORD for each in parameters)
