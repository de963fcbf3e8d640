"""`env.raw_scores`: wrappers shape what is learned from, and scores are of the env beneath them."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

RAW_REWARD = "rlrun/raw_reward"  # in `info`: what the env itself paid during this step

Env = gym.Env[Any, Any]


def with_raw_rewards(env: Env, wrap: Callable[[Env], Env]) -> Env:
    return _Reporting(wrap(counting := _Counting(env)), counting)


class _Counting(gym.Wrapper[Any, Any, Any, Any]):
    """A wrapper may take several steps of the env in one of its own."""

    paid = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.paid += float(result[1])
        return result


class _Reporting(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, counting: _Counting) -> None:
        super().__init__(env)
        self._counting = counting

    def step(self, action: Any) -> Any:
        self._counting.paid = 0.0
        *rest, info = self.env.step(action)
        return *rest, info | {RAW_REWARD: self._counting.paid}
