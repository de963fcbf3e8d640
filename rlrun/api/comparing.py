"""`rlrun.compare`: statistics over the seeds of some runs."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rlrun.analysis import comparing
from rlrun.analysis.finding import find_runs
from rlrun.analysis.report import tables_as_html, write_report
from rlrun.analysis.tables import as_dict, as_text
from rlrun.core.arguments import convert
from rlrun.core.text import visible
from rlrun.errors import ConfigError
from rlrun.runs.directory import run_path

log = logging.getLogger(__name__)

Folder = str | os.PathLike[str]


class Report:
    """What `compare` has found. It prints as tables, in a terminal or a notebook."""

    def __init__(self, comparison: comparing.Comparison) -> None:
        self._comparison = comparison

    @property
    def groups(self) -> list[dict[str, Any]]:
        """For each set-up: its label, its interquartile mean, the interval, and its runs."""
        return self.to_dict()["groups"]

    @property
    def pairs(self) -> list[dict[str, Any]]:
        """For each two set-ups on one env: how likely the first is to beat the second."""
        return self.to_dict()["pairs"]

    def to_dict(self) -> dict[str, Any]:
        """All of it as plain values, as `rlrun compare --json` prints them."""
        return as_dict(self._comparison)

    def save(self, folder: Folder) -> Path:
        """Writes report.html, its plots and its CSV files into `folder`. Returns the first."""
        path = Path(folder).expanduser()
        try:
            write_report(self._comparison, path)
        except OSError as error:
            raise ConfigError(
                f"Cannot write in {path}: {error.strerror}. Choose another."
            ) from None
        return path / "report.html"

    def __repr__(self) -> str:
        return as_text(self._comparison)

    def _repr_html_(self) -> str:
        return tables_as_html(self._comparison)


def compare(
    *paths: Folder | Iterable[Folder],
    score: comparing.Score = "final",
    metric: str | None = None,
    lower_is_better: bool = False,
) -> Report:
    """Groups the runs that differ only in their seed, and scores the groups. It writes nothing.

    Each path is a run, a sweep, or a folder of runs. `metric` is a logged tag to score in place of
    the evaluation reward.
    """
    groups = [p if isinstance(p, Iterable) and not isinstance(p, str) else [p] for p in paths]
    folders = [str(run_path(path)) for group in groups for path in group]
    if not folders:
        raise ConfigError('Give the runs to compare, as in rlrun.compare("runs").')
    measure = comparing.Measure(convert(score, comparing.Score, "score"), metric, lower_is_better)
    comparison = comparing.compare(*find_runs(folders), measure)
    if not comparison.tasks:
        wanted = f"run that has logged {metric}" if metric else "evaluated run"
        problem = f"There is no finished{',' * (not metric)} {wanted} in {', '.join(folders)}."
        raise ConfigError(problem + as_text(comparison).partition("\n")[2].rstrip())
    for warning in comparison.warnings:
        log.warning(visible(warning))
    return Report(comparison)
