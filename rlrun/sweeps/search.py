"""Runs Hydra's Optuna sweeper, with one job for each trial and seed."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from hydra.core import plugins as hydra_plugins
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import OmegaConf, open_dict

from rlrun.config.files import as_text
from rlrun.config.overrides import normalize
from rlrun.errors import ConfigError, Interrupted, RunError
from rlrun.runs.files import sqlite_url
from rlrun.runs.sweep import SUCCEEDED, Job, SweepDirectory
from rlrun.sweeps.jobs import JobMaker, label_of
from rlrun.sweeps.launching import Launcher

_REPEATS = "repeats_trial"


def trial_score(jobs: Sequence[Job]) -> float | None:
    """None unless every seed has one: a setting that fails on some seeds has not won."""
    scores = [job.score for job in jobs if job.status in SUCCEEDED and job.score is not None]
    return fmean(scores) if jobs and len(scores) == len(jobs) else None


def by_trial(jobs: Sequence[Job]) -> dict[int, list[Job]]:
    trials: dict[int, list[Job]] = {}
    for job in jobs:
        if job.trial is not None:
            trials.setdefault(job.trial, []).append(job)
    return trials


class Search:
    """Runs the trials of an Optuna search, as the jobs of a sweep."""

    def __init__(
        self, sweep: SweepDirectory, plan: dict[str, Any], maker: JobMaker, launcher: Launcher
    ) -> None:
        self._sweep, self._plan, self._maker, self._launcher = sweep, plan, maker, launcher

    def run(self, settings: dict[str, Any]) -> None:
        import optuna

        place = {
            "storage": settings["storage"] or sqlite_url(self._sweep.path / "study.db"),
            "study_name": settings["study_name"] or "rlrun",
        }
        study = optuna.create_study(**place, direction=settings["direction"], load_if_exists=True)
        self._settle_open_trials(study)

        self._first_trial = len(study.trials)
        left = settings["n_trials"] - len(by_trial(self._sweep.jobs()))
        if left <= 0:
            return
        sampler = settings["sampler"]
        if sampler.get("seed") is not None:  # or a resumed study would repeat its first trials
            sampler = sampler | {"seed": sampler["seed"] + self._first_trial}
        changed = place | {"n_trials": left, "params": None, "sampler": sampler}
        setup = self._launcher.setup
        with open_dict(setup["config"]):
            setup["config"].hydra.sweeper = OmegaConf.create(as_text(settings | changed))
        sweeper: Any = hydra_plugins.Plugins.instance().instantiate_sweeper(**setup)
        sweeper.sweeper.launcher = self
        try:
            sweeper.sweep([f"{key}={values}" for key, values in self._plan["space"].items()])
        except ValueError:
            if any(trial.value is not None for trial in study.trials) or not study.trials:
                raise
            raise RunError("No trial succeeded, so there is no winner.") from None

    def launch(self, trials: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        """The sweeper takes this for its launcher."""
        first = self._first_trial + initial_job_idx
        batches = [self._add_trial(first + index, each) for index, each in enumerate(trials)]
        self._run([job for batch in batches for job in batch])
        results = []
        for batch in batches:
            score = trial_score([self._sweep.job(job.number) for job in batch])
            results.append(JobReturn(status=JobStatus.COMPLETED, _return_value=score))
        return results

    def _add_trial(self, trial: int, suggested: Sequence[str]) -> list[Job]:
        settings = self._plan["fixed"] + normalize(list(suggested), multirun=False)
        keys, jobs = list(self._plan["space"]), list[Job]()
        number = max(self._sweep.numbers(), default=0)
        for seed in [[f"++seed={seed}"] for seed in self._plan["seeds"]] or [[]]:
            number, swept = number + 1, keys + ["seed"] * len(seed)
            try:
                job = self._maker.job(number, settings + seed, swept)
            except ConfigError as error:
                label = label_of(settings + seed, swept)
                job = Job(number, label, "", None, status="failed", error=str(error))
            job.trial = trial
            jobs.append(job)
        for job in jobs:
            self._sweep.write_job(job)
        return jobs

    def _run(self, jobs: list[Job]) -> None:
        self._launcher.run([job for job in jobs if job.status == "pending"])
        if self._sweep.stopping:
            raise Interrupted  # the trials stay open

    def _settle_open_trials(self, study: Any) -> None:
        from optuna.trial import TrialState, create_trial

        self._run(self._sweep.jobs())
        ours = by_trial(self._sweep.jobs())
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            if (score := trial_score(ours.get(trial.number, []))) is not None:
                study.tell(trial.number, score)
            elif trial.number in ours:
                study.tell(trial.number, state=TrialState.FAIL)
        # Optuna was told that an interrupted trial had failed, and cannot take that back.
        repeated = {trial.user_attrs.get(_REPEATS) for trial in study.trials}
        for trial in study.get_trials(states=[TrialState.FAIL]):
            score = trial_score(ours.get(trial.number, []))
            if score is not None and trial.number not in repeated:
                settings = {"params": trial.params, "distributions": trial.distributions}
                study.add_trial(
                    create_trial(**settings, value=score, user_attrs={_REPEATS: trial.number})
                )
