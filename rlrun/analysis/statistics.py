"""Statistics for a few seeds, after Agarwal et al. (2021). Seeds lie along the last axis."""

from typing import NamedTuple

import numpy as np

from rlrun.core.seeding import stream

_RESAMPLES = 10_000
TAILS = (2.5, 97.5)


class Estimate(NamedTuple):
    """A statistic with its bootstrap interval."""

    value: float
    low: float | None  # of the 95% interval, which one seed does not have
    high: float | None


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean without the lowest and the highest quarter, each rounded down."""
    count = scores.shape[-1]
    return np.sort(scores, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1)


def estimate_iqm(scores: np.ndarray, resamples: int = _RESAMPLES) -> Estimate:
    """The interquartile mean of one score for each seed, with its interval."""
    value = float(interquartile_mean(scores))
    if len(scores) < 2:
        return Estimate(value, None, None)
    # Sorted, so that the order in which runs were found does not move the interval.
    drawn = stream(0, "bootstrap").choice(np.sort(scores), (resamples, len(scores)))
    return Estimate(value, *np.percentile(interquartile_mean(drawn), TAILS).tolist())


def probability_of_improvement(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """That a random seed of ours beats a random one of theirs. A tie counts as half."""
    wins = (np.sign(np.sort(ours)[:, None] - np.sort(theirs)) + 1) / 2
    if min(wins.shape) < 2:
        return Estimate(float(wins.mean()), None, None)
    rng = stream(0, "bootstrap")
    left, right = (rng.multinomial(n, np.full(n, 1 / n), _RESAMPLES) / n for n in wins.shape)
    drawn = np.vecdot(left @ wins, right).clip(0, 1)
    return Estimate(float(wins.mean()), *np.percentile(drawn, TAILS).tolist())
