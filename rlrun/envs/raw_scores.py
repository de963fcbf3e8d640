"""`env.raw_scores`: wrappers shape what is learned from, and scores are of the env beneath them."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

RAW_REWARD = "rlrun/raw_reward"  # in `info`: what the env itself paid during this step

Env = gym.Env[Any, Any]


def with_raw_rewards(env: Env, wrap: Callable[[Env], Env]) -> Env:
    return _Reporting(wrap(_Counting(env)))


class _Counting(gym.Wrapper[Any, Any, Any, Any]):
    """A wrapper may take several steps of the env in one of its own."""

    rlrun_paid = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.rlrun_paid += float(result[1])
        return result


class _Reporting(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        self.env.set_wrapper_attr("rlrun_paid", 0.0)
        *rest, info = self.env.step(action)
        return *rest, info | {RAW_REWARD: self.env.get_wrapper_attr("rlrun_paid")}
