"""Keeps a launcher's workers busy with jobs that come a few at a time."""

import queue
import threading
from collections.abc import Iterable

from rlrun.runs.sweep import Job, SweepDirectory
from rlrun.sweeps.launching import Launcher
from rlrun.system.lock import wait_until_free


class Scheduler:
    """Runs the jobs with the lowest numbers first. `n_workers` is None where a cluster decides."""

    def __init__(self, sweep: SweepDirectory, launcher: Launcher, n_workers: int | None) -> None:
        self._sweep, self._launcher, self.n_workers = sweep, launcher, n_workers
        self._waiting: dict[int, Job] = {}
        self._running: set[int] = set()
        self._ended: queue.SimpleQueue[tuple[int, BaseException | None]] = queue.SimpleQueue()

    @property
    def has_a_free_worker(self) -> bool:
        is_full = self.n_workers is not None and len(self._running) >= self.n_workers
        return not (is_full or self._sweep.stopping)

    def holds(self, jobs: Iterable[Job]) -> bool:
        """Whether any of them is waiting or running."""
        return any(job.number in self._waiting or job.number in self._running for job in jobs)

    def add(self, jobs: Iterable[Job]) -> None:
        self._waiting |= {job.number: job for job in jobs}

    def start_jobs(self) -> None:
        while self._waiting and self.has_a_free_worker:
            job = self._waiting.pop(min(self._waiting))
            self._running.add(job.number)
            threading.Thread(target=self._run, args=[job], daemon=True).start()

    def next_ended(self) -> Job | None:
        """Waits for a job to end, and returns its record. None if no job is running."""
        if not self._running:
            return None
        number, error = self._ended.get()
        self._running.remove(number)
        if error:
            raise error
        return self._sweep.job(number)

    def _run(self, job: Job) -> None:
        try:
            if job.status == "running":  # since before this search was resumed
                wait_until_free(self._sweep.folder(job.number))
            else:
                self._launcher.run_one(job, self.n_workers)
        except BaseException as error:
            self._ended.put((job.number, error))
        else:
            self._ended.put((job.number, None))
