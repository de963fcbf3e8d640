"""Collection on a compiled env, with no return to Python between steps."""

import sys

import numpy as np

from rlrun.backends.fast.collect import loop as stepping
from rlrun.backends.fast.collect.step_tapes import StepTapes
from rlrun.backends.fast.envs.copies import CompiledEnvs
from rlrun.envs.episodes import Episode
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.collector import Agent, Collector
from rlrun.experience.exploration import DRAWS_A_BLOCK


class CompiledCollector(Collector):
    """Gives the same transitions as the Python collector on the env's Python form."""

    def __init__(self, envs: CompiledEnvs, agent: Agent) -> None:
        super().__init__(agent)
        self._envs = envs
        self._tapes = StepTapes(envs, agent)
        self._decoding = envs.decoding(self._tapes.actions)
        self._note_error = envs.note_error

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        if self.failure:
            raise self.failure
        buffer, tapes = self._buffer, self._tapes
        if tapes.refresh():
            self._use_tapes()
        block, row = divmod(buffer.time, DRAWS_A_BLOCK)
        if block != tapes.block:
            tapes.load_draws(block)
        count = min(vector_steps, DRAWS_A_BLOCK - row)
        usual, sys.unraisablehook = sys.unraisablehook, self._note_error
        try:
            taken, n_episodes, faulty = stepping.collect(
                self._loop, buffer.time, count, until_episode
            )
        finally:
            sys.unraisablehook = usual
        buffer.advance(taken)
        if buffer.n_recorded and isinstance(buffer, Buffer):  # whose invalid rows are now replaced
            buffer.columns.valid[buffer.latest(taken)] = True
        if faulty >= 0:
            self.failure = self._envs.error(faulty)
        if not n_episodes:
            return []
        return list(map(self._envs.tracker.episode, self._loop.finished[:n_episodes].tolist()))

    def _use_tapes(self) -> None:
        tapes, envs = self._tapes, self._envs
        self._loop = stepping.Loop(
            acting=tapes.acting.table,
            remembering=tapes.remembering.table,
            exploring=tapes.exploring.table,
            storing=tapes.storing.table,
            n_random=tapes.n_random,
            draw=tapes.draw,
            slot=tapes.slot,
            slots=self._buffer.length,
            decoding=self._decoding.table,
            stepping=np.array([tape.table for tape in envs.stepping]),
            restarting=np.array([tape.table for tape in envs.restarting]),
            fault=envs.fault,
            ended=envs.latest.ended,
            totals=envs.tracker.totals,
            blank=envs.tracker.blank,
            finished=np.zeros((DRAWS_A_BLOCK * len(envs.stepping), len(envs.tracker.blank))),
        )
