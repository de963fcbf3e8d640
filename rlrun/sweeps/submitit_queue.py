"""Follows submitit's jobs one by one, which Hydra's launcher does not.

That launcher gives up on all of them when one is lost, and leaves them queued after Ctrl-C.
"""

import getpass
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import submitit
from submitit.core.utils import UncompletedJobError

from rlrun.errors import RunError
from rlrun.runs.sweep import SUCCEEDED, Job, SweepDirectory

_POLL_SECONDS = 0.2
_LARGEST_ARRAY = 1000  # Slurm refuses one of over 1,001 jobs, unless it is set up otherwise

# submitit waits for ever on a job in these states, which may or may not run again.
_DOUBTFUL = ("PREEMPTED", "UNKNOWN")
_LONGEST_DOUBT = 120.0  # seconds between two questions about such a job

_submitting = threading.Lock()


def run_queued(
    sweep: SweepDirectory, jobs: Sequence[Job], launch: Callable[[], Sequence[Any]]
) -> list[Any]:
    """`launch` submits `jobs` in their order. Returns the results of those that were not lost."""
    results, done = [], threading.Event()
    submitted = _submit(launch)
    canceller = threading.Thread(target=_cancel_on_stop, args=[sweep, jobs, submitted, done])
    canceller.start()
    try:
        for job, handle in zip(jobs, submitted, strict=True):
            try:
                _wait_for(handle)
                results.append(handle.results()[0])
            except UncompletedJobError:
                _note_loss(sweep, job.number, handle)
    finally:
        done.set()
        canceller.join()
    if not (results or sweep.stopping or any(job.attempts for job in sweep.jobs())):
        raise RunError(f"No job could start. See the logs in {sweep.launcher}.")
    return results


def _submit(launch: Callable[[], Sequence[Any]]) -> list[Any]:
    """Hydra's launcher makes its own executor, and would wait for its jobs without handing them
    out. So they are taken from it, and it is left with none to wait for."""
    submitted: list[Any] = []
    with _submitting:
        map_array = submitit.AutoExecutor.map_array

        def taken(executor: Any, function: Any, *columns: Sequence[Any]) -> list[Any]:
            for start in range(0, len(columns[0]), _LARGEST_ARRAY):
                share = (column[start : start + _LARGEST_ARRAY] for column in columns)
                submitted.extend(map_array(executor, function, *share))
            return []

        submitit.AutoExecutor.map_array = taken
        try:
            launch()
        finally:
            submitit.AutoExecutor.map_array = map_array
    return submitted


def _wait_for(handle: Any) -> None:
    """Raises `UncompletedJobError` for a job that has left Slurm's queue without a result."""
    asked, patience = time.monotonic(), 5.0
    while not handle.done():
        time.sleep(1)
        is_doubtful = isinstance(handle, submitit.SlurmJob) and handle.state in _DOUBTFUL
        if not is_doubtful:
            asked = time.monotonic()
        elif time.monotonic() - asked > patience:
            if _has_left_the_queue(handle.job_id) and not handle.done():
                raise UncompletedJobError(handle.job_id)
            asked, patience = time.monotonic(), min(2 * patience, _LONGEST_DOUBT)


def _has_left_the_queue(job_id: str) -> bool:
    """False if Slurm does not answer."""
    command = ["squeue", f"--user={getpass.getuser()}", "--array", "--noheader", "--format=%i"]
    try:
        return job_id not in subprocess.check_output(command, text=True, timeout=60).split()
    except (OSError, subprocess.SubprocessError):
        return False


def _cancel_on_stop(
    sweep: SweepDirectory, jobs: Sequence[Job], submitted: list[Any], done: threading.Event
) -> None:
    """Jobs that are running see the request to stop by themselves, and save."""
    while not sweep.stopping:
        if done.wait(_POLL_SECONDS):
            return
    queued = [
        handle.job_id
        for job, handle in zip(jobs, submitted, strict=True)
        if isinstance(handle, submitit.SlurmJob)
        and sweep.job(job.number).status in ("pending", "interrupted")
    ]
    if queued:
        subprocess.run(["scancel", *queued], check=False)


def _note_loss(sweep: SweepDirectory, number: int, handle: Any) -> None:
    """As interrupted, since the job itself did not fail, and a resume should go on with it."""
    job = sweep.job(number)
    if job.status not in (*SUCCEEDED, "failed", "paused") and not sweep.stopping:
        job.status, job.error = "interrupted", f"It was cancelled or lost, as job {handle.job_id}."
        sweep.write_job(job)
