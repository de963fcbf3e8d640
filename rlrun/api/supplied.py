"""An env that a program supplies in place of the one that a run's config names."""

import functools
import inspect
import logging
from typing import Any

import gymnasium as gym

from rlrun.api.arguments import Env, plain
from rlrun.errors import ConfigError
from rlrun.usercode.targets import NAMELESS

log = logging.getLogger(__name__)


class _Borrowed(gym.Wrapper[Any, Any, Any, Any]):
    """The caller's own env, which is handed back open, and in the render mode that it had."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._render_mode = env.unwrapped.render_mode

    def close(self) -> None:
        if self.unwrapped.render_mode != self._render_mode:
            self.unwrapped.render_mode = self._render_mode


def borrowing(env: Env | gym.Env[Any, Any]) -> Env:
    """A factory in place of an env that has been made already."""
    if isinstance(env, gym.vector.VectorEnv):
        raise ConfigError("Give one env, or a function that makes one, and not a vector env.")
    return (lambda: _Borrowed(env)) if isinstance(env, gym.Env) else env


def with_env(section: dict[str, Any], env: Env) -> dict[str, Any]:
    """A run's `env` section, with `env` in place of its id.

    The run's kwargs were meant for its own env. Another gets only those that it cannot do without,
    or they would override the data that a factory has as its defaults.
    """
    target = plain(env, "env")
    if not isinstance(target, str):
        raise ConfigError(f"env must be an id, a class or a function, not {env!r:.60}.")
    if is_the_same(section["id"], env):
        if callable(env) and section["kwargs"]:
            log.info(f"This env is given the run's {', '.join(map(str, section['kwargs']))}")
        return section | {"id": target}
    parameters = inspect.signature(env).parameters if callable(env) else {}
    needed = [name for name, each in parameters.items() if each.default is each.empty]
    kwargs = {name: value for name, value in section["kwargs"].items() if name in needed}
    if dropped := [str(name) for name in section["kwargs"] if name not in kwargs]:
        log.info(f"This env is not the run's own, so it is not given {', '.join(dropped)}")
    index_kwarg = section.get("index_kwarg") if section.get("index_kwarg") in parameters else None
    is_vector = bool(section.get("vector")) and (not callable(env) or "num_envs" in parameters)
    return section | {
        "id": target,
        "kwargs": kwargs,
        "index_kwarg": index_kwarg,
        "vector": is_vector,
    }


def is_the_same(own: str, env: object) -> bool:
    """A class or function of the same name counts, since its file or its kernel may be another."""
    if not (isinstance(env, str) or callable(env)):
        return False
    target = plain(env, "env")
    name = target.rpartition(":")[2]
    has_a_name = name != NAMELESS and not isinstance(env, functools.partial)
    return own == target or (has_a_name and name == own.rpartition(":")[2])
