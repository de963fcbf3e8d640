"""Acts in the envs and fills the buffer. Knows no algorithm."""

import time
from typing import Protocol

from rlrun.envs.checked import Episode
from rlrun.envs.vector import Envs
from rlrun.experience.buffer import Buffer
from rlrun.experience.exploration import Exploration
from rlrun.state import State

_LONGEST_CALL = 0.1  # seconds; keeps signals and time limits prompt when an env is slow


class Collector(Protocol):
    @property
    def envs(self) -> Envs | None:
        """None if they are compiled."""

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        """Takes at least one vector step and at most `vector_steps`; `buffer.time` tells how
        many. With `until_episode` it returns as soon as an episode ends."""

    def states(self) -> list[State]:
        """One for each env."""

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        """For each env: whether a new episode had to begin, and what is not as it was."""

    def close(self) -> None: ...


class PythonCollector:
    def __init__(self, envs: Envs, exploration: Exploration, buffer: Buffer) -> None:
        self.envs, self._exploration, self._buffer = envs, exploration, buffer

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        episodes: list[Episode] = []
        deadline = time.perf_counter() + _LONGEST_CALL
        for _ in range(vector_steps):
            view = self.envs.view
            actions = self._exploration.choose(view, self._buffer.time)
            step = self.envs.step(actions)
            self._buffer.add(view, actions, step)
            self._exploration.end_episodes(step.ended)
            episodes += step.episodes
            if (until_episode and episodes) or time.perf_counter() > deadline:
                break
        return episodes

    def states(self) -> list[State]:
        return self.envs.states()

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        return self.envs.restore(states, step)

    def close(self) -> None:
        self.envs.close()
