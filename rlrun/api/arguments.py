"""Python objects that a program passes, as the values of a config."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.callbacks import Callback, Curriculum
from rlrun.config.sections import BUILT_IN_CALLBACKS
from rlrun.core.secrets import ARGUMENT
from rlrun.core.values import to_text
from rlrun.envs.games.making import is_game
from rlrun.errors import ConfigError
from rlrun.usercode.targets import import_path_of, locate, target_of

Env = str | Callable[..., gym.Env[Any, Any]]


def plain(value: Any, key: str) -> Any:
    """A copy in the types that YAML has."""
    if ARGUMENT.fullmatch(key):
        return to_text(value, import_path_of)
    if isinstance(value, Mapping):
        return {
            name: plain(item, f"{key}.{name}".removeprefix(".")) for name, item in value.items()
        }
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, gym.Env) or is_game(value):
        raise ConfigError(
            "Training and evaluation each make their own envs. Give a function that returns a "
            "new one, such as `lambda: MyEnv()`."
        )
    if callable(value):
        return target_of(value)
    if isinstance(value, Iterable) and not (isinstance(value, bytes) or hasattr(value, "columns")):
        return [plain(item, f"{key}.{index}") for index, item in enumerate(value)]
    raise ConfigError(f"{key} is a {type(value).__name__}, and must be a plain value.")


def sort_callbacks(callbacks: Iterable[Callback]) -> tuple[dict[str, Any], dict[str, Callback]]:
    """The config's section for each callback of a built-in kind, so that config.yaml tells how the
    run was evaluated; and the objects that such a section cannot stand for."""
    sections: dict[str, Any] = {}
    objects: dict[str, Callback] = {}
    for callback in callbacks if isinstance(callbacks, Iterable) else [callbacks]:
        if not isinstance(callback, Callback):
            raise ConfigError(f"{callback!r} is not an instance of a subclass of rlrun.Callback.")
        kinds = (
            n for n, target in BUILT_IN_CALLBACKS.items() if isinstance(callback, locate(target))
        )
        built_in = next(kinds, None)
        name, taken = built_in or type(callback).__name__, sections.keys() | objects.keys()
        if name in taken and built_in and not isinstance(callback, Curriculum):
            raise ConfigError(
                f"A run has one {locate(BUILT_IN_CALLBACKS[name]).__name__} callback."
            )
        name = f"{name}_{len(taken) + 1}" if name in taken else name
        kind = locate(BUILT_IN_CALLBACKS[built_in]) if built_in else None
        if built_in and kind:
            keys = {field.name: getattr(callback, field.name) for field in dataclasses.fields(kind)}
            sections[name] = {"_target_": BUILT_IN_CALLBACKS[built_in]} | keys
        if type(callback) is not kind:
            objects[name] = callback
    return sections, objects
