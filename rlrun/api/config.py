"""An immutable builder of configs."""

import copy
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rlrun.api.arguments import Env, plain, sort_callbacks
from rlrun.api.trainer import Trainer
from rlrun.assemble.training import assemble
from rlrun.callbacks import Callback
from rlrun.config.compose import Composer
from rlrun.config.files import is_complete
from rlrun.config.resolve import resolve_values
from rlrun.config.schema import RunConfig
from rlrun.config.trust import trusting
from rlrun.errors import ConfigError
from rlrun.runs.migration.configs import upgraded
from rlrun.system import shell


class Config:
    """Each method returns a new config. `to_dict` and `build` check it.

    With `trust`, it runs the code that someone else's run names, as an experiment or an opponent.
    """

    def __init__(
        self,
        algo: str | None = None,
        *,
        config_dir: str | os.PathLike[str] | None = None,
        trust: bool = False,
    ) -> None:
        self._trust = trust
        self._folders = [] if config_dir is None else [str(Path(config_dir).expanduser().resolve())]
        self._base: dict[str, Any] | None = None
        self._settings: tuple[tuple[str, Any], ...] = () if algo is None else (("algo", algo),)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Config":
        """Takes what `to_dict` gave, or any part of it."""
        if not isinstance(values, Mapping):
            raise ConfigError("from_dict takes a dict. For a file: Config().set(experiment=PATH)")
        config, values = cls(), plain(values, "")
        if not is_complete(dict(values)):
            return config.set(**values)
        config._base = upgraded(dict(values))
        return config

    def set(self, **settings: Any) -> "Config":
        """Any key or group: `set(seed=1, logger="csv", callbacks={"eval": {"every": 500}})`."""
        twin = copy.copy(self)
        twin._settings += tuple((key, plain(value, key)) for key, value in settings.items())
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

    def build(
        self,
        env: Env | None = None,
        callbacks: Iterable[Callback] = (),
        eval_env: Env | None = None,
    ) -> Trainer:
        """Claims the next run directory. A callback replaces the config's one of its kind, and
        `eval_env` is evaluated on in place of `env`."""
        config = self.environment(env, **({} if eval_env is None else {"eval_id": eval_env}))
        sections, given = sort_callbacks(callbacks)
        for name, section in sections.items():
            config = config.set(callbacks={name: None}).set(callbacks={name: section})
        checked, classes = config._resolve(), [type(each).__name__ for each in given.values()]
        origin = {"command": shell.join(sys.orig_argv), "callback_objects": classes or None}
        root = Path(checked.root).expanduser().absolute()  # a notebook may change its folder
        return Trainer(assemble(checked, root=root, origin=origin, callbacks=given))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        calls = "".join(f".set({key}={value!r})" for key, value in self._settings if value != {})
        return ("Config()" if self._base is None else f"Config.from_dict({self._base!r})") + calls

    def _resolve(self) -> RunConfig:
        with trusting(self._trust):
            return resolve_values(Composer(self._folders), self._settings, self._base)
