"""Makes a Gymnasium env from its recipe."""

import functools
import sys
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlrun.core.values import tagged_in
from rlrun.envs.games.making import as_gymnasium_env, is_game
from rlrun.envs.interface import OLD_GYM_ADVICE, wrappers_of
from rlrun.envs.making import atari
from rlrun.envs.making.lookup import Factory, check_kwargs, constructor_of, find_env
from rlrun.envs.making.one_copy import SingleEnv
from rlrun.envs.making.raw_scores import with_raw_rewards
from rlrun.envs.making.vector import make_vector_env, step_limit
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError
from rlrun.spaces.masks import key_in_info
from rlrun.usercode.targets import arguments_of, as_declared, decoded, locate, takes_argument

# These keep no state that repeating their actions misses, and share none between copies.
_WELL_KNOWN = (
    *("gymnasium.envs.", "gymnasium.wrappers.common", "gymnasium.wrappers.atari"),
    *("ale_py.", "rlrun."),
)


KEEPING_THEIR_WORLD = ("BipedalWalker", "CarRacing")  # whose physics outlives `reset`


class _AnnouncedLimit(gym.wrappers.TimeLimit[Any, Any]):
    """Tells what the limit on an episode's steps is, and leaves it to another layer to enforce."""

    def step(self, action: Any) -> Any:
        return self.env.step(action)


ONLY_LIMITING = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, _AnnouncedLimit)
"""The wrappers that change nothing of an env but the length of its episodes."""


def make_env(recipe: Recipe, render_mode: str | None = None) -> gym.Env[Any, Any]:
    """Call it inside the sandbox that the env is to live in."""
    if recipe.vector:
        vector_env = make_vector_env(recipe, 1, render_mode)
        single = SingleEnv(vector_env, key_in_info(recipe.mask))
        limit = step_limit(vector_env, recipe)
        return _AnnouncedLimit(single, limit) if limit else single
    source = find_env(recipe.id)
    if gym.vector.VectorEnv in getattr(source, "__mro__", ()):
        raise ConfigError(f"{recipe.id} is a vector env. Add env.vector=true.")
    # `lambda: MyEnv()` takes no mode, but most envs look at theirs only when they render.
    is_factory = not isinstance(source, EnvSpec | type)
    is_told = render_mode and (
        not is_factory or takes_argument(constructor_of(source), "render_mode")
    )
    kwargs = decoded(recipe.kwargs) | ({"render_mode": render_mode} if is_told else {})
    check_kwargs(source, kwargs)
    if recipe.convert_lists:
        kwargs = as_declared(constructor_of(source), kwargs)
    try:
        env = _construct(recipe, source, kwargs)
    except AssertionError:
        modes = getattr(constructor_of(source), "metadata", {}).get("render_modes")
        if not (is_told and modes is not None and render_mode not in modes):
            raise
        raise ConfigError(
            f"{recipe.id} has no render mode {render_mode!r}. It has {list(modes) or 'none'}."
        ) from None
    if is_game(env):
        env = as_gymnasium_env(_wrapped(env, recipe), recipe)
        limit = recipe.max_episode_steps
        return gym.wrappers.TimeLimit(env, limit) if limit else env
    if not isinstance(env, gym.Env) and isinstance(env, gym.vector.VectorEnv):
        raise ConfigError(f"{recipe.id} gave a vector env. Add env.vector=true.")
    if not isinstance(env, gym.Env):
        if any(kind.__module__.startswith("gym.") for kind in type(env).__mro__):
            raise ConfigError(f"{recipe.id} is written for the old `gym`. {OLD_GYM_ADVICE}")
        raise ConfigError(
            f"{recipe.id} gave a {type(env).__name__}. An env must subclass gymnasium.Env, or "
            "PettingZoo's AECEnv or ParallelEnv."
        )
    if render_mode and not is_told and env.render_mode != render_mode:
        env.unwrapped.render_mode = render_mode
    if recipe.max_episode_steps:
        env = _without_its_own_limit(env, recipe)
    wrap = functools.partial(_wrapped, recipe=recipe)
    env = with_raw_rewards(env, wrap) if recipe.raw_scores else wrap(env)
    if recipe.max_episode_steps is not None:
        env = gym.wrappers.TimeLimit(env, recipe.max_episode_steps)
    return env


def _wrapped(env: Any, recipe: Recipe) -> Any:
    for wrapper in recipe.wrappers:
        kind, arguments = locate(wrapper["_target_"]), decoded(arguments_of(wrapper))
        try:
            env = kind(env, **(as_declared(kind, arguments) if recipe.convert_lists else arguments))
        except Exception as error:
            if not wrapper["_target_"].startswith("gymnasium."):
                raise
            raise ConfigError(
                f"Cannot wrap {recipe.id} in {wrapper['_target_']}: {error!r}"
            ) from None
    return env


def is_well_known(recipe: Recipe, env: gym.Env[Any, Any]) -> bool:
    """Whether none of the user's code, and no object of theirs, is part of the env."""
    has_factory = ":" in recipe.id and not recipe.id.startswith("rlrun.")
    has_objects = any(tagged_in(recipe.kwargs, "object"))
    entry_point = str(getattr(env.unwrapped.spec, "entry_point", "rlrun."))
    is_ours = entry_point.startswith(_WELL_KNOWN) and not (has_factory or has_objects)
    return is_ours and not recipe.vector and all(map(is_stock, (*wrappers_of(env), env.unwrapped)))


def is_forgetful(recipe: Recipe, env: gym.Env[Any, Any]) -> bool:
    """Whether an episode is known to depend on its seed alone, and not on those before it."""
    kind = type(env.unwrapped)
    is_plain = kind.__module__.startswith(("gymnasium.envs.", "ale_py.", "rlrun.envs.no_velocity"))
    return is_plain and kind.__name__ not in KEEPING_THEIR_WORLD and is_well_known(recipe, env)


def is_stock(layer: gym.Env[Any, Any]) -> bool:
    """Whether an env or a wrapper comes from a library whose behaviour rlrun knows."""
    return type(layer).__module__.startswith(_WELL_KNOWN)


def _without_its_own_limit(env: gym.Env[Any, Any], recipe: Recipe) -> gym.Env[Any, Any]:
    assert recipe.max_episode_steps
    for layer in wrappers_of(env):
        if isinstance(layer, gym.wrappers.TimeLimit):
            layer._max_episode_steps = sys.maxsize  # the recipe's limit may be the longer one
        if isinstance(layer, gym.wrappers.TimeAwareObservation) and recipe.announce_limit:
            layer.max_timesteps = recipe.max_episode_steps
    if recipe.wrappers and recipe.announce_limit:
        return _AnnouncedLimit(env, recipe.max_episode_steps)
    return env


def _construct(recipe: Recipe, source: EnvSpec | Factory, kwargs: dict[str, Any]) -> Any:
    if not isinstance(source, EnvSpec):
        return source(**kwargs)
    try:
        if atari.wants_preprocessing(recipe, source):
            return atari.make_preprocessed(source, kwargs, fire=recipe.atari_fire)
        return gym.make(source, disable_env_checker=True, **kwargs)
    except Exception as error:
        entry_point = getattr(source.entry_point, "__module__", str(source.entry_point))
        if isinstance(error, ConfigError) or not entry_point.startswith(("gymnasium.", "ale_py")):
            raise  # the user's own code keeps its traceback
        given = f" with env.kwargs={kwargs}" if kwargs else ""
        raise ConfigError(f"Cannot make {recipe.id}{given}: {error!r}") from None
