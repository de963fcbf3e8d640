"""Shows a sweep's jobs as they start and end, and keeps sweep.json up to date."""

import time
from contextlib import suppress
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from rlrun.cli.output import figure, say
from rlrun.cli.sweep_summary import short_label
from rlrun.core.text import visible
from rlrun.errors import ConfigError
from rlrun.runs.directory import RunDirectory
from rlrun.runs.sweep import SUCCEEDED, Job, SweepDirectory

_ENDED = (*SUCCEEDED, "failed")
_IN_MANIFEST = ("number", "label", "trial", "status", "run", "score", "error")


class Watcher:
    """Follows the jobs' files, wherever the jobs run."""

    def __init__(self, sweep: SweepDirectory, manifest: dict[str, Any]) -> None:
        self._sweep, self._manifest, self.pause = sweep, manifest, 0.1
        self._jobs = {job.number: job for job in sweep.jobs()}
        self._bars: dict[int, TaskID] = {}
        console = Console()
        self._progress = Progress(
            BarColumn(),
            TextColumn("{task.completed:,}/{task.total:,}"),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            disable=not console.is_interactive,
        )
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
            self.write_manifest("running")
        self.pause = max(0.1, 10 * (time.perf_counter() - began))
        return any(map(self._sweep.is_alive, self._jobs.values()))

    def finish(self) -> list[Job]:
        self.update()
        for job in self._jobs.values():
            if job.status == "running" and not self._sweep.is_alive(job):
                job.status = "interrupted" if self._sweep.stopping else "failed"
                job.error = f"Its worker on {job.host} was lost."
                self._sweep.write_job(job)
                self._announce(job)
        return list(self._jobs.values())

    def write_manifest(self, status: str) -> None:
        jobs = [{key: getattr(job, key) for key in _IN_MANIFEST} for job in self._jobs.values()]
        self._sweep.write(self._manifest | {"status": status, "jobs": jobs})

    def close(self) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def _announce(self, job: Job) -> None:
        name = f"Job {job.number}" + (f" ({short_label(job.label)})" if job.label else "")
        if job.status == "running":
            say(f"{name} resumed, on {job.host}." if job.attempts > 1 else f"{name} started.")
        elif job.status == "failed":
            output = f" See {self._sweep.folder(job.number)}/output.log" if job.attempts else ""
            say(f"{name} failed: {job.error}{output}", error=True)
        elif job.status != "pending":
            score = "" if job.score is None else f", scoring {figure(job.score)}"
            say(f"{name} {job.status}{score}. {job.error or ''}".rstrip())
        for warning in job.warnings:
            say(f"Warning: job {job.number}: {warning}", error=True)

    def _draw(self, job: Job) -> None:
        if job.status != "running" and job.number in self._bars:
            self._progress.remove_task(self._bars.pop(job.number))
        elif job.status == "running" and job.run:
            if job.number not in self._bars:
                title = visible(f"job {job.number}  {short_label(job.label)}")
                self._bars[job.number] = self._progress.add_task(title)
            with suppress(ConfigError, KeyError):
                run = RunDirectory(self._sweep.root / job.run).read_manifest()
                bar = self._bars[job.number]
                self._progress.update(bar, completed=run["step"], total=run["total_steps"])
