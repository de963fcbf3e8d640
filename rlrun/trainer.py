"""The one training loop: collect to the nearest deadline, update, then call back."""

import logging
import math
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from rlrun.algos.base import Algorithm, Metrics
from rlrun.callbacks import Callback, Context, Evaluate
from rlrun.callbacks.shared import Shared
from rlrun.envs.checked import Episode
from rlrun.errors import ConfigError, Interrupted, RunError
from rlrun.loggers.base import RunInfo
from rlrun.runs.checkpoint import write_checkpoint
from rlrun.runs.directory import RunDirectory
from rlrun.schedules import crossings, next_multiple
from rlrun.state import State

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_MANIFESTS = 2.0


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
        self._manifest_time = 0.0
        self.manifest: dict[str, Any] = {}
        for callback in self._callbacks.values():
            callback.setup(self._context)

    @property
    def run_dir(self) -> Path:
        return self._shared.directory.path

    def open(self, directory: RunDirectory, config: dict[str, Any], facts: dict[str, Any]) -> None:
        """Moves into a run directory. `facts` go into run.json."""
        self._shared.directory, self._config, self._facts = directory, config, facts
        directory.write_config(config)
        self._write_manifest("running")

    def interrupt(self, signal: int) -> None:
        """Makes `learn` save and return soon. Safe to call from a signal handler."""
        self._shared.signal = signal

    def learn(self) -> None:
        """Trains to `total_steps`, rounded up to a multiple of `n_envs`."""
        shared = self._shared
        try:
            shared.recorder.start(RunInfo(self.run_dir, self._config, shared.total_steps))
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
            stack.callback(self._shared.collector.close)
            for callback in self._callbacks.values():
                stack.callback(callback.close)

    def state_dict(self) -> State:
        shared = self._shared
        return {
            "step": shared.step,
            "policy": shared.policy_state(),
            "learner": shared.policy.learner.state_dict(),
            "algorithm": self._algorithm.state_dict(),
            "buffer": shared.buffer.state_dict(),
            "exploration": shared.exploration.state_dict(),
            "callbacks": {name: cb.state_dict() for name, cb in self._callbacks.items()},
            "recorder": shared.recorder.state_dict(),
            "clock": shared.clock.state_dict(),
            "trainer": {
                "horizon": shared.horizon,
                "updated_at": self._updated_at,
                "logged_at": self._logged_at,
                "served_at": self._served_at,
                "train_metrics": self._train_metrics,
            },
        }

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
        shared = self._shared
        try:
            self._serve(episodes)
            status = "stopped" if shared.stop_reason else "running"
            status = "finished" if shared.step >= shared.total_steps else status
            if status != "running":
                # Evaluation goes first, so that the others see the final score.
                for cb in sorted(
                    self._callbacks.values(), key=lambda c: not isinstance(c, Evaluate)
                ):
                    cb.on_end(self._context)
            self._log(final=status != "running")
        except Interrupted:
            status = "running"  # what is still due at this step stays due
        if status == "running" and shared.signal:
            status = "interrupted"
        if shared.checkpoint_wanted or status != "running":
            shared.checkpoint_wanted = False
            shared.recorder.flush()
            write_checkpoint(shared.directory.checkpoint("last"), self.state_dict())
        if time.monotonic() - self._manifest_time > _SECONDS_BETWEEN_MANIFESTS:
            self._write_manifest("running")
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
        if isinstance(error, RunError | ConfigError):
            return RunError(f"Failed at step {self._shared.step:,}. {error}")
        return error

    def _end(self, status: str, error: BaseException | None = None) -> None:
        self._shared.clock.stop()
        try:
            self._write_manifest(status, error)
        finally:
            self._shared.recorder.close(status)

    def _write_manifest(self, status: str, error: BaseException | None = None) -> None:
        shared = self._shared
        kind = "" if isinstance(error, RunError) else f"{type(error).__name__}: "
        self.manifest = {
            "status": status,
            "step": shared.step,
            "total_steps": shared.total_steps,
            "episodes": shared.recorder.n_episodes,
            **({"rows_counted": shared.recorder.n_episodes} if shared.env.replays_log else {}),
            "n_updates": self._algorithm.n_updates,
            "train_seconds": round(shared.clock.train_seconds, 4),
            "wall_seconds": round(shared.clock.wall_seconds, 4),
            "best_mean_reward": None,
            "best_step": None,
            **shared.best,
            "stop_reason": shared.stop_reason if status == "stopped" else None,
            "error": f"{kind}{error}" if error else None,
            **self._facts,
        }
        shared.directory.write_manifest(self.manifest)
        self._manifest_time = time.monotonic()
