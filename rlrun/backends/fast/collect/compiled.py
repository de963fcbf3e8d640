"""Collection on a compiled env, with no return to Python between steps."""

import sys
from typing import NamedTuple

import numpy as np

from rlrun.backends.fast.collect.step_tapes import StepTapes
from rlrun.backends.fast.envs.copies import CompiledEnvs
from rlrun.backends.fast.runtime.jit import F64, I64, Bool, F64x2, I64x2, I64x3, kernel, unchecked
from rlrun.backends.fast.runtime.tape import run_table
from rlrun.envs.episodes import Episode
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.collector import Agent, Collector


class Loop(NamedTuple):
    """The tables of `StepTapes` and of `CompiledEnvs`, with the arrays that steer them."""

    acting: I64x2
    remembering: I64x2
    exploring: I64x2
    storing: I64x2
    n_random: I64
    draw: I64
    slot: I64
    slots: int  # in the buffer
    decoding: I64x2
    stepping: I64x3  # a table for each env
    restarting: I64x3
    fault: I64
    ended: Bool
    totals: F64x2  # of the episode tracker
    blank: F64
    finished: F64x2  # gets the totals of each episode that ends


@unchecked
@kernel
def _take_steps(
    loop: Loop, time: int, vector_steps: int, until_episode: bool
) -> tuple[int, int, int]:
    """Takes steps that lie within one block of draws. Returns how many it took, the episodes
    finished, and the env that has a fault, or else -1."""
    n_envs, n_episodes = len(loop.ended), 0
    for taken in range(vector_steps):
        loop.draw[0] = draw = (time + taken) % len(loop.n_random)
        loop.slot[0] = (time + taken) % loop.slots
        run_table(loop.acting if loop.n_random[draw] < n_envs else loop.remembering)
        if loop.n_random[draw]:
            run_table(loop.exploring)
        run_table(loop.decoding)
        for env in range(n_envs):
            run_table(loop.stepping[env])
            if loop.ended[env] and not loop.fault[0]:
                for place in range(len(loop.blank)):
                    loop.finished[n_episodes, place] = loop.totals[env, place]
                    loop.totals[env, place] = loop.blank[place]
                n_episodes += 1
                run_table(loop.restarting[env])
            if loop.fault[0]:
                return taken, n_episodes, env
        run_table(loop.storing)
        if until_episode and n_episodes:
            return taken + 1, n_episodes, -1
    return vector_steps, n_episodes, -1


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
        block, row = divmod(buffer.time, self._exploration.block_steps)
        if block != tapes.block:
            tapes.load_draws(block)
        count = min(vector_steps, self._exploration.block_steps - row)
        usual, sys.unraisablehook = sys.unraisablehook, self._note_error
        try:
            taken, n_episodes, faulty = _take_steps(self._loop, buffer.time, count, until_episode)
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
        self._loop = Loop(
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
            finished=np.zeros(
                (self._exploration.block_steps * len(envs.stepping), len(envs.tracker.blank))
            ),
        )
