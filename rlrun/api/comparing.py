"""`rlrun.compare`: statistics over the seeds of some runs."""

import logging
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from rlrun.analysis import comparing
from rlrun.analysis.across import aggregate_envs
from rlrun.analysis.colours import colours_of
from rlrun.analysis.finding import find_runs
from rlrun.analysis.labels import refuse_unknown, split_pairs
from rlrun.analysis.report import tables_as_html, write_report
from rlrun.analysis.tables import as_dict, as_text
from rlrun.core.arguments import convert
from rlrun.core.text import visible
from rlrun.errors import ConfigError
from rlrun.runs.directory import run_path

log = logging.getLogger(__name__)

Folder = str | os.PathLike[str]
Value = TypeVar("Value")
Pairs = Mapping[str, Value] | Iterable[str]  # or as KEY=VALUE texts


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

    @property
    def aggregates(self) -> list[dict[str, Any]]:
        """For each method that is on every env, and each statistic: its normalised score."""
        return self.to_dict()["aggregates"]

    def to_dict(self) -> dict[str, Any]:
        """All of it as plain values, as `rlrun compare --json` prints them."""
        return as_dict(self._comparison)

    def save(self, folder: Folder) -> Path:
        """Writes report.html, its figures and its tables into `folder`. Returns the first."""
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
    score: comparing.Score | None = None,
    metric: str | None = None,
    lower_is_better: bool = False,
    labels: Pairs[str] = (),
    colors: Pairs[str] = (),
    ranges: Pairs[tuple[float, float]] = (),
) -> Report:
    """Groups the runs that differ only in their seed, and scores the groups. It writes nothing.

    Each path is a run, a sweep, or a folder of runs. A run's `score` is its closing test, if all
    have one. `metric` is a logged tag to score in place of the reward.
    `labels` gives a new label for an old one or for a run's path, `colors` a
    colour such as "#0072B2" for a label, and `ranges` the scores that count as 0 and 1 for an env.
    """
    groups = [p if isinstance(p, Iterable) and not isinstance(p, str) else [p] for p in paths]
    folders = [str(run_path(path)) for group in groups for path in group]
    if not folders:
        raise ConfigError('Give the runs to compare, as in rlrun.compare("runs").')
    if score == "test" and metric:
        raise ConfigError("A logged metric has no closing test. Drop --score test.")
    kind = convert(score or "final", comparing.Score, "score")
    measure = comparing.Measure(kind, metric, lower_is_better)
    compared = comparing.compare if score else comparing.compare_by_default
    comparison = compared(*find_runs(folders), measure)
    if not comparison.tasks:
        wanted = f"run that has logged {metric}" if metric else "evaluated run"
        problem = f"There is no finished{',' * (not metric)} {wanted} in {', '.join(folders)}."
        raise ConfigError(problem + as_text(comparison).partition("\n")[2].rstrip())
    runs = [str(run.path) for task in comparison.tasks for each in task.groups for run in each.runs]
    comparing.relabel(comparison, _pairs(labels, comparison.labels + runs, "--label"))
    chosen = _pairs(colors, comparison.labels, "--color")
    refuse_unknown(chosen, comparison.labels, "group")
    ends = _pairs(ranges, [task.name for task in comparison.tasks], "--range")
    aggregate_envs(comparison, {env: _range(env, each) for env, each in ends.items()})
    figures = [[group.label for group in task.groups] for task in comparison.tasks]
    figures.append([each.label for each in comparison.aggregates])
    comparison.colours = colours_of(figures, chosen)
    for warning in comparison.warnings:
        log.warning(visible(warning))
    return Report(comparison)


def _pairs(given: Pairs[Any], known: Collection[str], option: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {os.fspath(key): value for key, value in given.items()}
    return split_pairs([given] if isinstance(given, str) else given, known, option)


def _range(env: str, ends: Any) -> tuple[float, float]:
    listed = ends.split(",") if isinstance(ends, str) else list(ends)
    if len(listed) != 2:
        raise ConfigError(f"The range of {env} needs two scores, as in --range {env}=0,500.")
    low, high = (convert(each, float, f"The range of {env}") for each in listed)
    return low, high
