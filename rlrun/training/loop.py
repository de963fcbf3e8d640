"""The one training loop: collect steps up to the nearest deadline, then update."""

import math
import time
from contextlib import nullcontext

import numpy as np

from rlrun.algos.base.algorithm import Metrics
from rlrun.core.handles import Handle, on_host
from rlrun.core.schedules import next_multiple
from rlrun.envs.episodes import Episode
from rlrun.errors import Diverged, RunError
from rlrun.experience.buffer.roles import CastBuffer
from rlrun.training.components import Components, RunState
from rlrun.usercode.targets import is_ours


class TrainingLoop:
    """Where it is paused, to log or evaluate or save, never changes what is learned."""

    def __init__(self, parts: Components, state: RunState) -> None:
        self._parts = parts
        self._state = state
        self._buffer = parts.buffer
        self._sandbox = parts.algorithm_guard.sandbox if parts.algorithm_guard else nullcontext()
        cadence = parts.algorithm.cadence(parts.buffer.n_envs)
        self.period = cadence.period
        self._learns_from_rollouts = cadence.memory <= cadence.period
        self.updated_at = 0  # the step of the latest update
        self.updated_time = parts.buffer.time  # and the buffer's time then
        self._train_metrics: Metrics = {}
        self._submit = parts.backend.submit if parts.backend.free_bytes() is not None else None

    @property
    def train_metrics(self) -> Metrics:
        """The latest that the algorithm gave. Asking for them reads any that are on a device."""
        if self._submit:
            found, self._train_metrics = self._train_metrics, {}
            self._check_finite(read := {tag: on_host(value) for tag, value in found.items()})
            self._train_metrics = read
        return self._train_metrics

    @train_metrics.setter
    def train_metrics(self, metrics: Metrics) -> None:
        self._train_metrics = metrics

    @property
    def step(self) -> int:
        """The run's one clock: env steps so far, summed over all envs."""
        return self._buffer.n_steps

    def advance(self, pause_step: int, pause_time: float, until_episode: bool) -> list[Episode]:
        """Learns until `pause_step`, the `time.monotonic()` of `pause_time`, or a signal.

        With `until_episode` it also pauses as soon as episodes have ended, and returns them.
        """
        collector, recorder = self._parts.collector, self._parts.recorder
        step, count = self.step, self._update_count()
        if self._parts.envs.reclaim(step):
            self._buffer.cut_episodes(np.arange(self._buffer.n_envs))
            self._parts.exploration.end_episodes(np.ones(self._buffer.n_envs, bool))
        while True:
            update_count = next_multiple(count, self.period)
            ahead = min(pause_step - step, update_count - count)
            if self._parts.pool:
                ahead = min(ahead, self._parts.pool.refresh(step) - step)
            episodes = collector.collect(-(-ahead // self._buffer.n_envs), until_episode)
            if episodes:
                recorder.add_episodes(episodes)
            step, count = self.step, self._update_count()
            if count >= update_count and step > self.updated_at:
                self._update(step)
            is_due = step >= pause_step or self._state.signal or time.monotonic() >= pause_time
            if is_due or (episodes and until_episode):
                self._parts.envs.rest()
                recorder.add_episodes(late := self._parts.envs.catch_up())
                return episodes + late if until_episode else []

    def metrics(self) -> Metrics:
        """A row of the log."""
        parts = self._parts
        metrics = parts.recorder.rollout_metrics() | self.train_metrics
        metrics["train/n_updates"] = parts.algorithm.n_updates
        if parts.algorithm.epsilon_greedy:
            metrics["train/eps"] = parts.exploration.epsilon(self.step)
        if isinstance(parts.buffer, CastBuffer):
            if parts.env.n_sides > 1 and len(parts.buffer.roles) > 1:
                metrics.pop("rollout/ep_rew_mean", None)  # one side's gain is the other's loss
            metrics |= parts.buffer.metrics()
        if parts.buffer.prices:
            metrics |= parts.buffer.prices.metrics()
        if regrets := parts.envs.regrets():
            metrics["rollout/cumulative_regret"] = sum(regrets)
        if parts.crew and parts.crew.restarts:
            metrics["time/restarts"] = len(parts.crew.restarts)
        if parts.env.is_log:
            metrics["rollout/rows_counted"] = parts.recorder.n_episodes
        metrics["time/episodes"] = parts.recorder.n_episodes
        metrics["time/fps"] = round(self.step / self._state.stopwatch.train_seconds, 1)
        return metrics

    def _update_count(self) -> int:
        """What updates fall due by. A rollout ends when its rows are full, steps or resets."""
        buffer = self._buffer
        return buffer.time * buffer.n_envs if self._learns_from_rollouts else buffer.n_steps

    def _update(self, step: int) -> None:
        buffer = self._buffer
        self._parts.envs.rest()
        if self._submit:
            self._submit()  # the new steps, so that a gradient step's job holds nothing else
        try:
            if buffer.prices:
                buffer.update_prices(buffer.prices)
            with self._sandbox:
                if buffer.obs_scaler or buffer.reward_scaler:
                    with buffer.updating_statistics(buffer.time - self.updated_time):
                        metrics = self._learn(step)
                else:
                    metrics = self._learn(step)
                if self._submit:
                    self._submit()
        finally:  # a resume does not repeat an update that failed half-way
            self.updated_at = step
            self.updated_time = buffer.time
        self._check_finite(metrics)
        self._train_metrics |= metrics

    def _check_finite(self, metrics: Metrics) -> None:
        """Those on a device wait until they are read."""
        try:
            diverged = [
                tag
                for tag, value in metrics.items()
                if (type(value) is float or not isinstance(value, Handle))
                and not math.isfinite(value)
            ]
        except (AttributeError, TypeError):
            raise RunError(
                "The algorithm's `update` must return a dict of single numbers, or {}."
            ) from None
        if diverged:
            raise self._divergence(diverged[0], metrics[diverged[0]])

    def _divergence(self, tag: str, value: float) -> Diverged:
        text = (
            f"Training on {self._parts.env.recipe.id} diverged: {tag} is {value}. "
            "Try a lower algo.lr, normalize.obs=true or normalize.reward=true."
        )
        if not is_ours(type(self._parts.algorithm)):
            text += " In your own loss, look for log(0), 0 / 0, or an index out of range."
        return Diverged(text)

    def _learn(self, step: int) -> Metrics:
        parts = self._parts
        if parts.algorithm_guard:  # the user's torch modules may need training mode
            with parts.policy.learner.updating():
                return parts.algorithm.update(self.updated_at, step)
        return parts.algorithm.update(self.updated_at, step)
