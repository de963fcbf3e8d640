"""A run's wall time, and the part of it that is not evaluation."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rlrun.core.state import State


class Stopwatch:
    """Runs between `start` and `stop`, and keeps its time across a resume."""

    def __init__(self) -> None:
        self._banked, self._evaluating = 0.0, 0.0
        self._since: float | None = None

    @property
    def wall_seconds(self) -> float:
        return self._banked + (0.0 if self._since is None else time.perf_counter() - self._since)

    @property
    def train_seconds(self) -> float:
        return self.wall_seconds - self._evaluating

    def start(self) -> None:
        self._since = time.perf_counter()

    def stop(self) -> None:
        self._banked, self._since = self.wall_seconds, None

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        began = self.wall_seconds
        try:
            yield
        finally:
            self._evaluating += self.wall_seconds - began

    def state_dict(self) -> State:
        return {"wall_seconds": self.wall_seconds, "evaluating": self._evaluating}

    def load_state_dict(self, state: State) -> None:
        self._banked, self._evaluating = state["wall_seconds"], state["evaluating"]
