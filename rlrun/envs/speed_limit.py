"""A cost for MuJoCo's runners, as in Safety-Gymnasium's velocity tasks (Ji et al., 2023)."""

from typing import Any

import gymnasium as gym


class SpeedLimit(gym.Wrapper[Any, Any, Any, Any]):
    """`info["cost"]` is 1 in each step that goes forward faster than `limit`, and otherwise 0."""

    def __init__(self, env: gym.Env[Any, Any], limit: float) -> None:
        super().__init__(env)
        self.limit = limit

    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        return *outcome, info | {"cost": float(info["x_velocity"] > self.limit)}
