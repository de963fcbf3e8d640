"""Acts in the envs and fills the buffer. Knows no algorithm."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from rlrun.core.state import State
from rlrun.envs.batch import Envs, Step
from rlrun.envs.episodes import Episode
from rlrun.errors import Abandoned, located
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.exploration import Exploration

_LONGEST_CALL = 0.1  # seconds; keeps signals and time limits prompt when an env is slow


class Collector(Protocol):
    """Takes steps in a run's training envs, and adds them to the buffer."""

    @property
    def envs(self) -> Envs | None:
        """None if they are compiled, or if there are none."""

    @property
    def failure(self) -> BaseException | None:
        """What an env has failed with."""

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        """Takes at least one vector step and at most `vector_steps`; `buffer.time` tells how
        many. With `until_episode` it returns as soon as an episode ends.

        If an env fails, it returns the episodes that had ended, and the next call raises."""

    def states(self) -> list[State]:
        """What `restore` needs."""

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        """For each env: whether a new episode had to begin, and what is not as it was."""

    def close(self) -> None: ...


class PythonCollector:
    """`acting` wraps each choice of actions."""

    def __init__(
        self,
        envs: Envs,
        exploration: Exploration,
        buffer: Buffer,
        acting: AbstractContextManager[None],
    ) -> None:
        self.envs, self._exploration, self._buffer = envs, exploration, buffer
        self._acting = acting
        self._seen = envs.view.copy()
        self._choose: Callable[[int], np.ndarray] = self._choose_in_python
        self.failure: BaseException | None = None

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        if self.failure:
            raise self.failure
        episodes: list[Episode] = []
        buffer = self._buffer
        deadline = time.perf_counter() + _LONGEST_CALL
        for _ in range(vector_steps):
            if buffer.n_resets:
                self._exploration.follow_clock(buffer.time, buffer.n_steps)
            actions = self._choose(buffer.time)
            try:
                step = self.envs.step(actions)
            except (Exception, Abandoned) as error:
                self.failure = error
                break
            self._store(actions, step)
            episodes += step.episodes
            if (until_episode and episodes) or time.perf_counter() > deadline:
                break
        return episodes

    def states(self) -> list[State]:
        if not self.failure:
            try:
                return self.envs.states()
            except (Exception, Abandoned) as error:
                self.failure = error
        return [lost_to(self.failure)] * self._buffer.n_envs

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        return self.envs.restore(states, step)

    def close(self) -> None:
        self.envs.close()

    def _choose_in_python(self, time: int) -> np.ndarray:
        """The next actions, of shape (N, size). What the agents saw is kept for `_store`."""
        self._seen = self.envs.view.copy()
        with self._acting:
            return self._exploration.choose(self._seen, time)

    def _store(self, actions: np.ndarray, step: Step) -> None:
        self._buffer.add(self._seen, actions, step)
        self._exploration.end_episodes(step.ended)


def lost_to(failure: BaseException) -> State:
    """The state of an env that has failed, which a resume replaces with a new episode. What was
    learned is whole, since a step reaches the buffer only once it is complete."""
    if isinstance(failure, Abandoned):
        return {"lost": "it hung after the signal"}
    return {"lost": f"it failed with {located(failure)}"}


class IdleCollector:
    """For a run that learns from recorded data alone. It only moves the buffer's clock."""

    envs = failure = None

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        self._buffer.advance(vector_steps)
        return []

    def states(self) -> list[State]:
        return []

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        return []

    def close(self) -> None:
        pass
