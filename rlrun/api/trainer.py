"""A run, driven from Python."""

import logging
import os
import signal
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import FrameType
from typing import Self

from rlrun.core.arguments import Count, convert
from rlrun.core.state import checksum
from rlrun.errors import RunError
from rlrun.evaluation.verdict import verdict
from rlrun.loggers.base import STEP
from rlrun.policy import Policy
from rlrun.system import shell
from rlrun.system.faults import reporting_faults
from rlrun.system.process import handling_signals
from rlrun.training.conclusion import WORTH_A_WARNING
from rlrun.training.run import Run

log = logging.getLogger(__name__)


class _SavedPolicy:
    """Notices weights that the program has set since the trainer last returned."""

    def __init__(self, run: Run) -> None:
        self._policy = run.parts.policy
        self.is_trusted = True
        self._checksum: int | None = None  # None until the first checkpoint
        if run.manifest["checkpoint_step"] is not None:
            self.note()

    def note(self) -> None:
        self._checksum = checksum(self._policy.state_dict())

    def is_stale(self) -> bool:
        return self.is_trusted and self._checksum != checksum(self._policy.state_dict())


def _close(run: Run, saved_policy: _SavedPolicy, owner: int) -> None:
    if os.getpid() == owner:  # a forked child runs the finalizers too, as it exits
        with closing(run):
            if saved_policy.is_stale():
                run.save_changed_policy()


class Trainer:
    """`Config.build` or `rlrun.resume` makes one. It holds its run directory until it is closed or
    collected."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._saved_policy = _SavedPolicy(run)
        self._closer = weakref.finalize(self, _close, run, self._saved_policy, os.getpid())
        _IDLE[self.run_dir.resolve()] = self

    @property
    def run_dir(self) -> Path:
        """The run directory."""
        return self._run.run_dir

    @property
    def step(self) -> int:
        """Env steps so far, summed over all envs."""
        return self._run.step

    @property
    def done(self) -> bool:
        """Whether the run has reached `total_steps`, or a callback has stopped it."""
        return self._run.manifest["status"] in ("finished", "stopped")

    @property
    def policy(self) -> Policy:
        """The policy as it is now. It changes as training goes on."""
        return self._run.parts.policy

    def train(self) -> dict[str, float]:
        """One iteration: `log_every` steps, or one rollout if that is longer. Returns the latest
        value of every metric."""
        return self._train(self._run.iteration_end(), keep_open=True)

    def learn(self, steps: int | None = None) -> dict[str, float]:
        """Trains to `total_steps`, or for `steps` more, and saves. Returns what `train` does."""
        until = None if steps is None else self.step + convert(steps, Count, "steps")
        return self._train(until, keep_open=False)

    def close(self) -> None:
        """Saves what is unsaved, and frees the envs and the run directory."""
        self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _train(self, until: int | None, keep_open: bool) -> dict[str, float]:
        run, state = self._run, self._run.state
        if not self._closer.alive:
            resume = f"`rlrun resume {shell.quote(self.run_dir)}`, or rlrun.resume"
            raise RunError(f"This trainer has failed or is closed. To go on: {resume}")
        if until or not self.done:
            state.stop_reason = state.signal = None
            _IDLE.pop(self.run_dir.resolve(), None)
            try:
                with self._saving_on_ctrl_c(), reporting_faults(owns_process=False):
                    run.learn(until, keep_open)
            except BaseException:
                self._saved_policy.is_trusted = False  # its memory may hold half an update
                self.close()
                raise
            self._saved_policy.note()
            _IDLE[self.run_dir.resolve()] = self
            if state.signal:
                raise KeyboardInterrupt
            if self.done:
                self._tell_verdict()
        test = run.manifest["test"] or {}
        tested = {f"test/{name}": value for name, value in test.items() if type(value) is float}
        return run.parts.recorder.latest | run.loop.metrics() | tested | {STEP: self.step}

    def _tell_verdict(self) -> None:
        for line in verdict(self._run.manifest):
            log.info(line)
        level = logging.WARNING if self.step >= WORTH_A_WARNING else logging.INFO
        for finding in self._run.manifest["findings"]:
            log.log(level, finding["message"])

    @contextmanager
    def _saving_on_ctrl_c(self) -> Iterator[None]:
        """Leaves alone a handler that the program has set."""
        usual = signal.default_int_handler
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not usual:
            yield
            return

        def handle(number: int, _: FrameType | None) -> None:
            signal.signal(number, usual)  # a second one does not wait
            self._run.interrupt(number)

        with handling_signals(handle, [signal.SIGINT]):
            yield


_IDLE: weakref.WeakValueDictionary[Path, Trainer] = weakref.WeakValueDictionary()


def close_idle_trainer(directory: Path) -> None:
    """A notebook's earlier trainer still holds the run, which its user now wants to resume."""
    if trainer := _IDLE.pop(directory.resolve(), None):
        trainer.close()
