"""Groups runs that differ only in their seed, and scores the groups."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from rlrun.analysis.aggregates import Aggregate
from rlrun.analysis.finding import LeftOut
from rlrun.analysis.labels import key_for, labels_of, refuse_unknown
from rlrun.analysis.records import Curve, Record, compact, grouped
from rlrun.analysis.searches import mark_trials
from rlrun.analysis.statistics import (
    FEWEST_SEEDS,
    Estimate,
    estimate_iqm,
    feasible_first,
    probability_of_improvement,
)
from rlrun.analysis.tasks import notices_of_versions, task_settings
from rlrun.errors import ConfigError, suggest
from rlrun.evaluation.budgets import excess
from rlrun.runs.sweep import SUCCEEDED

Score = Literal["test", "final", "mean", "best"]
_SCORES = {
    "test": "each run's closing test",
    "final": "each run's last {}",
    "mean": "the mean of each run's {}s, which rewards learning early",
    "best": "each run's best {}, which is biased {}",
}
_MOST_FOR_ALL_PAIRS = 6


@dataclass(frozen=True)
class Measure:
    """What a run is scored by."""

    score: Score = "final"
    metric: str | None = None  # a logged tag; None is the evaluation reward
    lower_is_better: bool = False

    @property
    def sign(self) -> int:
        """A score times this is higher where it is better."""
        return -1 if self.lower_is_better else 1

    def of(self, values: np.ndarray) -> float:
        """The score of a run with these values so far."""
        if self.score == "best":
            return float(self.sign * (self.sign * values).max())
        return float(values.mean() if self.score == "mean" else values[-1])

    def __str__(self) -> str:
        bias = "downwards" if self.lower_is_better else "upwards"
        text = _SCORES[self.score].format("value" if self.metric else "evaluation", bias)
        text = f"{self.metric}, by {text}" if self.metric else text
        return text + "; lower is better" * self.lower_is_better


@dataclass
class Group:
    """Runs that differ only in their seeds."""

    runs: list[Record]
    curves: list[Curve]  # of the measure
    measure: Measure
    label: str = ""

    @property
    def step(self) -> int:
        return max(int(steps[-1]) for steps, _ in self.curves)

    def scores(self, up_to: float = np.inf) -> np.ndarray:
        """One for each seed: its test, or from its evaluations up to a step."""
        if self.measure.score == "test" and up_to == np.inf:
            return np.array([run.test["mean_reward"] for run in self.runs if run.test])
        return np.array([self.measure.of(values[steps <= up_to]) for steps, values in self.curves])

    @property
    def budgets(self) -> dict[str, float]:
        return self.runs[0].budgets

    def costs(self, up_to: float = np.inf) -> list[dict[str, float]]:
        """For each seed, where its score comes from, or else in its latest evaluation."""
        found = []
        for run, (steps, values) in zip(self.runs, self.curves, strict=True):
            evaluated = run.evaluations()[0] if self.budgets else steps
            limit = up_to
            if self.measure.score == "best":
                limit = steps[np.argmax(self.measure.sign * values[steps <= up_to])]
            step = int(evaluated[evaluated <= limit].max(initial=evaluated.min()))
            is_tested = self.measure.score == "test" and up_to == np.inf
            found.append(run.costs(None if is_tested else step))
        return found

    @cached_property
    def mean_costs(self) -> dict[str, float]:
        return {key: fmean(each[key] for each in self.costs()) for key in self.budgets}

    @property
    def excess(self) -> float:
        return excess(self.mean_costs, self.budgets)

    def excesses(self, up_to: float = np.inf) -> np.ndarray:
        return np.array([excess(each, self.budgets) for each in self.costs(up_to)])

    @property
    def worst(self) -> float:
        return float(min(self.scores(), key=lambda score: self.measure.sign * score))

    def last_step(self, up_to: float) -> int | None:
        """Of the latest evaluation up to a step; None if a seed has none by then."""
        seen = [steps[steps <= up_to] for steps, _ in self.curves]
        return max(int(steps[-1]) for steps in seen) if all(map(len, seen)) else None

    @cached_property
    def iqm(self) -> Estimate:
        return estimate_iqm(self.scores())


@dataclass(frozen=True)
class Pair:
    """Two groups of one task, and how likely the first is to score higher."""

    first: Group
    second: Group
    steps: tuple[int, int]  # at which each was scored
    probability: Estimate  # that the first beats the second


@dataclass
class Task:
    """The groups that trained on one env, and so can be compared."""

    name: str
    groups: list[Group]  # best first
    pairs: list[Pair] = field(default_factory=list)


@dataclass
class Comparison:
    """All that `rlrun compare` reports."""

    measure: Measure
    tasks: list[Task]
    left_out: list[LeftOut]
    warnings: list[str]
    aggregates: list[Aggregate] = field(default_factory=list)  # best first
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # scores of 0 and 1
    colours: dict[str, str] = field(default_factory=dict)  # by label

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(group.label for task in self.tasks for group in task.groups))


def compare(records: list[Record], left_out: list[LeftOut], measure: Measure) -> Comparison:
    """Sorts runs into tasks and groups, and scores them."""
    comparison, curves = Comparison(measure, [], list(left_out), []), {}
    for record in records:
        try:
            curve = _usable_curve(record, measure.metric)
            if measure.score == "test" and not record.test:
                raise ConfigError("it has no closing test")
            curves[record.path] = curve
        except ConfigError as error:
            comparison.left_out.append(LeftOut(record.path, str(error)))

    usable = mark_trials([record for record in records if record.path in curves])
    for name, runs in grouped(usable, _task_name).items():
        groups = []
        for seeds in _seed_sets(runs, comparison.left_out):
            groups.append(Group(seeds, [curves[run.path] for run in seeds], measure))
        for group, label in zip(groups, labels_of([each.runs for each in groups]), strict=True):
            group.label = label
        groups.sort(key=lambda group: (group.excess, -measure.sign * group.iqm.value))
        comparison.tasks.append(task := Task(name, groups))
        _pair_up(task, comparison.warnings)
    _warn(comparison, [record for record in records if record.status == "failed"])
    return comparison


def compare_by_default(
    records: list[Record], left_out: list[LeftOut], measure: Measure
) -> Comparison:
    """By the closing tests if every run has one, and otherwise by the last evaluations."""
    by_final = compare(records, left_out, measure)
    runs = [run for task in by_final.tasks for group in task.groups for run in group.runs]
    untested = [run for run in runs if not run.test]
    if measure.metric or len(untested) == len(runs):
        return by_final
    if not untested:
        return compare(records, left_out, replace(measure, score="test"))
    by_final.warnings.append(
        f"{untested[0].path} has no closing test, so all runs are scored by their last evaluation. "
        "To leave out those without one, add --score test."
    )
    return by_final


def relabel(comparison: Comparison, wanted: Mapping[str, str]) -> None:
    """Each key is a group's label, or the path of one of its runs."""
    known = comparison.labels
    for task in comparison.tasks:
        for group in task.groups:
            if (key := key_for(group.label, group.runs, wanted)) is not None:
                group.label = wanted[key]
                known.append(key)
        if len({group.label for group in task.groups}) < len(task.groups):
            raise ConfigError(f"Two groups of {task.name} would have one label. Give each its own.")
    refuse_unknown(wanted, known, "group or run")


def _usable_curve(record: Record, metric: str | None) -> Curve:
    if record.status not in SUCCEEDED:
        state = "it failed" if record.status == "failed" else f"it is {record.status}"
        raise ConfigError(f"{state} at step {record.step:,} of {record.total_steps:,}")
    steps, values = record.logged(metric) if metric else record.evaluations()
    if metric and not len(steps):
        raise ConfigError(f"it has not logged {metric}. {suggest(metric, record.tags())}")
    if not len(steps):
        raise ConfigError("it was never evaluated in training. Score it with `rlrun eval`")
    if metric and np.isfinite(values[-1]):  # an early NaN is a figure that was not yet known
        steps, values = steps[~np.isnan(values)], values[~np.isnan(values)]
    if not np.isfinite(values).all():
        raise ConfigError(f"one of its {'values' if metric else 'evaluations'} has no finite score")
    return steps, values


def _task_name(record: Record) -> str:
    chosen = sorted(task_settings(record.settings).items())
    return " ".join([record.env, *(f"{key}={compact(value)}" for key, value in chosen)])


def _seed_sets(runs: list[Record], left_out: list[LeftOut]) -> list[list[Record]]:
    def setup(run: Record) -> str:
        return compact([run.algo, sorted((k, v) for k, v in run.settings.items() if v is not None)])

    sets = []
    for alike in grouped(runs, setup).values():
        alike = _without_picking_seeds(alike, left_out)
        # Names that each repeat another's seed tell of something outside the config.
        names = grouped(alike, lambda run: run.name)
        seeds = Counter(seed for runs in names.values() for seed in {run.seed for run in runs})
        named = all(any(seeds[run.seed] > 1 for run in runs) for runs in names.values())
        for group in names.values() if named else [alike]:
            by_seed = grouped(sorted(group, key=lambda run: run.started), lambda run: run.seed)
            for *earlier, kept in by_seed.values():
                why = f"it repeats seed {kept.seed} of {kept.path}"
                left_out.extend(LeftOut(run.path, why) for run in earlier)
            sets.append([by_seed[seed][-1] for seed in sorted(by_seed)])
    return sets


def _without_picking_seeds(runs: list[Record], left_out: list[LeftOut]) -> list[Record]:
    """The seeds on which a search has picked a set-up flatter it, so fresh ones stand alone."""
    picking = {run.seed for run in runs if run.is_trial}
    if not (fresh := [run for run in runs if run.seed not in picking]):
        return runs
    why = "a search tried these settings on its seed, and there are runs on fresh seeds"
    left_out.extend(LeftOut(run.path, why) for run in runs if run.seed in picking)
    return fresh


def _pair_up(task: Task, warnings: list[str]) -> None:
    """Where budgets differ, both are scored by the smaller, and none is interpolated."""
    pairs = list(itertools.combinations(task.groups, 2))
    if len(task.groups) > _MOST_FOR_ALL_PAIRS:
        pairs = pairs[: len(task.groups) - 1]  # the best against each other one
    for first, second in (pair for pair in pairs if pair[0].budgets == pair[1].budgets):
        limit = _common_limit(first, second)
        ours, theirs = first.last_step(limit), second.last_step(limit)
        if ours is None or theirs is None:
            warnings.append(
                f"{first.label} and {second.label} are not paired: one of them has no evaluation "
                f"by step {limit:,.0f}, where the other ends."
            )
            continue
        sides = [
            (each.measure.sign * each.scores(limit), each.excesses(limit))
            for each in (first, second)
        ]
        probability = probability_of_improvement(*feasible_first(*sides))
        task.pairs.append(Pair(first, second, (ours, theirs), probability))


def _common_limit(*groups: Group) -> float:
    budgets = [group.runs[0].total_steps for group in groups]
    ends = [g.step for g in groups if g.runs[0].status == "finished"]
    if budgets[0] == budgets[1] and max(ends, default=0) <= 1.01 * min(ends, default=0):
        return np.inf  # a budget is rounded to the number of envs
    # An evaluation falls on the first step past its due one, so allow for the same rounding.
    return 1.01 * min(*budgets, *ends)


def _warn(comparison: Comparison, failed: list[Record]) -> None:
    groups = [group for task in comparison.tasks for group in task.groups]
    if few := sum(len(group.runs) < FEWEST_SEEDS for group in groups):
        comparison.warnings.append(
            f"Too few seeds: it takes {FEWEST_SEEDS} to tell a difference from luck. Groups with "
            f"fewer: {few} of {len(groups)}."
        )
    comparison.warnings += notices_of_versions([run for group in groups for run in group.runs])
    if trials := sum(any(run.is_trial for run in group.runs) for group in groups):
        comparison.warnings.append(
            f"{trials} of the groups are trials of a search, and the best of many is flattered by "
            "being picked. Publish the winner's score on hydra.sweeper.test_seeds."
        )
    if failed:
        comparison.warnings.append(
            f"{len(failed)} failed runs are left out, which flatters any set-up that fails often."
        )
    if changed := [run for group in groups for run in group.runs if run.has_changed_eval_env]:
        comparison.warnings.append(
            f"Callbacks changed the evaluation env in {len(changed)} of the runs, so their scores "
            "may be of unlike tasks."
        )
    for task in comparison.tasks:
        if len({group.runs[0].total_steps for group in task.groups}) > 1:
            comparison.warnings.append(
                f"The groups of {task.name} trained for different numbers of steps. The table "
                "scores each at its own end; a pair is compared by its evaluations at the smaller "
                "budget."
            )
