"""Collection and evaluation on Python envs, where all between two of their steps is compiled."""

from contextlib import AbstractContextManager
from typing import cast

import numpy as np

from rlrun.backends.fast.collect.step_tapes import StepTapes
from rlrun.backends.fast.learner import FastLearner
from rlrun.envs.batch import Envs, Step
from rlrun.envs.episodes import Episode
from rlrun.evaluation.episodes import Chooser, EvalSettings, PythonRunner
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.collector import PythonCollector
from rlrun.experience.exploration import Exploration


class FastPythonCollector(PythonCollector):
    """Gives the same transitions as its base class."""

    def __init__(
        self,
        envs: Envs,
        exploration: Exploration,
        buffer: Buffer,
        acting: AbstractContextManager[None],
        learner: FastLearner,
    ) -> None:
        super().__init__(envs, exploration, buffer, acting)
        self._tapes = StepTapes(envs.view, envs.latest, buffer, exploration, learner)
        self._seen = self._tapes.seen
        self._choose = self._tapes.choose

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        with self._acting:  # the user's policy may be traced again
            self._tapes.refresh()
        return super().collect(vector_steps, until_episode)

    def _store(self, actions: np.ndarray, step: Step) -> None:
        buffer = self._buffer
        self._tapes.slot[0] = buffer.time % buffer.length
        self._tapes.storing.run()
        buffer.complete(self._seen, step)


class FastPythonRunner(PythonRunner):
    """Plays the same episodes as its base class."""

    def _chooser(self, exploration: Exploration, settings: EvalSettings) -> Chooser:
        spaces, learner = self.policy.spaces, cast(FastLearner, self.policy.learner)
        unused = Step.zeros(spaces, 1), Buffer(spaces, 1, 1, self.policy.scaler)
        manner = settings.deterministic, settings.use_masking
        tapes = StepTapes(self._view, *unused, exploration, learner, *manner)
        tapes.refresh()
        return tapes.choose
