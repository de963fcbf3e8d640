"""Asks Optuna for a trial whenever a worker is free, and tells it how each has gone.

The jobs' files are the record. Whatever a kill has kept from the study is told to it on resume.
"""

from collections.abc import Callable
from typing import Any

import optuna
from optuna.trial import TrialState

from rlrun.config.overrides import normalize
from rlrun.errors import ConfigError, Interrupted, RunError
from rlrun.runs.sweep import Job, SweepDirectory
from rlrun.sweeps.jobs import JobMaker, label_of, settings_of
from rlrun.sweeps.launching import Launcher
from rlrun.sweeps.scheduling import Scheduler
from rlrun.sweeps.search import study as studies
from rlrun.sweeps.search.report import write_report
from rlrun.sweeps.search.space import as_arguments
from rlrun.sweeps.search.testing import add_test_jobs, starting_overrides
from rlrun.sweeps.search.trials import WHOLE_RUN, Trial, aim_at_next_rung, trials_of, winner_of

_TO_RUN = ("pending", "running")  # on Slurm, a job outlives the search that started it
_OPEN_ON_A_CLUSTER = 2  # trials, by default, where the number of workers is unknown
_STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Search:
    """Runs the trials of a search, and then its test seeds, as the jobs of a sweep."""

    def __init__(
        self,
        sweep: SweepDirectory,
        plan: dict[str, Any],
        settings: dict[str, Any],
        maker: JobMaker,
        launcher: Launcher,
    ) -> None:
        self._sweep, self._plan, self._settings = sweep, plan, settings
        self._maker, self._launcher = maker, launcher
        self._study = studies.open_study(sweep, settings)
        self._scheduler = Scheduler(sweep, launcher, launcher.workers_for(plan["sample"]["config"]))
        self._jobs = {job.number: job for job in sweep.jobs()}
        self._open: dict[int, optuna.Trial] = {}
        self._start: dict[str, Any] | None = plan["start"]  # the first trial's values
        self._grid = studies.grid_of(plan["space"], settings) if studies.is_grid(settings) else None

    def run(self) -> None:
        self._take_up_open_trials()
        self._work(self._wants_a_trial)
        trials = trials_of(self._jobs.values())
        winner = winner_of(trials, self._settings["direction"])
        if winner and not (self._open or self._fails_too_often()):
            tests = add_test_jobs(self._sweep, self._maker, self._plan, self._settings, winner)
            self._scheduler.add(tests)
            self._work(lambda: False)
        write_report(self._sweep, self._study, self._settings)
        if self._fails_too_often():
            raise RunError("Too many trials have failed for hydra.sweeper.max_failure_rate.")
        if not winner and not self._open:
            raise RunError("No trial succeeded, so there is no winner.")

    def _work(self, wants_a_trial: Callable[[], bool]) -> None:
        while True:
            self._scheduler.start_jobs()
            if self._scheduler.has_a_free_worker and wants_a_trial():
                self._begin_trial()
            elif job := self._scheduler.next_ended():
                self._jobs[job.number] = job
                if job.trial is not None:
                    self._judge(job.trial)
            else:
                break
        if self._sweep.stopping:
            raise Interrupted  # the trials stay open

    def _wants_a_trial(self) -> bool:
        settings, trials = self._settings, trials_of(self._jobs.values())
        wanted = settings["n_trials"]
        if self._grid:
            wanted = min(wanted, len(self._grid)) + (self._start not in (None, *self._grid))
        # A trial with a job that was interrupted waits for a resume, and holds no worker.
        busy = sum(
            each.number in self._open and self._scheduler.holds(each.jobs) for each in trials
        )
        most = settings["n_jobs"] or self._scheduler.n_workers or _OPEN_ON_A_CLUSTER
        return len(trials) < wanted and busy < most and not self._fails_too_often()

    def _fails_too_often(self) -> bool:
        ended = [each.status for each in trials_of(self._jobs.values()) if each.status in _STATES]
        is_telling = len(ended) >= (self._settings["n_jobs"] or _OPEN_ON_A_CLUSTER)
        allowed = self._settings["max_failure_rate"] * len(ended)
        return is_telling and ended.count("failed") > allowed

    def _begin_trial(self) -> None:
        study, settings = self._study, self._settings
        trials = study.get_trials(deepcopy=False)
        distributions = studies.distributions_of(self._plan["space"])
        study.sampler = studies.make_sampler(settings, len(trials))
        if self._start is not None and not self._jobs:
            trial = studies.ask_for(study, self._start, distributions)
        else:
            if self._grid and not any(each.state == TrialState.WAITING for each in trials):
                ours = {job.trial for job in self._jobs.values()}
                tried = [each.params for each in trials if each.number in ours]
                left = (p for p in self._grid if not any(p.items() <= t.items() for t in tried))
                study.enqueue_trial(next(left))
            trial = study.ask(distributions)
        self._open[trial.number] = trial
        self._add_missing_jobs(trial)

    def _is_start(self, number: int) -> bool:
        return self._start is not None and (not self._jobs or self._jobs[1].trial == number)

    def _add_missing_jobs(self, trial: optuna.Trial) -> None:
        is_start = self._is_start(trial.number)
        params = self._start or {} if is_start else trial.params
        suggested = normalize(as_arguments(params), multirun=False)
        overrides = starting_overrides(self._plan) if is_start else self._plan["fixed"] + suggested
        seeds = [[f"++seed={seed}"] for seed in self._plan["seeds"]] or [[]]
        for seed in seeds[len(self._trial(trial.number).jobs) :]:
            number, swept = max(self._jobs, default=0) + 1, [*params] + ["seed"] * len(seed)
            try:
                job = self._maker.job(number, overrides + seed, swept)
                if self._settings["pruner"]:
                    aim_at_next_rung(job)
            except ConfigError as error:
                job = Job(number, "", "", None, status="failed", error=str(error))
            job.settings = settings_of(suggested + seed, swept)
            job.label, job.trial = label_of(job.settings), trial.number
            self._write(job)
        self._scheduler.add(job for job in self._trial(trial.number).jobs if job.status in _TO_RUN)
        self._judge(trial.number)

    def _judge(self, number: int) -> None:
        """Once none of a trial's jobs is under way, it ends, or goes on to the next rung."""
        trial = self._trial(number)
        is_unfinished = any(job.status in (*_TO_RUN, "interrupted") for job in trial.jobs)
        if is_unfinished or self._scheduler.holds(trial.jobs) or number not in self._open:
            return
        paused = [job for job in trial.jobs if job.status == "paused"]
        value = trial.value(self._settings["direction"])
        if trial.status not in _STATES:
            rung = min(job.rung or 0 for job in paused)  # a kill may have come between two seeds
            asked = self._open[number]
            if value is not None and rung == trial.rung:
                asked.report(value, rung)
            if trial.mean is None or self._is_start(number) or not asked.should_prune():
                self._send_on([job for job in paused if job.rung == rung])
                return
        for job in paused:
            job.status = "pruned"
            if run := self._sweep.run_of(job):
                run.write_manifest(run.read_manifest() | {"status": "pruned"})
            self._write(job)
        score = value if trial.status == "finished" else None
        asked, state = self._open.pop(number), _STATES[trial.status]
        if score is not None and studies.lies_outside(asked, self._plan["space"]):
            asked.report(score, WHOLE_RUN)
            score, state = None, TrialState.PRUNED
        self._study.tell(asked, score, state)

    def _send_on(self, jobs: list[Job]) -> None:
        for job in jobs:
            job.status = "pending"
            aim_at_next_rung(job)
            self._write(job)
        self._scheduler.add(jobs)

    def _take_up_open_trials(self) -> None:
        study, ours = self._study, {job.trial for job in self._jobs.values()}
        for stored in study.get_trials(states=[TrialState.RUNNING]):
            if stored.number in ours:
                # Optuna has no public way back to a trial that another process has asked for.
                self._open[stored.number] = trial = optuna.Trial(study, stored._trial_id)
                self._add_missing_jobs(trial)
            elif not self._settings["storage"]:  # or else it may be another search's
                study.tell(stored.number, state=TrialState.FAIL)

    def _trial(self, number: int) -> Trial:
        return Trial(number, [job for job in self._jobs.values() if job.trial == number])

    def _write(self, job: Job) -> None:
        self._jobs[job.number] = job
        self._sweep.write_job(job)
