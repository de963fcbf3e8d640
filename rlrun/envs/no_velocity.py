"""CartPole and Pendulum without their velocities, which a policy must then infer from memory.

Importing this module registers them, under the ids that RL Baselines3 Zoo gives these tasks.
"""

from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv
from gymnasium.spaces import Box


class _Hiding:
    """Shows only the entries `shown` of its env's observation."""

    shown: list[int]
    observation_space: Any

    def hide(self) -> None:
        space = self.observation_space
        self.observation_space = Box(space.low[self.shown], space.high[self.shown])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = super().reset(seed=seed, options=options)  # type: ignore[misc]
        return observation[self.shown], info

    def step(self, action: Any) -> Any:
        observation, *rest = super().step(action)  # type: ignore[misc]
        return observation[self.shown], *rest


class CartPoleNoVelocity(_Hiding, CartPoleEnv):
    """Shows the cart's position and the pole's angle."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        self.shown = [0, 2]
        self.hide()


class PendulumNoVelocity(_Hiding, PendulumEnv):
    """Shows the cosine and the sine of the angle."""

    def __init__(self, render_mode: str | None = None, g: float = 10.0) -> None:
        super().__init__(render_mode, g)
        self.shown = [0, 1]
        self.hide()


for _name in ("CartPole", "Pendulum"):
    _spec = replace(
        gym.spec(f"{_name}-v1"),
        id=f"{_name}NoVel-v1",
        entry_point=f"{__name__}:{_name}NoVelocity",
        vector_entry_point=None,
    )
    gym.registry.setdefault(_spec.id, _spec)
