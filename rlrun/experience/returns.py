"""Advantages over a rollout, and how well a critic explains its returns.

These are plain loops that allocate nothing, so that the fast backend can compile this very code.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def fill_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    cuts: np.ndarray,
    gamma: float,
    gae_lambda: float,
    result: np.ndarray,
) -> None:
    """Generalised advantage estimation (Schulman et al., 2016).

    Every array has shape (T, N), oldest step first. No sum crosses one of the `cuts`. A step's
    successor is the next step, so `next_values` is read only at the cuts and the last step.
    With zero values and lambda 1, this is the discounted reward-to-go.
    """
    steps, envs = rewards.shape
    for env in range(envs):
        advantage = ahead = 0.0
        for step in range(steps - 1, -1, -1):
            if step == steps - 1 or cuts[step, env]:
                advantage = 0.0
                ahead = 0.0 if terminated[step, env] else float(next_values[step, env])
            value = float(values[step, env])
            error = float(rewards[step, env]) + gamma * ahead - value
            advantage, ahead = error + gamma * gae_lambda * advantage, value
            result[step, env] = advantage


def explained_variance(errors: np.ndarray, actual: np.ndarray) -> float:
    """1 is perfect, and 0 no better than a constant. It is 0 when there is nothing to explain."""
    count, error_sum, actual_sum, missed, total = len(actual), 0.0, 0.0, 0.0, 0.0
    for index in range(count):
        error_sum += float(errors[index])
        actual_sum += float(actual[index])
    for index in range(count):
        missed += (float(errors[index]) - error_sum / count) ** 2
        total += (float(actual[index]) - actual_sum / count) ** 2
    return 1 - missed / total if total else 0.0


class ReturnFunctions(NamedTuple):
    """The functions above, as they are or compiled."""

    fill_advantages: Callable[..., None] = fill_advantages
    explained_variance: Callable[[np.ndarray, np.ndarray], float] = explained_variance
