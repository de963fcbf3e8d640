"""Formulas for 95% intervals."""

import math

Z_95 = 1.959964


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """For the share of successes in `count` independent trials."""
    weight = Z_95**2 / count
    centre = (share + weight / 2) / (1 + weight)
    radius = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, centre - radius), min(1.0, centre + radius)


def t_95(degrees: int) -> float:
    """Student's quantile, by Cornish and Fisher's series. From 4 degrees on it is within 0.3%."""
    z = Z_95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / degrees**power for power, term in enumerate(terms, start=1))
