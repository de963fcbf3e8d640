"""Collection from Python envs, where all that lies between two of their steps is compiled."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from rlrun.backends.fast.learner import FastLearner
from rlrun.backends.fast.step_tapes import StepTapes
from rlrun.envs.batch import Envs, Step
from rlrun.envs.checked import Episode
from rlrun.experience.buffer import Buffer
from rlrun.experience.collector import PythonCollector
from rlrun.experience.exploration import DRAWS_A_BLOCK, Exploration


class FastPythonCollector(PythonCollector):
    """Gives the same transitions as its base class."""

    def __init__(
        self,
        envs: Envs,
        exploration: Exploration,
        buffer: Buffer,
        acting: AbstractContextManager[None],
        is_stopping: Callable[[], bool],
        learner: FastLearner,
    ) -> None:
        super().__init__(envs, exploration, buffer, acting, is_stopping)
        self._tapes = StepTapes(envs.view, envs.latest, buffer, exploration, learner)
        self._seen = self._tapes.seen

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        with self._acting:  # the user's policy may be traced again
            self._tapes.refresh()
        return super().collect(vector_steps, until_episode)

    def _choose(self) -> np.ndarray:
        tapes = self._tapes
        block, row = divmod(self._buffer.time, DRAWS_A_BLOCK)
        if block != tapes.block:
            tapes.load_draws(block)
        tapes.draw[0] = row
        if n_random := tapes.draws.n_random[row]:
            if self._buffer.n_resets:  # then `follow_clock` has decided afresh
                tapes.explore[row] = tapes.draws.explore[row]
            (tapes.acting if n_random < len(tapes.actions) else tapes.remembering).replay()
            tapes.exploring.replay()
        else:
            tapes.acting.replay()
        return tapes.actions

    def _store(self, actions: np.ndarray, step: Step) -> None:
        buffer = self._buffer
        self._tapes.slot[0] = buffer.time % buffer.length
        self._tapes.storing.replay()
        buffer.complete(self._seen, step)
