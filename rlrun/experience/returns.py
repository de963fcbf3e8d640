"""Returns and advantages over a rollout. Every array has shape (T, N), oldest step first."""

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

    `next_values` are of the true successors, and zero where the return ends. No sum crosses one
    of the `cuts`. With zero values and lambda 1, this is the discounted reward-to-go.
    """
    result = rewards.astype(np.float64) + gamma * next_values - values
    carried = gamma * gae_lambda * ~cuts
    for time in reversed(range(len(result) - 1)):
        result[time] += carried[time] * result[time + 1]
    return result.astype(np.float32)


def standardized(values: np.ndarray) -> np.ndarray:
    """A single value is left as it is, since centring would erase it."""
    if values.size < 2:
        return values
    centred = values.astype(np.float64) - values.mean(dtype=np.float64)
    deviation = np.sqrt(np.square(centred).sum() / (values.size - 1))
    return (centred / (deviation + 1e-8)).astype(np.float32)


def explained_variance(predicted: np.ndarray, actual: np.ndarray) -> float:
    """1 is perfect, and 0 no better than a constant. It is 0 when there is nothing to explain."""
    variance = actual.var(dtype=np.float64)
    return float(1 - (actual - predicted).var(dtype=np.float64) / variance) if variance else 0.0
