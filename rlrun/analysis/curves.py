"""A group's learning curve: the interquartile mean over its seeds, and its band."""

from typing import NamedTuple

import numpy as np

from rlrun.analysis.comparing import Group
from rlrun.analysis.records import Curve
from rlrun.analysis.statistics import estimate_iqm

_MOST_POINTS, _RESAMPLES = 200, 2000


class Band(NamedTuple):
    """A learning curve over several seeds, with its interval."""

    x: np.ndarray
    value: np.ndarray
    low: np.ndarray  # NaN with too few seeds
    high: np.ndarray


def bands(group: Group) -> dict[str, Band]:
    """By `steps`, by `seconds`, and the `regret` by steps where every seed logged it."""
    timed = [(run.seconds(s), v) for run, (s, v) in zip(group.runs, group.curves, strict=True)]
    found = {"steps": align(group.curves), "seconds": align(timed)}
    regrets = [run.regret() for run in group.runs]
    if all(len(steps) for steps, _ in regrets):
        found["regret"] = align(regrets, end=min(steps[-1] for steps, _ in regrets))
    return found


def align(curves: list[Curve], end: float = np.inf) -> Band:
    """At each point a seed counts with its latest value, so nothing is interpolated or foreseen,
    and a seed that ended early stays in. The curve begins once every seed has a value."""
    x = np.unique(np.concatenate([at for at, _ in curves]))
    x = x[(x >= max(at[0] for at, _ in curves)) & (x <= end)]
    if len(x) > _MOST_POINTS:
        x = x[np.linspace(0, len(x) - 1, _MOST_POINTS).round().astype(int)]
    latest = np.array([values[np.searchsorted(at, x, side="right") - 1] for at, values in curves])
    estimates = np.array([estimate_iqm(column, _RESAMPLES) for column in latest.T], float)
    return Band(x, *estimates.reshape(-1, 3).T)
