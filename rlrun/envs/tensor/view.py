"""A simulator's first copies as an ordinary vector env, whose arrays are NumPy's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from rlrun.envs.interface import VectorAdapter
from rlrun.envs.tensor import arrays
from rlrun.envs.tensor.pool import Held
from rlrun.errors import ConfigError


class NumpyView(VectorAdapter):
    """The other copies take the first one's actions. `observations` are the latest."""

    observations: Any

    def __init__(self, held: Held, count: int, on_close: Callable[[], None] | None = None) -> None:
        self.held, self._simulator, self._on_close = held, held.simulator, on_close
        self.num_envs = min(count, self._simulator.num_envs)
        self.single_observation_space = self._simulator.observation_space
        self.single_action_space = self._simulator.action_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        declared = getattr(self._simulator.env, "metadata", {})
        self.metadata = {**declared, "autoreset_mode": self._simulator.mode}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if options and "reset_mask" in options:
            options = options | {"reset_mask": self._padded(options["reset_mask"])}
        self.observations, info = self.to_numpy(self._simulator.reset(seed, options))
        return self.observations, info

    def step(self, actions: Any) -> Any:
        result = self._simulator.step(arrays.mapped(self._padded, actions))
        observations, *columns, info, final, final_info = self.to_numpy(tuple(result))
        if self._simulator.mode is AutoresetMode.SAME_STEP:
            # The state before the step is near the lost one. The next episode's first is not.
            info["final_obs"] = self.observations if final is None else final
            info |= {} if final_info is None else {"final_info": final_info}
        self.observations = observations
        return observations, *columns, info

    def render(self) -> Any:
        frames = self._simulator.env.render()
        frames = arrays.to_numpy(frames) if arrays.is_tensor(frames) else frames
        return [frames] if np.ndim(frames) == 3 else frames

    def close(self, **_: Any) -> None:
        on_close, self._on_close = self._on_close, None
        if on_close:
            on_close()

    def inner_layers(self) -> list[Any]:
        return self._simulator.layers

    def to_numpy(self, tree: Any) -> Any:
        def first_rows(value: Any) -> Any:
            if not (arrays.is_tensor(value) or isinstance(value, np.ndarray)):
                return value
            is_batch = value.shape[:1] == (self._simulator.num_envs,)
            return np.array(arrays.to_numpy(value[: self.num_envs] if is_batch else value))

        return arrays.mapped(first_rows, tree)

    def before_call(self) -> None:
        if not self._on_close:  # it is the training's own
            return
        if self.held.is_sole and self.held.trains:
            raise ConfigError(
                "Only one of this simulator can exist, and it trains. So a curriculum cannot be "
                'tried on it, and a callback\'s calls need where="train".'
            )
        self.held.is_altered = True

    def _padded(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([rows, rows[:1].repeat(self._simulator.num_envs - len(rows), 0)])
