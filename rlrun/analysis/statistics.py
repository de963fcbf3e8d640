"""Statistics for a few seeds, after Agarwal et al. (2021). Seeds lie along the last axis."""

import math
from typing import NamedTuple

import numpy as np

from rlrun.core.intervals import Z_95, t_95
from rlrun.core.seeding import stream

FEWEST_SEEDS = 5
"""For an interval. Four seeds all fall on one side of their median once in eight times, so no
interval from them can be trusted without assuming a shape that scores seldom have."""

_RESAMPLES = 10_000
_CHANCES = np.linspace(0, 1, 2001)


class Estimate(NamedTuple):
    """A statistic with its 95% interval, which takes `FEWEST_SEEDS`."""

    value: float
    low: float | None
    high: float | None


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean without the lowest and the highest quarter, each rounded down."""
    count = scores.shape[-1]
    return np.sort(scores, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1)


def estimate_iqm(scores: np.ndarray, resamples: int = _RESAMPLES) -> Estimate:
    """The interquartile mean of one score for each seed, with its interval."""
    # Sorted, so that the order in which runs were found does not move the interval.
    drawn = stream(0, "bootstrap").choice(np.sort(scores), (resamples, len(scores)))
    return bootstrapped(float(interquartile_mean(scores)), interquartile_mean(drawn), len(scores))


def bootstrapped(value: float, resampled: np.ndarray, seeds: int) -> Estimate:
    """The percentile interval, widened as Student's is against the normal one (Hesterberg, 2015),
    since a few seeds understate their own spread."""
    if seeds < FEWEST_SEEDS:
        return Estimate(value, None, None)
    widening = math.sqrt(seeds / (seeds - 1)) * t_95(seeds - 1) / Z_95
    ends = value + widening * (np.percentile(resampled, (2.5, 97.5)) - value)
    return Estimate(value, *ends.tolist())


def probability_of_improvement(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """That a random seed of ours beats a random one of theirs. A tie counts as half.

    The interval is Newcombe's (2006), with a continuity correction. It leaves out 0.5 when the
    Mann-Whitney test finds a difference.
    """
    value = float((np.sign(ours[:, None] - theirs) + 1).mean() / 2)
    if min(len(ours), len(theirs)) < FEWEST_SEEDS:
        return Estimate(value, None, None)
    p, n_pairs, others = _CHANCES, len(ours) * len(theirs), (len(ours) + len(theirs)) / 2 - 1
    variance = p * (1 - p) * (1 + others * ((1 - p) / (2 - p) + p / (1 + p))) / n_pairs
    plausible = p[np.abs(p - value) - 0.5 / n_pairs <= Z_95 * np.sqrt(variance)]
    return Estimate(value, float(plausible[0]), float(plausible[-1]))


def feasible_first(*sides: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
    """From each side's scores and excesses over a budget, numbers that rank as they should: any
    seed within its budget above any that is not, and those by how far they are over."""
    lowest = min(scores.min() for scores, _ in sides)
    step = 1 + abs(lowest)
    return [np.where(over, lowest - step * (1 + over), scores) for scores, over in sides]
