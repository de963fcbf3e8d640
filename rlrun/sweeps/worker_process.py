"""The process of a sweep's warm worker, which `rlrun.sweeps.workers` starts and talks to."""

import importlib
import io
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rlrun.backends.fast.backend import FastBackend
from rlrun.runs.sweep import SweepDirectory
from rlrun.sweeps import job_process
from rlrun.system.children import FORKS_SAFELY
from rlrun.system.garbage import settle
from rlrun.system.process import TIME_IS_UP, close_in_forks, handling_signals

_USUAL_MODULES = [
    "gymnasium.envs.classic_control",
    *(f"rlrun.loggers.{name}" for name in ("csv", "json", "tensorboard")),
]
_MODULES_OF_BACKEND = {"torch": ["rlrun.backends.torch.backend"]}


def main(backend: str) -> None:
    answers = io.FileIO(os.dup(1), "w")
    os.dup2(2, 1)
    signal.signal(TIME_IS_UP, signal.SIG_IGN)  # the parent acts on it
    if not FORKS_SAFELY:
        if request := sys.stdin.readline():
            _tell(answers, os.getpid())
            _become_job(*json.loads(request))
        return
    for module in _USUAL_MODULES + _MODULES_OF_BACKEND.get(backend, []):
        importlib.import_module(module)
    if backend == "fast":
        FastBackend.preload()
    settle()
    # A scheduler signals every process. This one stays, to tell how the job has ended.
    with handling_signals(lambda *_: None):
        while request := sys.stdin.readline():
            sys.stdout.flush()
            if not (pid := os.fork()):
                break
            _tell(answers, pid)
            _tell(answers, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        else:
            os._exit(0)  # it has nothing to save, and tidying up takes longer than a small job
    close_in_forks(answers)
    _become_job(*json.loads(request))


def _tell(answers: io.FileIO, number: int) -> None:
    with suppress(OSError):  # the parent has died, and the job will notice that too
        answers.write(f"{number}\n".encode())


def _become_job(sweep: str, number: int, output: str) -> NoReturn:
    with Path(output).open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    job_process.main(SweepDirectory(Path(sweep)), number)
    sys.exit()


if __name__ == "__main__":
    main(sys.argv[1])
