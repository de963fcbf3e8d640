"""A vector env of one copy, as a plain Gymnasium env."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array

from rlrun.envs.interface import Adapter, VectorEnv, layers_of, reset_mode
from rlrun.envs.making.vector import attribute_reader
from rlrun.errors import ConfigError, RunError
from rlrun.spaces.rows import final_step, info_row, mask_row, observation_row


class SingleEnv(Adapter):
    """Its caller resets it after each episode, so it does not matter when the vector env would."""

    def __init__(self, env: VectorEnv, mask_key: str) -> None:
        for name in ("single_observation_space", "single_action_space"):
            if not isinstance(getattr(env, name, None), gym.Space):
                raise ConfigError(f"A vector env must set self.{name} to the space of one copy.")
        self.vector_env = env
        self._mask_key = mask_key
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.metadata = dict(env.metadata)
        self._resets_at_once = reset_mode(env) is AutoresetMode.SAME_STEP
        self._reader = functools.cache(functools.partial(attribute_reader, env))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        given = {} if options is None else {"options": options}
        result: Any = self.vector_env.reset(seed=seed, **given)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return result  # for the caller to complain of
        return observation_row(self.observation_space, result[0], 0), info_row(result[1], 0)

    def step(self, action: Any) -> Any:
        batch: Any = create_empty_array(self.action_space)
        result: Any = self.vector_env.step(concatenate(self.action_space, [action], batch))
        if not (isinstance(result, tuple) and len(result) == 5 and isinstance(result[4], dict)):
            return result
        observations, *columns, infos = result
        if any(np.size(column) != 1 for column in columns):
            raise RunError("step() must give one reward and one pair of flags for each env")
        reward, terminated, truncated = (np.asarray(column).item() for column in columns)
        if self._resets_at_once and (terminated or truncated):
            observation, info = final_step(
                self.observation_space, infos, 0, terminated, self._mask_key
            )
        else:
            observation = observation_row(self.observation_space, observations, 0)
            info = info_row(infos, 0)
        return observation, reward, terminated, truncated, info

    def render(self) -> Any:
        frames = self.vector_env.render()
        return None if frames is None else frames[0]

    def inner_layers(self) -> list[Any]:
        return list(layers_of(self.vector_env))

    def close(self) -> None:
        self.vector_env.close()

    def has_wrapper_attr(self, name: str) -> bool:
        return self._reader(name) is not None

    def get_wrapper_attr(self, name: str) -> Any:
        """The one copy's row of what the vector env has under that name, such as its masks."""
        if (read := self._reader(name)) is None:
            raise AttributeError(name)
        return mask_row(read(), 0)
