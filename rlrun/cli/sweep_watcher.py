"""Shows a sweep's jobs as they start and end, and keeps sweep.json up to date."""

import time
from contextlib import suppress
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column

from rlrun.core.text import visible
from rlrun.errors import ConfigError
from rlrun.runs.directory import RunDirectory
from rlrun.runs.sweep import SUCCEEDED, Job, SweepDirectory
from rlrun.sweeps.search.trials import short_label, trials_of, winner_of
from rlrun.system.terminal import figure, say

_ENDED = (*SUCCEEDED, "failed", "pruned")
_IN_MANIFEST = ("number", "label", "trial", "status", "run", "score", "error")


class Watcher:
    """Follows the jobs' files, wherever the jobs run."""

    def __init__(self, sweep: SweepDirectory, manifest: dict[str, Any]) -> None:
        self._sweep, self._manifest, self.pause = sweep, manifest, 0.1
        self._jobs = {job.number: job for job in sweep.jobs()}
        self._bars: dict[int, TaskID] = {}
        self._warned: dict[str, list[int]] = {}  # the jobs that gave each warning
        console = Console()
        self._progress = Progress(
            TextColumn("{task.fields[name]}", markup=False),
            BarColumn(bar_width=16),
            TextColumn("{task.completed:,}/{task.total:,}"),
            # Only this column gives way when the terminal is narrow.
            TextColumn(
                "{task.description}", markup=False, table_column=Column(ratio=1, no_wrap=True)
            ),
            expand=True,
            console=console,
            transient=True,
            disable=not console.is_interactive,
        )
        self._overall = self._progress.add_task("", name="trials" if manifest["search"] else "jobs")
        self._draw_overall()
        self._trials_told = {
            each.number for each in trials_of(self._jobs.values()) if each.status in _ENDED
        }
        if console.is_interactive:
            self._progress.start()
        if done := sum(job.status in SUCCEEDED for job in self._jobs.values()):
            say(f"{done} of the {len(self._jobs)} jobs are done already, and stay as they are.")
        self.write_manifest("running")

    def update(self) -> bool:
        """Returns whether a job is running."""
        began, changed = time.perf_counter(), False
        for number in self._sweep.numbers():
            old = self._jobs.get(number)
            if not old or old.status not in _ENDED:
                job = self._jobs[number] = self._sweep.job(number)
                if not old or (old.status, old.attempts) != (job.status, job.attempts):
                    self._announce(job)
                changed |= job != old
                if not self._progress.disable:
                    self._draw(job)
        if changed:
            self._announce_trials()
            self._draw_overall()
            self.write_manifest("running")
        self.pause = max(0.1, 10 * (time.perf_counter() - began))
        return any(map(self._sweep.is_alive, self._jobs.values()))

    def finish(self) -> list[Job]:
        self.update()
        for job in self._jobs.values():
            if job.status == "running" and not self._sweep.is_alive(job):
                # A search does not try a failed trial again, and these settings did no wrong.
                can_go_on = self._sweep.stopping or self._manifest["search"]
                job.status = "interrupted" if can_go_on else "failed"
                job.error = f"Its worker on {job.host} was lost."
                self._sweep.write_job(job)
                self._announce(job)
        for warning, (_, *others) in self._warned.items():
            if others:
                numbers = ", ".join(map(str, sorted(others)))
                say(f"Warning: also job{'s' * (len(others) > 1)} {numbers}: {warning}", error=True)
        return list(self._jobs.values())

    def write_manifest(self, status: str) -> None:
        jobs = [{key: getattr(job, key) for key in _IN_MANIFEST} for job in self._jobs.values()]
        self._sweep.write(self._manifest | {"status": status, "jobs": jobs})

    def close(self) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def _announce(self, job: Job) -> None:
        name = f"Job {job.number}" + (f" ({short_label(job.label)})" if job.label else "")
        if job.trial is not None and job.status not in ("failed", "interrupted"):
            pass  # its trial is announced, once all its seeds have ended
        elif job.status == "running":
            say(f"{name} resumed, on {job.host}." if job.attempts > 1 else f"{name} started.")
        elif job.status == "failed":
            output = f" See {self._sweep.folder(job.number) / 'output.log'}" if job.attempts else ""
            say(f"{name} failed: {job.error}{output}", error=True)
        elif job.status != "pending":
            score = "" if job.score is None else f", scoring {figure(job.score)}"
            say(f"{name} {job.status}{score}. {job.error or ''}".rstrip())
        for warning in job.warnings:
            self._announce_warning(job, warning)

    def _announce_warning(self, job: Job, warning: str) -> None:
        """Shows a warning when the first job gives it. `finish` names the other jobs."""
        numbers = self._warned.setdefault(warning, [])
        if not numbers:
            say(f"Warning: job {job.number}: {warning}", error=True)
        if job.number not in numbers:
            numbers.append(job.number)

    def _announce_trials(self) -> None:
        for trial in trials_of(self._jobs.values()):
            if trial.status in _ENDED and trial.number not in self._trials_told:
                self._trials_told.add(trial.number)
                score = "" if trial.mean is None else f" with {figure(trial.mean)}"
                say(f"Trial {trial.number} {trial.status}{score}: {short_label(trial.label)}")

    def _draw_overall(self) -> None:
        statuses, note = [job.status for job in self._jobs.values()], ""
        total = len(statuses)
        if self._manifest["search"]:
            sweeper, trials = self._manifest["hydra"]["sweeper"], trials_of(self._jobs.values())
            statuses, total = [trial.status for trial in trials], sweeper["n_trials"]
            winner = winner_of(trials, sweeper["direction"])
            note = f"best {figure(winner.mean)}" if winner else ""
        counts = [
            f"{statuses.count(each)} {each}" for each in ("pruned", "failed") if each in statuses
        ]
        done = sum(each in _ENDED for each in statuses)
        note = ", ".join(filter(None, [note, *counts]))
        self._progress.update(self._overall, completed=done, total=total, description=note)

    def _draw(self, job: Job) -> None:
        if job.status != "running" and job.number in self._bars:
            self._progress.remove_task(self._bars.pop(job.number))
        elif job.status == "running" and job.run:
            if job.number not in self._bars:
                name = f"job {job.number}" if job.trial is None else f"trial {job.trial}"
                title, total = visible(short_label(job.label)), (job.config or {})["total_steps"]
                self._bars[job.number] = self._progress.add_task(title, total=total, name=name)
            with suppress(ConfigError, KeyError):
                run = RunDirectory(self._sweep.root / job.run).read_manifest()
                bar = self._bars[job.number]
                self._progress.update(bar, completed=run["step"], total=run["total_steps"])
