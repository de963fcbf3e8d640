"""Warm workers: processes that have done rlrun's imports, and fork a new process for each job.

A worker runs none of the user's code and no job itself, so each job starts from the same state.
It reads a line for each job, and answers with that job's process id and then its exit code.
Where forking is not safe, a worker turns into its one job.
"""

import atexit
import json
import subprocess
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rlrun.system.children import Lines, kill, start_tied

_SECONDS_TO_SAVE = 600.0

_idle: defaultdict[str | None, list["Worker"]] = defaultdict(list)  # by backend


class Setting(NamedTuple):
    """What a process inherits: its working directory and its environment variables."""

    cwd: str
    variables: dict[str, str]


class Worker:
    """Runs one job at a time for the given backend. If it cannot start, `output` says why."""

    def __init__(self, backend: str | None, setting: Setting, output: Path) -> None:
        self._backend = backend
        self._setting = setting
        with output.open("ab") as errors:
            self._process = start_tied(
                ["rlrun.sweeps.worker_process", backend or ""],
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                cwd=setting.cwd,
                env=setting.variables,
            )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._answers = self._process.stdin, Lines(self._process.stdout)
        self._job_pid: int | None = None
        self.exit_code: int | None = None  # of the latest job, once that has ended

    @staticmethod
    def take(backend: str | None, setting: Setting, output: Path) -> "Worker":
        """An idle worker that was started in just this way, or else a new one."""
        with suppress(IndexError):  # threads share the list, so it is not looked at first
            worker = _idle[backend].pop()
            if worker._setting == setting and worker._process.poll() is None:
                return worker
            worker._close()
        return Worker(backend, setting, output)

    def start(self, sweep: str, number: int, output: Path) -> None:
        self._job_pid = self.exit_code = None
        with suppress(OSError):  # `wait` will find that the worker has died
            self._requests.write(json.dumps([sweep, number, str(output)]).encode() + b"\n")

    def wait(self, seconds: float) -> bool:
        """Returns whether the job has ended."""
        while self.exit_code is None and (answer := self._answers.next(seconds)) is not None:
            # A job keeps this pipe open too, so it runs on undisturbed if only its worker dies.
            if not answer:
                self.exit_code = self._process.wait()
            elif self._job_pid is None:
                self._job_pid = int(answer)
            else:
                self.exit_code = int(answer)
        return self.exit_code is not None

    def release(self) -> int:
        """Returns the job's exit code. The worker is kept, unless the job has to be ended first."""
        if (code := self.exit_code) is not None:
            _idle[self._backend].append(self)
            return code
        # The job saves and ends by itself, unless native code has hung with Python's lock held.
        self._requests.close()
        while not self.wait(_SECONDS_TO_SAVE):
            kill(self._job_pid or self._process.pid)
        self._close()
        assert self.exit_code is not None
        return self.exit_code

    def _close(self) -> None:
        self._requests.close()
        self._process.wait()


@atexit.register
def _close_idle_workers() -> None:
    for workers in _idle.values():
        while workers:
            workers.pop()._close()
