"""Formulas for 95% intervals."""

import math

import numpy as np

Z_95 = 1.959964


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """For the share of successes in `count` independent trials."""
    weight = Z_95**2 / count
    centre = (share + weight / 2) / (1 + weight)
    radius = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, centre - radius), min(1.0, centre + radius)


def t_95(degrees: int) -> float:
    """Student's quantile. From 4 degrees on, Cornish and Fisher's series is within 0.3% of it."""
    if degrees < 4:
        return (12.706, 4.303, 3.182)[degrees - 1]
    z = Z_95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / degrees**power for power, term in enumerate(terms, start=1))


def mean_interval(values: np.ndarray, may_be_a_share: bool = True) -> tuple[float, float] | None:
    """For the mean of independent draws, if there are two or more.

    It is Wilson's for a share, whose draws are 0 or 1. Otherwise it is Student's, lengthened on
    the side to which they are skewed (Johnson, 1978), since rare failures make that too hopeful.
    """
    if (count := len(values)) < 2:
        return None
    mean, deviation = float(values.mean()), float(values.std(ddof=1))
    if may_be_a_share and np.isin(values, (0, 1)).all():
        return wilson_interval(mean, count)
    if values.min() == values.max():
        return mean, mean
    t, error = t_95(count - 1), deviation / math.sqrt(count)
    skewness = float((((values - mean) / deviation) ** 3).mean())
    shift = skewness * (2 * t**2 + 1) / (6 * math.sqrt(count))
    return mean + (min(shift, 0) - t) * error, mean + (max(shift, 0) + t) * error
