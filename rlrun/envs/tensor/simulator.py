"""One interface for the conventions of Isaac Lab, mjlab, ManiSkill and Gymnasium."""

import functools
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from rlrun.envs.interface import reset_env, reset_mode, step_env
from rlrun.envs.recipe import Recipe
from rlrun.envs.tensor import arrays
from rlrun.errors import ConfigError, RunError

log = logging.getLogger(__name__)

_FINAL_KEYS = ("final_obs", "final_observation")


class Result(NamedTuple):
    """A step, in the simulator's own tensors, which it may write over in its next one."""

    observations: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: dict[str, Any]
    final: Any  # the observations before any reset, or None. Only a row that has ended counts
    final_info: dict[str, Any] | None


class Simulator:
    """Call it inside a sandbox. `core` is the env beneath any wrappers."""

    def __init__(self, env: Any, recipe: Recipe) -> None:
        self.env, self.core = env, getattr(env, "unwrapped", env)
        self.layers = [env]
        while (inner := vars(self.layers[-1]).get("env")) is not None and hasattr(inner, "step"):
            self.layers.append(inner)
        self.layers += [self.core] * (self.layers[-1] is not self.core)
        self.num_envs: int = self._find("num_envs")
        self.observation_space = _as_gymnasium(self._find("single_observation_space"))
        self.action_space = _bounded(_as_gymnasium(self._find("single_action_space")), recipe)
        is_gymnasiums = isinstance(env, gym.vector.VectorEnv)
        self.mode = reset_mode(env) if is_gymnasiums else AutoresetMode.SAME_STEP
        limit = self._find("max_episode_length") or self._find("max_episode_steps")
        self.step_limit = limit or getattr(self._find("spec"), "max_episode_steps", None)
        settings = self._find("cfg")
        self.has_finite_horizon = bool(getattr(settings, "is_finite_horizon", False))
        for name in ("compute_final_obs", "auto_reset"):  # Isaac Lab's, and mjlab's
            if hasattr(settings, name):
                setattr(settings, name, True)
        self._is_wrapped = bool(recipe.wrappers)
        self._example: Any = None

    @property
    def device(self) -> str:
        """It is known from the first reset on."""
        return arrays.device_of(self._example)

    def reset(self, seed: int | None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            arrays.seed_gpus(seed)
        if options and "reset_mask" in options:
            options = options | {"reset_mask": arrays.like(self._example, options["reset_mask"])}
        observations, info = reset_env(self.env, seed, options)
        self._example = next(filter(arrays.is_tensor, arrays.leaves(observations)), None)
        if self._example is None:
            raise RunError(
                "its observations are no tensors, so it must be a gymnasium.vector.VectorEnv"
            )
        return observations, _plain(info)

    def step(self, actions: Any) -> Result:
        actions = arrays.mapped(functools.partial(arrays.like, self._example), actions)
        observations, reward, terminated, truncated, info = step_env(self.env, actions)
        if self.has_finite_horizon:  # the end of time is the end of the task
            terminated = terminated | truncated
        final = next((info[key] for key in _FINAL_KEYS if key in info), None)
        if self._is_wrapped or not all(map(arrays.is_tensor, arrays.leaves(final))):
            final = None  # a wrapper may have changed the observations, and not these
        final_info = _plain(info["final_info"]) if "final_info" in info else None
        return Result(observations, reward, terminated, truncated, _plain(info), final, final_info)

    def stagger(self, rng: np.random.Generator) -> np.ndarray:
        """Gives the episodes random ages, or else all would reach the time limit at once. Returns
        the ages."""
        ages = np.zeros(self.num_envs, np.int64)
        is_possible = arrays.is_tensor(clock := getattr(self.core, "episode_length_buf", None))
        if is_possible and self.step_limit and not self.has_finite_horizon:
            ages = rng.integers(self.step_limit, size=self.num_envs)
            clock[:] = arrays.like(clock, ages)  # type: ignore[index]
        return ages

    def _find(self, name: str) -> Any:
        for layer in self.layers:
            with suppress(AttributeError):
                return getattr(layer, name)
        return None


def _plain(info: Any) -> dict[str, Any]:
    """Without what tells of the episodes that have ended."""
    if not isinstance(info, Mapping):
        return {}
    is_maniskills = "final_observation" in info  # whose flags only say which copies were reset
    plain = {
        key: value
        for key, value in info.items()
        if str(key).lstrip("_") not in (*_FINAL_KEYS, "final_info")
        and not (is_maniskills and str(key).startswith("_"))
    }
    return {"is_success": info["success"]} | plain if "success" in info else plain


def _as_gymnasium(space: Any) -> gym.Space[Any]:
    """mjlab has classes of its own."""
    if isinstance(space, gym.Space):
        return space
    if isinstance(parts := getattr(space, "spaces", None), Mapping):
        return gym.spaces.Dict({key: _as_gymnasium(part) for key, part in parts.items()})
    if not hasattr(space, "low"):
        raise ConfigError(
            "A vector env must set self.single_observation_space and self.single_action_space to "
            "the spaces of one copy."
        )
    dtype = np.dtype(getattr(space, "dtype", np.float32))
    low, high = (np.full(space.shape, end, dtype) for end in (space.low, space.high))
    return gym.spaces.Box(low, high, dtype=dtype.type)


def _bounded(space: gym.Space[Any], recipe: Recipe) -> gym.Space[Any]:
    if not ((limit := recipe.action_limit) and isinstance(space, gym.spaces.Box)):
        return space
    return gym.spaces.Box(space.low.clip(-limit, limit), space.high.clip(-limit, limit))
