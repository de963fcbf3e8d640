"""Collection on Python envs, where all between two of their steps is compiled."""

import numpy as np

from rlrun.backends.fast.collect.step_tapes import StepTapes
from rlrun.envs.batch import Envs, Step
from rlrun.envs.episodes import Episode
from rlrun.experience.collector import Agent, PythonCollector


class FastPythonCollector(PythonCollector):
    """Gives the same transitions as its base class."""

    def __init__(self, envs: Envs, agent: Agent) -> None:
        super().__init__(envs, agent)
        self._tapes = StepTapes(envs, agent)
        self._seen = self._tapes.seen
        self._choose = self._tapes.choose

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        with self._sandbox:  # the user's policy may be traced again
            self._tapes.refresh()
        return super().collect(vector_steps, until_episode)

    def _store(self, actions: np.ndarray, step: Step) -> None:
        buffer = self._buffer
        self._tapes.slot[0] = buffer.time % buffer.length
        self._tapes.storing.run()
        buffer.complete(self._seen, step)
