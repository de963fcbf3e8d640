"""What a launcher runs for each job: it starts a job's process, and records how that ended."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.errors import ConfigError
from rlrun.runs.sweep import SUCCEEDED, Job, SweepDirectory
from rlrun.sweeps.code import code_variables
from rlrun.sweeps.workers import Setting, Worker
from rlrun.system.children import cause_of_death
from rlrun.system.lock import RunLock, wait_until_free
from rlrun.system.process import STOP_SIGNALS, TIME_IS_UP, handling_signals

_POLL_SECONDS = 0.1
_SIGKILL = 9


@dataclass(frozen=True)
class Task:
    """What a launcher calls to run a job, wherever that runs."""

    path: str
    token: str  # tells this sweep from another at the same path on another disk
    cwd: str
    launcher_kind: str
    threads: int | None = None  # a job's share of the cores, where the launcher does not say

    def __call__(self, config: Any) -> None:
        self.run(config.job)

    def run(self, number: int) -> None:
        if not self.mark.exists():
            raise self.unshared(socket.gethostname())
        sweep = SweepDirectory(Path(self.path))
        wait_until_free(sweep.folder(number))  # an earlier attempt may still be saving
        received: list[int] = []
        # submitit ignores SIGTERM. On the other it would requeue the job before that has saved.
        notices = [signal.SIGTERM, TIME_IS_UP] if self.launcher_kind.startswith("submitit") else []
        with (
            closing(RunLock(sweep.folder(number))),
            handling_signals(lambda notice, _: received.append(notice), notices),
        ):
            job = sweep.job(number)
            if not sweep.stopping and job.status not in (*SUCCEEDED, "paused"):
                self._supervise(sweep, job, is_asked_to_end=lambda: sweep.stopping or any(received))
        if sweep.job(number).status == "interrupted" and not sweep.stopping:
            self._leave_for_a_requeue(received)

    @property
    def mark(self) -> Path:
        return Path(self.path, f".{self.token}")

    def unshared(self, worker: str) -> ConfigError:
        return ConfigError(
            f"The worker {worker} does not share {Path(self.path).parents[1]} with this machine. "
            "Set root= to a folder that all of them mount at the same path."
        )

    def _leave_for_a_requeue(self, received: list[int]) -> None:
        """To return would tell submitit that the job is complete."""
        if TIME_IS_UP in received or self.launcher_kind == "submitit_local":
            signal.raise_signal(TIME_IS_UP)
        if self.launcher_kind == "submitit_slurm":
            # Slurm requeues a job that it has preempted, and not one that the user has cancelled.
            sys.exit(128 + signal.SIGTERM)

    def _supervise(
        self, sweep: SweepDirectory, job: Job, is_asked_to_end: Callable[[], bool]
    ) -> None:
        job.status, job.host, job.error, job.warnings = "running", socket.gethostname(), None, []
        job.attempts += 1
        sweep.write_job(job)
        cwd = self.cwd if Path(self.cwd).is_dir() else self.path
        output = sweep.folder(job.number) / "output.log"
        share = {"OMP_NUM_THREADS": str(self.threads)} if self.threads else {}
        setting = Setting(cwd, share | os.environ | code_variables(sweep))
        worker = Worker.take(job.backend, setting, output)
        try:
            worker.start(self.path, job.number, output)
            while not (worker.wait(_POLL_SECONDS) or is_asked_to_end()):
                pass
        finally:
            was_asked = worker.exit_code is None or is_asked_to_end()
            code = worker.release()
            if (job := sweep.job(job.number)).status == "running":
                _record_death(sweep, job, code, was_asked)


def _record_death(sweep: SweepDirectory, job: Job, code: int, was_asked: bool) -> None:
    if was_asked or -code in STOP_SIGNALS or code - 128 in STOP_SIGNALS:
        job.status = "interrupted"
    else:
        hint = ", which often means that memory ran out" if code == -_SIGKILL else ""
        job.status, job.error = "failed", f"Its process died {cause_of_death(code)}{hint}."
        if run := sweep.run_of(job):
            with suppress(ConfigError, OSError):
                run.write_manifest(run.read_manifest() | {"status": "failed", "error": job.error})
    sweep.write_job(job)
