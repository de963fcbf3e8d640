"""The one training loop: collect to the nearest deadline, update, then call back."""

import errno
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from rlrun.algos.base import Algorithm, Metrics, ReplayAlgorithm
from rlrun.bookkeeping import Bookkeeper, Home
from rlrun.callbacks.dispatch import Dispatcher
from rlrun.callbacks.shared import Shared
from rlrun.envs.checked import Episode
from rlrun.errors import ConfigError, Interrupted, RunError
from rlrun.schedules import crossings, next_multiple
from rlrun.state import State

log = logging.getLogger(__name__)

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_CHEAP_SAVE = 0.1  # seconds


class Trainer:
    """Where it pauses, to log or evaluate or save, never changes what is learned."""

    def __init__(
        self,
        algorithm: Algorithm,
        shared: Shared,
        log_every: int,
        working: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._algorithm, self.shared, self._log_every = algorithm, shared, log_every
        self._period = algorithm.cadence(shared.buffer.n_envs).period
        self._updated_at = self._logged_at = 0
        self._train_metrics: Metrics = {}
        self._ended_at: int | None = None
        self._books: Bookkeeper | None = None
        self._working, self._until, self._is_open = working, shared.total_steps, False
        self._callbacks = Dispatcher(shared)

    @property
    def run_dir(self) -> Path:
        return self.shared.directory.path

    @property
    def manifest(self) -> dict[str, Any]:
        assert self._books
        return self._books.manifest

    def open(self, home: Home) -> None:
        self.shared.directory = home.directory
        self._books = Bookkeeper(home, self.shared, lambda: self._algorithm.n_updates)

    def interrupt(self, signal: int) -> None:
        """Makes `learn` save and return soon. Safe to call from a signal handler."""
        self.shared.signal = signal

    def learn(self, until: int | None = None, keep_open: bool = False) -> None:
        """Trains to step `until` or `total_steps`, rounded up to a multiple of `n_envs`.

        Short of `total_steps`, it leaves the run as `interrupted`, or with `keep_open` as
        `running`, with its loggers started.
        """
        assert self._books
        shared = self.shared
        self._until = until or shared.total_steps
        if self._until > shared.total_steps:
            shared.total_steps = self._until
            self._books.extend(self._until, shared.horizon)
        with self._ending_on_failure(), self._working():
            status = self._begin()
            while status == "running" and shared.step < self._until:
                status = self._pause(self._advance())
            if status == "running" and keep_open:
                return self._idle()
            if status == "running":
                self._books.save(self.state_dict)
        self._end("interrupted" if status == "running" else status)
        if status in ("finished", "stopped") and self._algorithm.n_updates == 0:
            key = self._algorithm.cadence(shared.buffer.n_envs).memory_key
            key = "algo.learning_starts" if isinstance(self._algorithm, ReplayAlgorithm) else key
            log.warning(
                f"Nothing was learned: the run ended at step {shared.step:,}, before its first "
                f"update. Raise total_steps, or lower {key}."
            )

    def iteration_end(self) -> int:
        """The next step by which there is both a log row and an update."""
        step, total = self.shared.step, self.shared.total_steps
        end = next_multiple(step, max(self._log_every, self._period))
        return min(end, total) if step < total else end

    def metrics(self) -> Metrics:
        n_updates = {"train/n_updates": self._algorithm.n_updates}
        return self.shared.metrics(self._train_metrics | n_updates)

    def close(self) -> None:
        with ExitStack() as stack:
            if self._books:
                stack.callback(self._books.home.lock.close)
            stack.callback(self.shared.collector.close)
            for callback in self.shared.callbacks.values():
                stack.callback(callback.close)
            if self._is_open:
                self.learn(until=self.shared.step)

    def state_dict(self) -> State:
        return self.shared.state_dict() | {
            "algorithm": self._algorithm.state_dict(),
            "trainer": {
                "updated_at": self._updated_at,
                "logged_at": self._logged_at,
                "served_at": self._callbacks.served_at,
                "ended_at": self._ended_at,
                "train_metrics": self._train_metrics,
                "stop_reason": self.shared.stop_reason,
            },
        }

    def load_state_dict(self, state: State) -> list[str]:
        """Returns what could not be restored exactly."""
        own = state["trainer"]
        self._updated_at, self._logged_at = own["updated_at"], own["logged_at"]
        self._ended_at, self._train_metrics = own["ended_at"], own["train_metrics"]
        self._callbacks.served_at = {
            name: own["served_at"].get(name, state["step"]) for name in self.shared.callbacks
        }
        self.shared.stop_reason = own["stop_reason"]
        self._algorithm.load_state_dict(state["algorithm"])
        return self.shared.load_state_dict(state)

    def _begin(self) -> str:
        assert self._books
        shared = self.shared
        if self._is_open:
            shared.clock.start()
            return "running"
        self._is_open = True
        if stall := self._algorithm.stall(shared.horizon, shared.total_steps):
            log.warning(stall)
        self._books.write_manifest("running")
        shared.recorder.start(self.run_dir, self._books.home.config)
        shared.clock.start()
        self._callbacks.start()
        return self._pause([])

    def _idle(self) -> None:
        assert self._books
        if self.shared.save_seconds < _CHEAP_SAVE:
            self._books.save(self.state_dict)
        self.shared.clock.stop()
        self.shared.recorder.idle()
        self._books.write_manifest("running")

    def _advance(self) -> list[Episode]:
        """Collects and updates until a pause is due. Returns episodes that callbacks await."""
        shared, n_envs = self.shared, self.shared.buffer.n_envs
        due_step, pause_time = self._callbacks.next_due()
        pause_step = int(min(self._until, next_multiple(shared.step, self._log_every), due_step))
        watching = self._callbacks.watches_episodes
        while True:
            step, update_step = shared.step, next_multiple(self._updated_at, self._period)
            vector_steps = -(-(min(pause_step, update_step) - step) // n_envs)
            episodes = shared.collector.collect(vector_steps, watching)
            if episodes:
                shared.recorder.add_episodes(episodes)
            step = shared.step
            if step >= update_step:
                self._update(step)
            if episodes and watching:
                return episodes
            if step >= pause_step or shared.signal or time.monotonic() >= pause_time:
                return []

    def _update(self, step: int) -> None:
        buffer = self.shared.buffer
        if buffer.obs_scaler or buffer.reward_scaler:
            with buffer.updating_statistics((step - self._updated_at) // buffer.n_envs):
                metrics = self._algorithm.update(self._updated_at, step)
        else:
            metrics = self._algorithm.update(self._updated_at, step)
        self._updated_at = step
        for tag, value in metrics.items():
            if not math.isfinite(value):
                raise RunError(
                    f"Training on {self.shared.env.recipe.id} diverged: {tag} is {value}. "
                    "Try a lower algo.lr, normalize.obs=true or normalize.reward=true."
                )
        self._train_metrics |= metrics

    def _pause(self, episodes: list[Episode]) -> str:
        """Calls the callbacks, logs, and saves last. Returns the run's status."""
        assert self._books
        shared = self.shared
        try:
            self._callbacks.serve(episodes)
            status = "stopped" if shared.stop_reason else "running"
            status = "finished" if shared.step >= shared.total_steps else status
            shared.ending = status != "running" and self._ended_at != shared.step
            if shared.ending:
                self._callbacks.end()
                self._ended_at = shared.step
            self._log(final=shared.ending)
        except Interrupted:
            status = "running"  # what is still due at this step stays due
        if status == "running" and shared.signal:
            status = "interrupted"
        if shared.checkpoint_wanted or status != "running":
            shared.checkpoint_wanted = False
            self._books.save(self.state_dict)
        self._books.note_progress()
        return status

    def _log(self, final: bool) -> None:
        shared, step = self.shared, self.shared.step
        if final or crossings(self._logged_at, step, self._log_every):
            shared.recorder.add(self.metrics())
            self._logged_at, self._train_metrics = step, {}
        if step or final:  # what is logged before the first step joins the first row
            shared.recorder.write_row(step)

    @contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            failure, where = error, f"Failed at step {self.shared.step:,}."
            if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
                failure = RunError(f"{where} Cannot write in {self.run_dir}: {error.strerror}.")
            elif isinstance(error, RunError | ConfigError):
                failure = RunError(f"{where} {error}")
            with suppress(Exception):  # on a full disk, report the first error
                self._end("failed", failure)
            if failure is error:
                raise
            raise failure from None

    def _end(self, status: str, error: BaseException | None = None) -> None:
        assert self._books
        self._is_open = False
        self.shared.clock.stop()
        try:
            self._books.write_manifest(status, error)
        finally:
            self.shared.recorder.close(status)
