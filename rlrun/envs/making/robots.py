"""Makes the tasks of mjlab, Isaac Lab and ManiSkill from their ids."""

import atexit
import functools
import importlib
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import gymnasium as gym

from rlrun.errors import ConfigError, suggest

_RUNTIME = ExitStack()  # Isaac Sim, which can be started only once
atexit.register(_RUNTIME.close)


@functools.cache
def find_task(package: str, task: str) -> Callable[..., Any]:
    """A function of `num_envs` that makes it."""
    make: Callable[..., Any]
    if package == "mjlab":
        _imported("mjlab.tasks")
        tasks, make = _imported("mjlab.tasks.registry").list_tasks(), _mjlab
    else:
        _imported("mani_skill.envs" if package == "mani_skill" else package)
        tasks, make = gym.registry, _maniskill if package == "mani_skill" else _isaac_lab
    if task not in tasks:
        raise ConfigError(f"{package} has no task {task!r}. {suggest(task, tasks, f'{package}:')}")
    return functools.partial(make, task)


def with_auto_reset(env: Any) -> Any:
    """ManiSkill's envs leave their resets to its vector wrapper."""
    kinds = type(getattr(env, "unwrapped", env)).__mro__
    is_maniskills = any(kind.__module__.startswith("mani_skill.") for kind in kinds)
    if not is_maniskills or isinstance(env, gym.vector.VectorEnv):
        return env
    return _imported("mani_skill.vector.wrappers.gymnasium").ManiSkillVectorEnv(env)


def _mjlab(
    task: str,
    num_envs: int,
    device: str | None = None,
    render_mode: str | None = None,
    **settings: Any,
) -> Any:
    cfg = _imported("mjlab.tasks.registry").load_env_cfg(task)
    _configure(cfg, {"scene": {"num_envs": num_envs}})
    _configure(cfg, settings)
    return _imported("mjlab.envs").ManagerBasedRlEnv(cfg, device or _usual_device(), render_mode)


def _isaac_lab(
    task: str,
    num_envs: int,
    device: str | None = None,
    render_mode: str | None = None,
    **settings: Any,
) -> Any:
    parse = _imported("isaaclab_tasks.utils").parse_env_cfg
    _configure(cfg := parse(task, device=device or _usual_device(), num_envs=num_envs), settings)
    _RUNTIME.enter_context(_imported("isaaclab.app").launch_simulation(cfg))
    return gym.make(task, cfg=cfg, render_mode=render_mode)


def _maniskill(task: str, num_envs: int, **kwargs: Any) -> Any:
    limit = gym.spec(task).max_episode_steps
    env = with_auto_reset(gym.make(task, num_envs=num_envs, **kwargs))
    env.max_episode_steps = kwargs.get("max_episode_steps", limit)
    return env


def _configure(cfg: Any, settings: Mapping[str, Any], prefix: str = "env.kwargs.") -> None:
    """Writes nested `settings` into a task's config, which is made of objects and dicts."""
    fields = cfg if isinstance(cfg, dict) else vars(cfg)
    for name, value in settings.items():
        if name not in fields:
            raise ConfigError(f"The task has no setting {name!r}. {suggest(name, fields, prefix)}")
        if isinstance(value, Mapping) and fields[name] is not None:
            _configure(fields[name], value, f"{prefix}{name}.")
        else:
            fields[name] = tuple(value) if isinstance(fields[name], tuple) else value


def _usual_device() -> str:
    return "cuda:0" if _imported("torch").cuda.is_available() else "cpu"


def _imported(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != (package := module.partition(".")[0]):
            raise
        how = "as its own guide says" if "isaaclab" in package else f"with `pip install {package}`"
        raise ConfigError(f"This env needs {package}. Install it {how}.") from None
