"""Scores across several envs, after Agarwal et al. (2021).

Each function takes one array of normalised scores for each env, with the seeds along the last
axis. Every env weighs the same, however many seeds it has.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rlrun.analysis.statistics import FEWEST_SEEDS, Estimate, bootstrapped
from rlrun.core.intervals import wilson_interval
from rlrun.core.seeding import stream

Scores = Sequence[np.ndarray]

_RESAMPLES, _LEVELS = 5000, 101


@dataclass(frozen=True)
class Aggregate:
    """One method's figures. `profile` has the rows: level, share of runs above it, low, high."""

    label: str
    n_runs: int
    estimates: dict[str, Estimate]
    profile: np.ndarray


def interquartile_mean(scores: Scores) -> np.ndarray:
    """Of all runs together."""
    values = np.concatenate(scores, axis=-1)
    weights = np.concatenate([np.full(each.shape[-1], 1 / each.shape[-1]) for each in scores])
    order = np.argsort(values, axis=-1)
    ends = np.cumsum(weights[order], axis=-1) / len(scores)
    cut = len(weights) // 4 / len(weights)
    kept = np.diff(ends.clip(cut, 1 - cut), axis=-1, prepend=cut)
    return (kept * np.take_along_axis(values, order, axis=-1)).sum(axis=-1) / (1 - 2 * cut)


def mean(scores: Scores) -> np.ndarray:
    return np.mean([each.mean(axis=-1) for each in scores], axis=0)


def median(scores: Scores) -> np.ndarray:
    """Of the envs' means."""
    return np.median([each.mean(axis=-1) for each in scores], axis=0)


def optimality_gap(scores: Scores) -> np.ndarray:
    """How far a run falls short of 1, on average."""
    return 1 - mean([np.minimum(each, 1) for each in scores])


STATISTICS: dict[str, Callable[[Scores], np.ndarray]] = {
    "iqm": interquartile_mean,
    "median": median,
    "mean": mean,
    "optimality_gap": optimality_gap,
}


def aggregate(label: str, scores: Scores, span: tuple[float, float]) -> Aggregate:
    """The bootstrap is stratified: it redraws the seeds within each env. `span` is the range of
    the profile's levels."""
    rng, seeds = stream(0, "bootstrap"), min(map(len, scores))
    drawn = [rng.choice(np.sort(each), (_RESAMPLES, len(each))) for each in scores]

    def estimate(statistic: Callable[[Scores], np.ndarray]) -> Estimate:
        return bootstrapped(float(statistic(scores)), statistic(drawn), seeds)

    def share_above(level: float) -> Estimate:
        share = float(mean([each > level for each in scores]))
        count = len(scores) ** 2 / sum(1 / len(each) for each in scores)  # as the envs weigh alike
        ends = wilson_interval(share, count) if seeds >= FEWEST_SEEDS else (None, None)
        return Estimate(share, *ends)

    profile = np.array([[x, *share_above(x)] for x in np.linspace(*span, _LEVELS)], float)
    estimates = {name: estimate(statistic) for name, statistic in STATISTICS.items()}
    return Aggregate(label, sum(map(len, scores)), estimates, profile.T)
