"""A search's trials, and the rungs at which those of a pruned search pause to be judged."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from rlrun.callbacks.evaluate import USUAL_PERIOD, Evaluate
from rlrun.runs.sweep import SUCCEEDED, Job
from rlrun.usercode.targets import locate

START = "start"  # the `tests` of a job that has the settings from which the search began

_BEYOND_ANY_SCORE = 1e30

RUNGS, WHOLE_RUN = (1, 2, 4), 8  # in eighths of a run


@dataclass(frozen=True)
class Trial:
    """One setting, with a job for each seed."""

    number: int
    jobs: list[Job]

    @property
    def status(self) -> str:
        """A setting that fails on some seeds has failed."""
        found = {job.status for job in self.jobs}
        if found <= set(SUCCEEDED):
            return "failed" if any(job.score is None for job in self.jobs) else "finished"
        worst = next((each for each in ("failed", "pruned", "running") if each in found), None)
        return worst or ("interrupted" if "interrupted" in found else "pending")

    @property
    def mean(self) -> float | None:
        """Of each seed's latest evaluation, if all have one."""
        scores = [job.score for job in self.jobs if job.score is not None]
        return fmean(scores) if len(scores) == len(self.jobs) and self.status != "failed" else None

    @property
    def excess(self) -> float:
        """How far its seeds are over their budgets."""
        return fmean(job.excess for job in self.jobs)

    def value(self, direction: str) -> float | None:
        """What Optuna is told, which goes by ranks: over a budget is worse than any score."""
        if self.mean is None or not self.excess:
            return self.mean
        return (1 if direction == "minimize" else -1) * _BEYOND_ANY_SCORE * (1 + self.excess)

    @property
    def rung(self) -> int | None:
        """At which it is paused, or was pruned."""
        return max((job.rung or 0 for job in self.jobs), default=0) or None

    @property
    def label(self) -> str:
        return re.sub(r"( |^)seed=\d+$", "", self.jobs[0].label)

    @property
    def settings(self) -> dict[str, str]:
        """The searched keys' values, as they would be typed."""
        return {key: value for key, value in self.jobs[0].settings.items() if key != "seed"}


def trials_of(jobs: Iterable[Job]) -> list[Trial]:
    found: dict[int, list[Job]] = {}
    for job in jobs:
        if job.trial is not None:
            found.setdefault(job.trial, []).append(job)
    return [Trial(number, found[number]) for number in sorted(found)]


def ranked(trials: Iterable[Trial], direction: str) -> list[Trial]:
    """Best first: those that finished, then those that were pruned, the latest first."""
    sign = 1 if direction == "minimize" else -1

    def place(trial: Trial) -> tuple[int, int, float]:
        if (value := trial.value(direction)) is None or trial.status not in ("finished", "pruned"):
            return 2, 0, 0
        if trial.status == "finished":
            return 0, 0, sign * value
        return 1, -(trial.rung or 0), sign * value

    return sorted(trials, key=place)


def winner_of(trials: Iterable[Trial], direction: str) -> Trial | None:
    return next((each for each in ranked(trials, direction) if each.status == "finished"), None)


def tests_of(jobs: Sequence[Job], winner: Trial) -> dict[str, list[Job]]:
    """The jobs on the test seeds: the winner's, and those of the starting settings."""
    names = {"winner": f"trial {winner.number}", START: START}
    return {name: [job for job in jobs if job.tests == tests] for name, tests in names.items()}


def short_label(label: str) -> str:
    """Optuna's suggestions have 16 digits."""
    long_number = r"(?<![\w.])-?\d+\.\d{9,}(e-?\d+)?(?![\w.])"
    return re.sub(long_number, lambda found: f"{float(found[0]):.4g}", label)


def evaluation_period(config: dict[str, Any]) -> int | None:
    """None if the run is not evaluated."""
    return next((each.get("every") or USUAL_PERIOD for each in _evaluations(config)), None)


def _evaluations(config: dict[str, Any]) -> list[dict[str, Any]]:
    specs = config["callbacks"].values()
    return [each for each in specs if issubclass(locate(each["_target_"]), Evaluate)]


def rungs_of(config: dict[str, Any]) -> dict[int, int]:
    """The step of each rung that a run has. That is its last evaluation up to there."""
    every, total = evaluation_period(config) or config["total_steps"], config["total_steps"]
    latest = {total * rung // WHOLE_RUN // every * every: rung for rung in RUNGS}
    return {rung: step for step, rung in latest.items() if step}


def aim_at_next_rung(job: Job) -> None:
    """Sets where the job pauses next. After the last rung it runs to its end."""
    assert job.config
    for each in _evaluations(job.config):  # or the one at a rung might be left out
        each["every"] = each.get("every") or USUAL_PERIOD
    later = [each for each in rungs_of(job.config).items() if each[0] > (job.rung or 0)]
    job.rung, job.pause_at = later[0] if later else (None, None)
