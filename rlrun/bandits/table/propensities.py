"""What a log that lacks its propensities shows of the policy that made it."""

import itertools
import logging
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from rlrun.errors import ConfigError

log = logging.getLogger(__name__)

_NAME = re.compile(r"(\w*propensit(y|ies)(_?scores?)?|p_?score|(action|logging)_?prob\w*)", re.I)
_BINS, _MOST_ARMS, _MOST_PAIRS, _MOST_ROWS = 4, 8, 200, 200_000
_FEWEST_EXPECTED = 5  # rows in a cell, for the chi-squared test to hold
_SIGMAS = 5  # by chance, once in three million tests


def estimated_acceptance(
    path: Path, arm: np.ndarray, columns: dict[str, np.ndarray], categorical: Collection[str]
) -> np.ndarray | None:
    """The chance that each matching row counts, or None if the actions are uniform.

    The actions' frequencies are their propensities only if the context had no say in them.
    """
    for name in (name for name in columns if _NAME.fullmatch(name.replace(" ", "_"))):
        raise ConfigError(
            f"{path}: column {name!r} would be a part of the context. If it is the probability of "
            f"the logged action, set env.kwargs.propensity={name}. If not, rename it."
        )
    rows = slice(None, None, 1 + len(arm) // _MOST_ROWS)
    binned = {n: _binned(values[rows], n in categorical) for n, values in columns.items()}
    for name, cells in _with_pairs(binned):
        if _depends(arm[rows] % _MOST_ARMS, cells):
            raise ConfigError(
                f"{path}: the logged action depends on {name}, so the log would give false "
                "scores. Add a column with the probability that each action had, and set "
                "env.kwargs.propensity=COLUMN."
            )
    counts = np.bincount(arm)
    if np.abs(counts - counts.mean()).max() <= 4 * np.sqrt(counts.mean()):
        return None
    log.info(f"{path.name}: the actions' frequencies serve as their propensities")
    return counts.min() / counts[arm]


def _binned(values: np.ndarray, is_categorical: bool) -> np.ndarray:
    distinct, codes = np.unique(values, return_inverse=True)
    if is_categorical or len(distinct) <= _BINS:
        return codes
    return np.searchsorted(np.quantile(values, np.arange(1, _BINS) / _BINS), values)


def _with_pairs(columns: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    yield from ((f"column {name!r}", codes) for name, codes in columns.items())
    for a, b in itertools.islice(itertools.combinations(columns, 2), _MOST_PAIRS):
        yield f"columns {a!r} and {b!r}", columns[a] * (columns[b].max() + 1) + columns[b]


def _depends(arm: np.ndarray, cells: np.ndarray) -> bool:
    """Pearson's test of independence, by Wilson and Hilferty's normal approximation."""
    table = np.bincount(cells * _MOST_ARMS + arm, minlength=(cells.max() + 1) * _MOST_ARMS)
    table = table.reshape(-1, _MOST_ARMS)
    table = table[:, table.sum(0) >= max(1, len(arm) / 100)]
    table = table[table.sum(1) * table.sum(0).min() >= _FEWEST_EXPECTED * table.sum()]
    table = table[:, table.any(0)]
    if min(table.shape) < 2:
        return False
    expected = np.outer(table.sum(1), table.sum(0)) / table.sum()
    degrees = (table.shape[0] - 1) * (table.shape[1] - 1)
    ratio, variance = ((table - expected) ** 2 / expected).sum() / degrees, 2 / (9 * degrees)
    return bool(ratio ** (1 / 3) - 1 + variance > _SIGMAS * np.sqrt(variance))
