"""Advantages over a rollout, and how well a critic explains its returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rlrun.core.handles import running_sums


def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    cuts: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Generalised advantage estimation (Schulman et al., 2016).

    Every array has shape (T, N), oldest step first. No sum crosses one of the `cuts`. A step's
    successor is the next step, so `next_values` is read only at the cuts and the last step.
    With zero values and lambda 1, this is the discounted reward-to-go.
    """
    ahead = np.where(cuts, next_values, np.concatenate([values[1:], next_values[-1:]]))
    errors = rewards + gamma * np.where(terminated, 0, ahead).astype(np.float64) - values
    return running_sums(errors, gamma * gae_lambda * ~cuts, backwards=True).astype(np.float32)


def explained_variance(errors: np.ndarray, actual: np.ndarray) -> Any:
    """1 is perfect, and 0 no better than a constant. It is 0 when there is nothing to explain."""
    missed, total = errors.astype(np.float64).var(), actual.astype(np.float64).var()
    return np.where(total > 0, 1 - missed / np.where(total > 0, total, 1), 0)[()]


class ReturnFunctions(NamedTuple):
    """The functions above, or a backend's own."""

    advantages: Callable[..., np.ndarray] = advantages
    explained_variance: Callable[[np.ndarray, np.ndarray], float] = explained_variance
