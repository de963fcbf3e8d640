"""The one training loop: collect to the nearest deadline, update, then call back."""

import errno
import logging
import math
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from rlrun.algos.base import Algorithm, Metrics
from rlrun.bookkeeping import Bookkeeper, Home
from rlrun.callbacks import Callback, Context, Evaluate
from rlrun.callbacks.shared import Shared
from rlrun.envs.checked import Episode
from rlrun.errors import ConfigError, Interrupted, RunError
from rlrun.schedules import crossings, next_multiple
from rlrun.state import State

log = logging.getLogger(__name__)

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class Trainer:
    """Where it pauses, to log or evaluate or save, never changes what is learned."""

    def __init__(self, algorithm: Algorithm, shared: Shared, log_every: int) -> None:
        self._algorithm, self._shared, self._log_every = algorithm, shared, log_every
        self._context, self._callbacks = Context(shared), shared.callbacks
        self._period = algorithm.cadence(shared.buffer.n_envs).period
        self._updated_at = self._logged_at = 0
        self._served_at = dict.fromkeys(self._callbacks, 0)
        self._served_time = dict.fromkeys(self._callbacks, 0.0)
        self._watch_episodes = any(
            type(callback).on_episode is not Callback.on_episode
            for callback in self._callbacks.values()
        )
        self._train_metrics: Metrics = {}
        self._ended_at: int | None = None
        self._books: Bookkeeper | None = None
        for callback in self._callbacks.values():
            callback.setup(self._context)

    @property
    def run_dir(self) -> Path:
        return self._shared.directory.path

    @property
    def manifest(self) -> dict[str, Any]:
        assert self._books
        return self._books.manifest

    def open(self, home: Home) -> None:
        self._shared.directory = home.directory
        self._books = Bookkeeper(home, self._shared, lambda: self._algorithm.n_updates)

    def interrupt(self, signal: int) -> None:
        """Makes `learn` save and return soon. Safe to call from a signal handler."""
        self._shared.signal = signal

    def learn(self) -> None:
        """Trains to `total_steps`, rounded up to a multiple of `n_envs`."""
        assert self._books
        shared = self._shared
        try:
            shared.recorder.start(self.run_dir, self._books.home.config)
            shared.clock.start()
            self._served_time = dict.fromkeys(self._callbacks, time.monotonic())
            for callback in self._callbacks.values():
                callback.on_start(self._context)
            status = self._pause([])
            while status == "running":
                status = self._pause(self._advance())
        except BaseException as error:
            failure = self._located(error)
            with suppress(Exception):  # on a full disk, report the first error
                self._end("failed", failure)
            if failure is error:
                raise
            raise failure from None
        self._end(status)
        if status != "interrupted" and self._algorithm.n_updates == 0:
            log.warning(
                f"Nothing was learned: the run ended at step {shared.step:,}, before its first "
                "update. Raise total_steps, or lower algo.learning_starts or algo.n_steps."
            )

    def close(self) -> None:
        with ExitStack() as stack:
            if self._books:
                stack.callback(self._books.home.lock.release)
            stack.callback(self._shared.collector.close)
            for callback in self._callbacks.values():
                stack.callback(callback.close)

    def state_dict(self) -> State:
        return self._shared.state_dict() | {
            "algorithm": self._algorithm.state_dict(),
            "trainer": {
                "updated_at": self._updated_at,
                "logged_at": self._logged_at,
                "served_at": self._served_at,
                "ended_at": self._ended_at,
                "train_metrics": self._train_metrics,
                "stop_reason": self._shared.stop_reason,
            },
        }

    def load_state_dict(self, state: State) -> list[str]:
        """Returns what could not be restored exactly."""
        own = state["trainer"]
        self._updated_at, self._logged_at = own["updated_at"], own["logged_at"]
        self._ended_at, self._train_metrics = own["ended_at"], own["train_metrics"]
        self._served_at = {
            name: own["served_at"].get(name, state["step"]) for name in self._callbacks
        }
        self._shared.stop_reason = own["stop_reason"]
        self._algorithm.load_state_dict(state["algorithm"])
        return self._shared.load_state_dict(state)

    def _advance(self) -> list[Episode]:
        """Collects and updates until a pause is due. Returns episodes that callbacks await."""
        shared, n_envs = self._shared, self._shared.buffer.n_envs
        pause_step, pause_time = self._next_pause()
        while True:
            step, update_step = shared.step, next_multiple(self._updated_at, self._period)
            vector_steps = -(-(min(pause_step, update_step) - step) // n_envs)
            episodes = shared.collector.collect(vector_steps, self._watch_episodes)
            if episodes:
                shared.recorder.add_episodes(episodes)
            step = shared.step
            if step >= update_step:
                self._update(step)
            if episodes and self._watch_episodes:
                return episodes
            if step >= pause_step or shared.signal or time.monotonic() >= pause_time:
                return []

    def _next_pause(self) -> tuple[int, float]:
        step = self._shared.step
        steps, times = [self._shared.total_steps, next_multiple(step, self._log_every)], [math.inf]
        for name, callback in self._callbacks.items():
            if callback.every:
                steps.append(next_multiple(step, callback.every))
            if callback.every_seconds:
                times.append(self._served_time[name] + callback.every_seconds)
        return int(min(steps)), min(times)

    def _update(self, step: int) -> None:
        buffer = self._shared.buffer
        if buffer.obs_scaler or buffer.reward_scaler:
            with buffer.updating_statistics((step - self._updated_at) // buffer.n_envs):
                metrics = self._algorithm.update(self._updated_at, step)
        else:
            metrics = self._algorithm.update(self._updated_at, step)
        self._updated_at = step
        for tag, value in metrics.items():
            if not math.isfinite(value):
                raise RunError(
                    f"Training on {self._shared.env.recipe.id} diverged: {tag} is {value}. "
                    "Try a lower algo.lr, normalize.obs=true or normalize.reward=true."
                )
        self._train_metrics |= metrics

    def _pause(self, episodes: list[Episode]) -> str:
        """Calls the callbacks, logs, and saves last. Returns the run's status."""
        assert self._books
        shared = self._shared
        try:
            self._serve(episodes)
            status = "stopped" if shared.stop_reason else "running"
            status = "finished" if shared.step >= shared.total_steps else status
            shared.ending = status != "running" and self._ended_at != shared.step
            if shared.ending:
                # Evaluation goes first, so that the others see the final score.
                for each in sorted(self._callbacks.values(), key=_is_not_evaluation):
                    each.on_end(self._context)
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

    def _serve(self, episodes: list[Episode]) -> None:
        step = self._shared.step
        for episode in episodes:
            for callback in self._callbacks.values():
                callback.on_episode(self._context, episode)
        for name, callback in self._callbacks.items():
            waited = time.monotonic() - self._served_time[name]
            if (callback.every and crossings(self._served_at[name], step, callback.every)) or (
                callback.every_seconds and waited >= callback.every_seconds
            ):
                callback.on_step(self._context)
                self._served_time[name] = time.monotonic()
            self._served_at[name] = step

    def _log(self, final: bool) -> None:
        shared, step = self._shared, self._shared.step
        if final or crossings(self._logged_at, step, self._log_every):
            metrics = shared.recorder.rollout_metrics() | self._train_metrics
            metrics["train/n_updates"] = self._algorithm.n_updates
            if shared.epsilon_greedy:
                metrics["train/eps"] = shared.exploration.epsilon(step)
            if shared.collector.envs and (regrets := shared.collector.envs.regrets()):
                metrics["rollout/cumulative_regret"] = sum(regrets)
            if shared.env.replays_log:
                metrics["rollout/rows_counted"] = shared.recorder.n_episodes
            metrics["time/episodes"] = shared.recorder.n_episodes
            metrics["time/fps"] = round(step / shared.clock.train_seconds, 1)
            shared.recorder.add(metrics)
            self._logged_at, self._train_metrics = step, {}
        if step or final:  # what is logged before the first step joins the first row
            shared.recorder.write_row(step)

    def _located(self, error: BaseException) -> BaseException:
        where = f"Failed at step {self._shared.step:,}."
        if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
            return RunError(f"{where} Cannot write in {self.run_dir}: {error.strerror}.")
        return RunError(f"{where} {error}") if isinstance(error, RunError | ConfigError) else error

    def _end(self, status: str, error: BaseException | None = None) -> None:
        assert self._books
        self._shared.clock.stop()
        try:
            self._books.write_manifest(status, error)
        finally:
            self._shared.recorder.close(status)


def _is_not_evaluation(callback: Callback) -> bool:
    return not isinstance(callback, Evaluate)
