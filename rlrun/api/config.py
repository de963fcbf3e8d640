"""An immutable builder of configs."""

import copy
import dataclasses
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.api.trainer import Trainer
from rlrun.assemble.training import assemble
from rlrun.callbacks import Callback
from rlrun.config.components import BUILT_IN_CALLBACKS
from rlrun.config.compose import Composer
from rlrun.config.files import is_complete
from rlrun.config.resolve import resolve_values
from rlrun.config.schema import RunConfig
from rlrun.core.values import to_text
from rlrun.errors import ConfigError
from rlrun.isolation.targets import import_path_of, locate, target_of
from rlrun.runs.documents import upgraded

Env = str | Callable[..., gym.Env[Any, Any]]

# The keys whose values go to the user's own code, and so may be any object.
_ARGUMENT = re.compile(
    r"(env\.(eval_)?kwargs|env\.wrappers\.\d+|algo\.network|(callbacks|logger)\.[^.]+)"
    r"\.(?!_target_$).+"
)


class Config:
    """Each method returns a new config. `to_dict` and `build` check it."""

    def __init__(
        self, algo: str | None = None, *, config_dir: str | os.PathLike[str] | None = None
    ) -> None:
        self._folders = [] if config_dir is None else [str(Path(config_dir).expanduser().resolve())]
        self._base: dict[str, Any] | None = None
        self._settings: tuple[tuple[str, Any], ...] = () if algo is None else (("algo", algo),)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Config":
        """Takes what `to_dict` gave, or any part of it."""
        if not isinstance(values, Mapping):
            raise ConfigError("from_dict takes a dict. For a file: Config().set(experiment=PATH)")
        config, plain = cls(), _plain(values, "")
        if not is_complete(plain):
            return config.set(**plain)
        config._base = upgraded(plain)
        return config

    def set(self, **settings: Any) -> "Config":
        """Any key or group: `set(seed=1, logger="csv", callbacks={"eval": {"every": 500}})`."""
        twin = copy.copy(self)
        twin._settings += tuple((key, _plain(value, key)) for key, value in settings.items())
        return twin

    def environment(self, env: Env | None = None, **settings: Any) -> "Config":
        """An id or a factory, and keys of the `env` section, such as `kwargs` and `wrappers`."""
        return (self if env is None else self.set(env=env)).set(env=settings)

    def training(self, **settings: Any) -> "Config":
        """Keys of the `algo` section, and `total_steps`, `schedule_steps` and `n_envs`."""
        counts = settings.keys() & {"total_steps", "schedule_steps", "n_envs"}
        return self.set(**{key: settings.pop(key) for key in counts}).set(algo=settings)

    def resources(
        self,
        *,
        device: str | None = None,
        threads: int | str | None = None,
        backend: str | None = None,
    ) -> "Config":
        """Sets where the maths runs. An argument that is None leaves its key as it is."""
        given = {"device": device, "threads": threads, "backend": backend}
        return self.set(**{key: value for key, value in given.items() if value is not None})

    def to_dict(self) -> dict[str, Any]:
        """Complete, as in a run's config.yaml."""
        return self._resolve().to_dict()

    def build(self, env: Env | None = None, callbacks: Iterable[Callback] = ()) -> Trainer:
        """Claims the next run directory. A callback replaces the config's one of its kind."""
        config, given = self.environment(env), dict[str, Callback]()
        for callback in callbacks if isinstance(callbacks, Iterable) else [callbacks]:
            given[_name_of(callback, taken=given)] = callback
        for name in [name for name in given if name in BUILT_IN_CALLBACKS]:
            # config.yaml should tell how the run was evaluated.
            fields = dataclasses.fields(_built_in(name))
            spec = {field.name: getattr(given[name], field.name) for field in fields}
            config = config.set(callbacks={name: None}).set(callbacks={name: spec})
            if type(given[name]) is _built_in(name):
                del given[name]
        checked, classes = config._resolve(), [type(each).__name__ for each in given.values()]
        origin = {"command": shlex.join(sys.orig_argv), "callback_objects": classes or None}
        root = Path(checked.root).expanduser().absolute()  # a notebook may change its folder
        return Trainer(assemble(checked, root=root, origin=origin, callbacks=given))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        calls = "".join(f".set({key}={value!r})" for key, value in self._settings if value != {})
        return ("Config()" if self._base is None else f"Config.from_dict({self._base!r})") + calls

    def _resolve(self) -> RunConfig:
        return resolve_values(Composer(self._folders), self._settings, self._base)


def _built_in(name: str) -> Any:
    return locate(BUILT_IN_CALLBACKS[name])


def _name_of(callback: Callback, taken: Mapping[str, Callback]) -> str:
    if not isinstance(callback, Callback):
        raise ConfigError(f"{callback!r} is not an instance of a subclass of rlrun.Callback.")
    for name in BUILT_IN_CALLBACKS:
        if isinstance(callback, _built_in(name)):
            if name in taken:
                raise ConfigError(f"A run has one {_built_in(name).__name__} callback.")
            return name
    name = type(callback).__name__
    return f"{name}_{len(taken) + 1}" if name in taken else name


def _plain(value: Any, key: str) -> Any:
    """A copy in the types that YAML has."""
    if _ARGUMENT.fullmatch(key):
        return to_text(value, import_path_of)
    if isinstance(value, Mapping):
        return {
            name: _plain(item, f"{key}.{name}".removeprefix(".")) for name, item in value.items()
        }
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, gym.Env):
        raise ConfigError(
            "Training and evaluation each make their own envs. Give a function that returns a "
            "new one, such as `lambda: MyEnv()`."
        )
    if callable(value):
        return target_of(value)
    if isinstance(value, Iterable) and not (isinstance(value, bytes) or hasattr(value, "columns")):
        return [_plain(item, f"{key}.{index}") for index, item in enumerate(value)]
    raise ConfigError(f"{key} is a {type(value).__name__}, and must be a plain value.")
