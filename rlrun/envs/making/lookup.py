"""From the text after `env=` to something that makes an env."""

import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlrun.core.arguments import convert
from rlrun.envs.interface import OLD_GYM_ADVICE
from rlrun.envs.making.families import ENV_FAMILIES
from rlrun.envs.making.robots import find_task
from rlrun.errors import ConfigError, missing_extra, nearest, suggest, warn_once
from rlrun.usercode.targets import has_colon, import_source, locate, split_target

Factory = Callable[..., gym.Env[Any, Any]]

ATARI_PACKAGES = "ale-py opencv-python-headless"

# Ids that exist only after an import: (pattern, module, extra, packages).
_FAMILIES = (
    (r"^ALE/|NoFrameskip-v\d", "ale_py", "atari", ATARI_PACKAGES),
    (r"^(MiniGrid|BabyAI)-", "minigrid", "minigrid", "minigrid"),
    (r"^MinAtar/", "minatar.gym", "minatar", "minatar"),
    (r"^popgym-", "popgym", "popgym", "popgym"),
)


def find_env(env_id: str, vector: bool = False) -> EnvSpec | Factory:
    """The registered env, class or factory that `env.id` names. `vector` is `env.vector`."""
    if vector and env_id.startswith("envpool:"):
        return _pool(env_id.removeprefix("envpool:"))
    if re.fullmatch(ENV_FAMILIES["robot"], env_id):
        return find_task(*env_id.split(":", 1))
    if not has_colon(env_id):
        if env_id.endswith(".py"):
            raise ConfigError(f"Name the class in that file too: env={env_id}:ClassName")
        _import_family(env_id)
        return _registered(env_id)
    where, name = split_target(env_id)
    if where.partition(".")[0] in ("pettingzoo", "mpe2") and not find_spec(where.partition(".")[0]):
        raise missing_extra(env_id, "pettingzoo", "pettingzoo mpe2 pygame-ce")
    module = import_source(where, name)
    is_attribute = name.isidentifier() and (hasattr(module, name) or name not in gym.registry)
    return locate(env_id) if is_attribute else _registered(name)


def check_kwargs(source: EnvSpec | Factory, kwargs: dict[str, Any]) -> None:
    """Refuses kwargs that the env's constructor does not take, or needs and does not get."""
    preset = source.kwargs if isinstance(source, EnvSpec) else {}
    constructor = constructor_of(source)
    parameters = inspect.signature(constructor).parameters.values()
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for name in kwargs:
            if name == "render_mode" and name not in named:
                raise ConfigError("The env cannot render: it takes no `render_mode` argument.")
            if name not in named:
                advice = suggest(str(name), named, "env.kwargs.")
                raise ConfigError(f"The env takes no argument {name!r}. {advice}")
    is_gymnasiums = getattr(constructor, "__module__", "").startswith("gymnasium.")
    for name, parameter in named.items():
        kind = type(parameter.default)
        if isinstance(kwargs.get(name), str) and (
            kind is bool or (is_gymnasiums and kind in (int, float))
        ):
            convert(kwargs[name], kind, f"env.kwargs.{name}")  # the text `no` would count as true
        if parameter.default is parameter.empty and name not in kwargs and name not in preset:
            if name == "num_envs":
                raise ConfigError(
                    "The env needs `num_envs`. If it is batched, add env.vector=true."
                )
            raise ConfigError(f"The env needs an argument. Set env.kwargs.{name}=...")


def constructor_of(source: EnvSpec | Factory) -> Callable[..., Any]:
    """The class or function that makes an env, before any wrapper."""
    if not isinstance(source, EnvSpec):
        return source
    if callable(source.entry_point):
        return source.entry_point
    entry_point = str(source.entry_point)
    if not entry_point.startswith("gymnasium."):
        import_source(entry_point.partition(":")[0])
    try:
        creator = load_env_creator(entry_point)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        for family in ("box2d", "mujoco"):
            if entry_point.startswith(f"gymnasium.envs.{family}"):
                raise missing_extra(source.id, family, f'"gymnasium[{family}]"') from None
        if entry_point.startswith("gymnasium."):
            raise ConfigError(f"{source.id} needs a package that is missing: {error}") from None
        raise
    if entry_point.startswith("gymnasium.envs.mujoco"):
        # By default its warnings go to a MUJOCO_LOG.TXT in the working directory.
        importlib.import_module("mujoco").set_mju_user_warning(
            lambda text: warn_once(f"MuJoCo: {text}")
        )
    return creator


def _import_family(env_id: str) -> None:
    if "novel" in env_id.lower():
        import rlrun.envs.no_velocity  # noqa: F401  # which registers them
    for pattern, module, extra, packages in _FAMILIES:
        if re.search(pattern, env_id, re.IGNORECASE):
            try:
                imported = importlib.import_module(module)
            except ImportError:
                raise missing_extra(env_id, extra, packages) from None
            if extra == "minatar" and "MinAtar/Breakout-v1" not in gym.registry:
                imported.register_envs()  # it leaves that to a plugin system that Gymnasium dropped


def _pool(task: str) -> Factory:
    try:
        envpool = importlib.import_module("envpool")
    except ImportError:
        raise missing_extra(f"envpool:{task}", "envpool", "envpool") from None
    if task not in (tasks := envpool.list_all_envs()):
        match = nearest(task, tasks)
        advice = f"Did you mean envpool:{match}?" if match else "See envpool.list_all_envs()."
        raise ConfigError(f"EnvPool has no task {task!r}. {advice}")
    return functools.partial(envpool.make_gymnasium, task)


def _registered(env_id: str) -> EnvSpec:
    if env_id in gym.registry:
        return gym.registry[env_id]
    if _is_in_old_gym(env_id):
        raise ConfigError(
            f"{env_id} is registered with the old `gym`. To run it as it is, `pip install shimmy`, "
            f"and name a function that returns shimmy.GymV21CompatibilityV0({env_id!r})."
        )
    newest = {
        _unversioned(spec.id): spec.id
        for spec in sorted(gym.registry.values(), key=lambda spec: spec.version or 0)
    }
    if match := nearest(_unversioned(env_id), newest):
        advice = f"Did you mean {newest[match]}?"
    else:
        advice = "Give a Gymnasium id, module:Id-v0, module:Class or path/to/file.py:Class."
        advice += f" It may be for the old `gym`. {OLD_GYM_ADVICE}" if find_spec("gym") else ""
    raise ConfigError(f"Unknown env {env_id!r}. {advice}")


def _is_in_old_gym(env_id: str) -> bool:
    """A package that registers there has imported it."""
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    is_an_old_version = _unversioned(env_id) in map(_unversioned, gym.registry)
    return env_id in getattr(registry, "env_specs", registry) and not is_an_old_version


def _unversioned(env_id: str) -> str:
    return re.sub(r"[-_]?[vV]\d+$", "", env_id)
