"""Checks `_target_` entries, and notes where their code was, for use from any folder."""

import inspect
import sys
from pathlib import Path
from typing import Any

from rlrun.core.arguments import check_arguments, convert
from rlrun.errors import ConfigError
from rlrun.usercode.targets import (
    Spec,
    arguments_of,
    copy_of,
    extend_path,
    is_in_memory,
    locate,
    split_target,
)


class UserCode:
    """Finds the classes that a config names, in these folders too, and checks their arguments."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = [folder.expanduser().resolve() for folder in folders]
        self._modules: set[str] = set()
        extend_path(map(str, self._folders))

    def remember(self, target: str) -> str:
        where, name = split_target(target)
        if where.endswith(".py"):
            return f"{Path(where).expanduser().resolve()}:{name}"
        if not is_in_memory(where):
            self._modules.add(where.partition(".")[0])
        return target

    def check(self, spec: Any, key: str, base: type = object, supplied: int = 0) -> Spec:
        spec = {"_target_": spec} if isinstance(spec, str) else convert(spec, dict, key)
        if not isinstance(spec.get("_target_"), str):
            raise ConfigError(f"{key} must name its class, as in {key}._target_=my_file.py:MyClass")
        target = self.remember(spec["_target_"])
        found = locate(target)
        if base is not object and not (inspect.isclass(found) and issubclass(found, base)):
            raise ConfigError(f"{key}: {target} must subclass rlrun.{base.__name__}.")
        return {"_target_": target} | check_arguments(found, arguments_of(spec), key, supplied)

    def folders_used(self) -> list[str]:
        homes = set()
        for name in self._modules - {"rlrun"}:
            module = sys.modules[name]
            places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
            homes |= {Path(place).resolve().parent for place in places if place}
        return [str(each) for each in dict.fromkeys(self._folders) if {each, copy_of(each)} & homes]
