"""Acts in the envs and fills the buffer. Knows no algorithm."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from rlrun.envs.batch import Envs, Step
from rlrun.envs.episodes import Episode
from rlrun.errors import Abandoned
from rlrun.experience.buffer.clock import Clock
from rlrun.experience.exploration import Exploration

_LONGEST_CALL = 0.1  # seconds; keeps signals and time limits prompt when an env is slow


class Agent(NamedTuple):
    """What a collector acts with, and where it puts the steps."""

    exploration: Exploration
    buffer: Clock  # a bare clock learns nothing, as in an evaluation
    sandbox: AbstractContextManager[None] = nullcontext()  # wraps each choice of actions


class Collector:
    """Adds steps to a buffer. This base has no envs and only moves the clock, for a run that
    learns from recorded data alone."""

    failure: BaseException | None = None  # what an env has failed with

    def __init__(self, agent: Agent) -> None:
        self._exploration, self._buffer, self._sandbox = agent

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        """Takes at least one vector step and at most `vector_steps`; `buffer.time` tells how
        many. With `until_episode` it returns as soon as an episode ends.

        If an env fails, it returns the episodes that had ended, and the next call raises."""
        self._buffer.advance(vector_steps)
        return []


class PythonCollector(Collector):
    """The loop over envs that run in Python."""

    def __init__(self, envs: Envs, agent: Agent) -> None:
        super().__init__(agent)
        self._envs, self._seen = envs, envs.view.copy()
        self._choose: Callable[[int], np.ndarray] = self._choose_in_python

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
                step = self._envs.step(actions)
            except (Exception, Abandoned) as error:
                self.failure = error
                break
            self._store(actions, step)
            episodes += step.episodes
            if (until_episode and episodes) or time.perf_counter() > deadline:
                break
        return episodes

    def _choose_in_python(self, time: int) -> np.ndarray:
        """The next actions, of shape (N, size). What the agents saw is kept for `_store`."""
        self._seen = self._envs.view.copy()  # the user's learner may keep what it is shown
        with self._sandbox:
            return self._exploration.choose(self._seen, time)

    def _store(self, actions: np.ndarray, step: Step) -> None:
        self._buffer.add(self._seen, actions, step, self._exploration.outputs)
        self._exploration.end_episodes(step.ended)
