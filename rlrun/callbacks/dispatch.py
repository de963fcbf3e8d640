"""Calls each callback's hooks when they are due."""

import logging
import math
import time

from rlrun.callbacks.base import Callback, Context
from rlrun.callbacks.evaluate import Evaluate
from rlrun.callbacks.shared import Shared
from rlrun.envs.checked import Episode
from rlrun.errors import Abandoned, located
from rlrun.schedules import crossings, next_multiple

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, shared: Shared) -> None:
        self._shared, self._callbacks, self._run = shared, shared.callbacks, Context(shared)
        self.served_at = dict.fromkeys(self._callbacks, 0)  # the step of each one's last turn
        self._served_time = dict.fromkeys(self._callbacks, 0.0)
        self.watches_episodes = any(
            type(callback).on_episode is not Callback.on_episode
            for callback in self._callbacks.values()
        )
        evaluates = any(isinstance(each, Evaluate) for each in self._callbacks.values())
        self.runs_users_code = bool(shared.guards) or (evaluates and bool(shared.collector.envs))
        shared.notify_all("setup", self._run)

    def start(self) -> None:
        self._served_time = dict.fromkeys(self._callbacks, time.monotonic())
        self._shared.notify_all("on_start", self._run)

    def next_due(self) -> tuple[float, float]:
        """The next step, and the next `time.monotonic()`, at which a callback wants a turn."""
        steps, times = [math.inf], [math.inf]
        for name, callback in self._callbacks.items():
            if callback.every:
                steps.append(next_multiple(self._run.step, callback.every))
            if callback.every_seconds:
                times.append(self._served_time[name] + callback.every_seconds)
        return min(steps), min(times)

    def serve_episodes(self, episodes: list[Episode]) -> None:
        for episode in episodes:
            self._shared.notify_all("on_episode", self._run, episode)

    def serve(self) -> None:
        step = self._run.step
        for name, callback in self._callbacks.items():
            waited = time.monotonic() - self._served_time[name]
            if (callback.every and crossings(self.served_at[name], step, callback.every)) or (
                callback.every_seconds and waited >= callback.every_seconds
            ):
                self._shared.notify(name, "on_step", self._run)
                self._served_time[name] = time.monotonic()
            self.served_at[name] = step

    def end(self) -> None:
        """Evaluation goes first, so that the others see the final score."""
        for name in sorted(
            self._callbacks, key=lambda n: not isinstance(self._callbacks[n], Evaluate)
        ):
            self._shared.notify(name, "on_end", self._run)

    def close(self) -> None:
        """The run's result stands by now, whatever happens here."""
        for name in reversed(self._callbacks):
            try:
                self._shared.notify(name, "close")
            except (Exception, Abandoned) as error:
                log.warning(f"The close() of the callback {name} failed: {located(error)}.")
