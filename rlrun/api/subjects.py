"""The policy and the env that a program means, from all the ways in which it may give them."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlrun.api.arguments import Env, plain
from rlrun.api.config import Config
from rlrun.api.supplied import borrowing, is_the_same, with_env
from rlrun.assemble.backend import Blueprint
from rlrun.assemble.loading import Saved, load_saved
from rlrun.assemble.scoring import other_env, own_env
from rlrun.backend import Backend
from rlrun.config.resolve import update_saved
from rlrun.config.trust import check_trust, code_of, trusted_folders, trusting
from rlrun.config.validate import validate_env
from rlrun.core.arguments import Count, CountOrZero, convert
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.recipe import SELF, Recipe, warn_of_mixing
from rlrun.errors import ConfigError
from rlrun.policy import Policy

RunOrPolicy = str | os.PathLike[str] | Policy
AnyEnv = Env | gym.Env[Any, Any] | None

_SB3_NAMES = {"n_eval_episodes": "episodes", "env_kwargs": "kwargs"}


def checked_counts(episodes: Any, seed: Any) -> tuple[int | None, int | None]:
    return (
        convert(plain(episodes, "episodes"), Count | None, "episodes"),
        convert(plain(seed, "seed"), CountOrZero | None, "seed"),
    )


def open_policy(source: RunOrPolicy, checkpoint: str | None, env: AnyEnv, trust: bool) -> Saved:
    if isinstance(source, str | os.PathLike):
        with trusting(trust):
            return load_saved(source, checkpoint)
    if not isinstance(source, Policy):
        raise ConfigError(
            f"Give a run's directory or a policy, and not a {type(source).__name__}. A trainer "
            "has both: trainer.run_dir and trainer.policy."
        )
    if checkpoint:
        raise ConfigError("A policy has no checkpoints. Give its run's directory instead.")
    if isinstance(blueprint := source.blueprint, Blueprint):
        return Saved(blueprint.config, source, blueprint.backend)
    if env is None:
        raise ConfigError("A bandit's own file does not say which env it is for. Pass env=.")
    config = Config("linucb").set(preset="none")._resolve()
    return Saved(config, source, Backend("a bandit's own file"))


def env_for(saved: Saved, env: AnyEnv, keys: dict[str, Any], trust: bool) -> EnvInfo:
    if isinstance(env, dict):  # as in `Config.set`
        env, keys = None, env | keys
    for name in keys.keys() & _SB3_NAMES:
        raise ConfigError(f"There is no argument {name}. Write {_SB3_NAMES[name]}=.")
    with trusting(trust):
        return own_env(saved) if env is None and not keys else _changed_env(saved, env, keys)


def _changed_env(saved: Saved, env: AnyEnv, keys: dict[str, Any]) -> EnvInfo:
    # The keys go over `eval_kwargs`, which would otherwise hide them.
    section = dataclasses.asdict(_starting_point(saved.config.env, env, keys))
    if env is not None:
        section = with_env(section, borrowing(env))
    settings = [(f"env.{key}", plain(value, f"env.{key}")) for key, value in keys.items()]
    for name in ("kwargs", "eval_kwargs"):
        if isinstance(given := dict(settings).get(f"env.{name}"), dict):
            warn_of_mixing(section["kwargs"], given, f"env.{name}")
        for key, value in settings:
            if key.startswith(f"env.{name}.") and key.count(".") == 2:
                warn_of_mixing(section["kwargs"], {key.rpartition(".")[2]: value}, f"env.{name}")
    section = update_saved({"env": section}, settings)["env"]
    stored = saved.config.to_dict()
    named = code_of(stored, "env")  # the rest of the section is the caller's own
    kept = [each for each in code_of(stored | {"env": section}, "env") if each in named]
    check_trust(kept if saved.directory else [], saved.directory or "")
    recipe = validate_env(section, [*trusted_folders(stored), Path.cwd()])
    info = other_env(saved, recipe)
    if keys.get("opponent") == SELF:
        raise ConfigError("To play a policy against itself, give its run as the opponent.")
    if "opponent" in keys and (info.is_team or not info.n_agents):
        raise ConfigError("Only a turn-based PettingZoo game, or opposed sides, have an opponent.")
    own = gym.registry.get(saved.config.env.id.rpartition(":")[2])
    is_an_object = env is not None and not isinstance(env, str)
    if is_an_object and info.step_limit is None and own and own.max_episode_steps:
        limited = dataclasses.replace(info.recipe, max_episode_steps=own.max_episode_steps)
        return dataclasses.replace(info, recipe=limited, step_limit=own.max_episode_steps)
    return info


def _starting_point(own: Recipe, env: AnyEnv, keys: dict[str, Any]) -> Recipe:
    """The run's evaluation env, unless the caller asks for the one that it trained on."""
    drops_evaluation = keys.get("eval_kwargs") == {} or keys.get("eval_id", "") is None
    names_training = own.eval_id and is_the_same(own.id, env) and not is_the_same(own.eval_id, env)
    if drops_evaluation or names_training:
        return dataclasses.replace(own, eval_id=None, eval_kwargs={})
    return own.as_evaluated()
