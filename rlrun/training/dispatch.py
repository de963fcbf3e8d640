"""Calls each callback's hooks, and keeps track of when its `on_step` is due."""

import logging
import math
import time
from typing import Any

from rlrun.core.schedules import crossings, next_multiple
from rlrun.errors import Abandoned, located
from rlrun.resuming.guard import Guard
from rlrun.training.callback import Callback
from rlrun.training.components import RunState
from rlrun.training.context import Context

log = logging.getLogger(__name__)


class Dispatcher:
    """A run's callbacks. Those of the user's run in their sandboxes."""

    def __init__(
        self, callbacks: dict[str, Callback], guards: dict[str, Guard], state: RunState
    ) -> None:
        self.callbacks = callbacks
        self.guards = guards
        self._state = state
        self.served_at = dict.fromkeys(self.callbacks, 0)  # the step of each one's last turn
        self._served_time = dict.fromkeys(self.callbacks, 0.0)
        self.watches_episodes = any(
            type(callback).on_episode is not Callback.on_episode
            for callback in self.callbacks.values()
        )

    def notify(self, name: str, hook: str, *arguments: Any) -> Any:
        """Calls a hook of one callback."""
        method = getattr(self.callbacks[name], hook)
        inherited = getattr(method, "__func__", None) is getattr(Callback, hook)
        if inherited or name not in self.guards:
            return method(*arguments)
        try:
            with self.guards[name].sandbox:
                return method(*arguments)
        except Abandoned:
            self._state.cut_short.append(f"the callback {name} hung in {hook}, which was cut short")
            raise

    def notify_all(self, hook: str, *arguments: Any) -> None:
        for name in self.callbacks:
            self.notify(name, hook, *arguments)

    def start(self, run: Context) -> None:
        self._served_time = dict.fromkeys(self.callbacks, time.monotonic())
        self.notify_all("on_start", run)

    def next_due(self, step: int) -> tuple[float, float]:
        """The next step, and the next `time.monotonic()`, at which a callback wants a turn."""
        steps, times = [math.inf], [math.inf]
        for name, callback in self.callbacks.items():
            if callback.every:
                steps.append(next_multiple(step, callback.every))
            if callback.every_seconds:
                times.append(self._served_time[name] + callback.every_seconds)
        return min(steps), min(times)

    def serve(self, run: Context) -> None:
        """Calls each `on_step` that is due."""
        step = run.step
        for name, callback in self.callbacks.items():
            waited = time.monotonic() - self._served_time[name]
            if (callback.every and crossings(self.served_at[name], step, callback.every)) or (
                callback.every_seconds and waited >= callback.every_seconds
            ):
                self.notify(name, "on_step", run)
                self._served_time[name] = time.monotonic()
            self.served_at[name] = step

    def end(self, run: Context) -> None:
        """Calls `on_end`. Evaluation goes first, so that the others see the final score."""
        for name in sorted(self.callbacks, key=lambda n: not self.callbacks[n]._ends_first):
            self.notify(name, "on_end", run)

    def close(self) -> None:
        """Calls `close`. The run's result stands by now, whatever happens here."""
        for name in reversed(self.callbacks):
            try:
                self.notify(name, "close")
            except (Exception, Abandoned) as error:
                log.warning(f"The close() of the callback {name} failed: {located(error)}.")
