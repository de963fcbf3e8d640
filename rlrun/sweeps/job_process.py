"""The process of one job of a sweep: it starts its run, or resumes it."""

import logging
import signal
import threading
from contextlib import ExitStack, closing

from rlrun.assemble.resuming import resume
from rlrun.assemble.training import assemble
from rlrun.config.trust import trusting
from rlrun.errors import summary
from rlrun.runs.directory import RunDirectory
from rlrun.runs.sweep import SUCCEEDED, Job, SweepDirectory
from rlrun.sweeps.reopening import config_of, has_finished
from rlrun.system.children import when_untied
from rlrun.system.faults import reporting_faults
from rlrun.system.lock import RunLock, wait_until_free
from rlrun.system.process import hiding_arguments, signal_main_thread
from rlrun.system.terminal import report, show_notices
from rlrun.training.foreground import train

_MOST_WARNINGS = 5


class _Warnings(logging.Handler):
    def __init__(self, job: Job) -> None:
        super().__init__(logging.WARNING)
        self._found = job.warnings

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._found) < _MOST_WARNINGS:
            self._found.append(record.getMessage())


def _work(sweep: SweepDirectory, job: Job, claiming: threading.Lock) -> None:
    if run := sweep.run_of(job):
        wait_until_free(run.path)
    config = config_of(sweep, job)
    if not (run and has_finished(sweep, job, config)):
        with ExitStack() as stack:
            with claiming:  # a directory that is not on record would be claimed twice
                if run:
                    training = resume(run, stack.enter_context(closing(RunLock(run.path))), config)
                else:
                    origin = {"command": job.command, "trial": job.trial} | sweep.origin(job)
                    training = assemble(config, root=sweep.root, origin=origin)
                job.run, job.changes = training.run_dir.name, []
                sweep.write_job(job)
            train(training, until=job.pause_at)
    run = RunDirectory(sweep.root / str(job.run))
    job.status = run.read_manifest()["status"]
    if job.status == "interrupted" and job.pause_at and run.last_evaluated_step() >= job.pause_at:
        job.status = "paused"
    job.score = run.final_score() if job.status in (*SUCCEEDED, "paused") else None
    if job.score is not None and "best_excess" in (manifest := run.read_manifest()):
        job.score, job.excess = manifest["best_mean_reward"], manifest["best_excess"]


def main(sweep: SweepDirectory, number: int) -> None:
    job, claiming = sweep.job(number), threading.Lock()
    show_notices(logger := logging.getLogger("rlrun"))
    logger.addHandler(_Warnings(job))

    def save_and_end() -> None:
        with claiming:
            signal_main_thread(signal.SIGTERM)

    when_untied(save_and_end)
    try:
        command = ["resume", str(sweep.path), *job.changes]  # for run.json
        with hiding_arguments(command), reporting_faults(owns_process=True), trusting():
            _work(sweep, job, claiming)
    except Exception as error:
        report(error)
        job.status, job.error = "failed", summary(error)
    sweep.write_job(job)
