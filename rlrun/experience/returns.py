"""Returns and advantages over a rollout."""

import math

import numpy as np


def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    cuts: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Generalised advantage estimation (Schulman et al., 2016).

    Every array has shape (T, N), oldest step first.
    `next_values` are of the true successors, and zero where the return ends. No sum crosses one
    of the `cuts`. With zero values and lambda 1, this is the discounted reward-to-go.
    """
    result = rewards.astype(np.float64) + gamma * next_values - values
    carried = float(gamma * gae_lambda) * ~cuts
    # result[t] += carried[t] * result[t + 1], from the end backwards. Each pass doubles the steps
    # that an entry has summed, which takes log T passes instead of T.
    span = 1
    while span < len(result):
        result[:-span] += carried[:-span] * result[span:]
        carried[:-span] *= carried[span:]
        span *= 2
    return result.astype(np.float32)


def standardized(values: np.ndarray) -> np.ndarray:
    """A single value is left as it is, since centring would erase it."""
    if len(values) < 2:
        return values
    centred = _centred(values)
    return (centred / (math.sqrt(centred @ centred / (len(values) - 1)) + 1e-8)).astype(np.float32)


def explained_variance(predicted: np.ndarray, actual: np.ndarray) -> float:
    """1 is perfect, and 0 no better than a constant. It is 0 when there is nothing to explain."""
    spread, missed = _centred(actual), _centred(actual - predicted)
    total = float(spread @ spread)
    return 1 - float(missed @ missed) / total if total else 0.0


def _centred(values: np.ndarray) -> np.ndarray:
    wide = values.astype(np.float64)
    return wide - np.add.reduce(wide) / len(wide)
