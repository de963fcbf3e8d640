"""Collection from Python envs, where all that lies between two of their steps is compiled."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from rlrun.backends.fast.jit import Bytes, Floats, Instruction, Integers, instruction
from rlrun.backends.fast.learner import FastLearner
from rlrun.backends.fast.lowering import FastProgram
from rlrun.backends.fast.tape import Step as TapeStep
from rlrun.backends.fast.tape import Storage, Tape
from rlrun.envs.batch import Envs, Step
from rlrun.envs.checked import Episode
from rlrun.envs.normalization import CLIP
from rlrun.experience.buffer import Buffer
from rlrun.experience.collector import PythonCollector
from rlrun.experience.exploration import DRAWS_A_BLOCK, Exploration

_CLIP = np.float32(CLIP)
_FIRST = np.zeros(1, np.int64)


@instruction
def copy_block(out: Bytes, x: Bytes, out_block: Integers, x_block: Integers, size: int) -> None:
    """Copies one block of `size` bytes. Their numbers may change from one replay to the next."""
    target, source = out_block[0] * size, x_block[0] * size
    for i in range(size):
        out[target + i] = x[source + i]


@instruction
def standardize(out: Floats, x: Floats, scaler: Floats, rows: int, width: int) -> None:
    """As `ObservationScaler` does. `scaler` has a row of shifts, and then one of scales."""
    for row in range(rows):
        for i in range(width):
            value = (x[row * width + i] - scaler[i]) * scaler[width + i]
            out[row * width + i] = min(max(value, -_CLIP), _CLIP)


@instruction
def flags_to_floats(out: Floats, x: Bytes, size: int) -> None:
    for i in range(size):
        out[i] = x[i]


@instruction
def floats_to_integers(out: Integers, x: Floats, size: int) -> None:
    for i in range(size):
        out[i] = int(x[i])


class FastPythonCollector(PythonCollector):
    """Gives the same transitions as its base class. One tape picks the actions, and another
    copies a step into the buffer. The rarer kinds of step are left to NumPy."""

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
        self._learner = learner
        self._program: FastProgram | None = None
        self._actions = buffer.columns.action[: buffer.n_envs].copy()
        self._scaler = np.zeros((2, learner.spaces.observations.width), np.float32)
        self._noise = np.zeros((DRAWS_A_BLOCK, *self._actions.shape), np.float32)
        self._block_number = -1  # of the draws that `_noise` and `_n_random` hold
        self._n_random: list[int] = []
        self._noise_block = np.zeros(1, np.int64)
        self._buffer_block = np.zeros(1, np.int64)
        seen = zip(self._seen.arrays(), envs.view.arrays(), strict=True)
        self._remembering = Tape([_copying(*pair) for pair in seen])
        self._storing = self._storing_tape()

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        with self._acting:
            program = self._learner.policy_program(
                len(self._actions), self._seen.mask is not None, greedy=False
            )
        if program is not self._program:
            self._use_program(program)
        if scaler := self._buffer.obs_scaler:
            self._scaler[0], self._scaler[1] = scaler.shift, scaler.scale
        return super().collect(vector_steps, until_episode)

    def _choose(self) -> np.ndarray:
        exploration, time = self._exploration, self._buffer.time
        number, row = divmod(time, DRAWS_A_BLOCK)
        if number != self._block_number:
            draws, _ = exploration.draws(time)
            self._noise[...] = draws.noise
            self._n_random = draws.n_random
            self._block_number = number
        if self._n_random[row] or exploration.process:
            self._remembering.replay()
            with self._acting:
                self._actions[...] = exploration.choose(self._seen, time)
        else:
            self._noise_block[0] = row
            self._choosing.replay()
        return self._actions

    def _store(self, actions: np.ndarray, step: Step) -> None:
        buffer = self._buffer
        if step.valid is not None or buffer.has_invalid_rows:
            return super()._store(actions, step)
        self._buffer_block[0] = buffer.time % buffer.length
        self._storing.replay()
        buffer.advance(1)

    def _use_program(self, program: FastProgram) -> None:
        """Makes the tape that goes from the envs' view, through the policy, to the actions."""
        view = self.envs.view
        obs, vector, chosen = program.inputs[0], view.obs["vector"], program.outputs[0]
        steps = list(self._remembering.steps)
        if self._buffer.obs_scaler:
            steps.append(_step(standardize, obs, vector, self._scaler, *obs.shape))
        else:
            steps.append(_copying(obs, vector))
        if view.mask is not None:
            steps.append(_step(flags_to_floats, program.inputs[1], view.mask, view.mask.size))
        steps.append(_copying(program.inputs[-1], self._noise[0], x_block=self._noise_block))
        steps += program.tape.steps
        if self._learner.spaces.actions.continuous:
            steps.append(_copying(self._actions, chosen))
        else:
            steps.append(_step(floats_to_integers, self._actions, chosen, chosen.size))
        self._program = program
        self._choosing = Tape(steps)

    def _storing_tape(self) -> Tape:
        columns, seen, latest = self._buffer.columns, self._seen, self.envs.latest
        pairs = [
            (columns.vector, seen.obs["vector"]),
            (columns.next_vector, latest.successor.obs["vector"]),
            (columns.mask, seen.mask),
            (columns.next_mask, latest.successor.mask),
            (columns.action, self._actions),
            (columns.reward, latest.reward),
            (columns.terminated, latest.terminated),
            (columns.ended, latest.ended),
        ]
        return Tape([_copying(out, x, self._buffer_block) for out, x in pairs if x is not None])


def _copying(
    out: np.ndarray, x: np.ndarray, out_block: np.ndarray = _FIRST, x_block: np.ndarray = _FIRST
) -> TapeStep:
    """A step that copies as many bytes as `x` has."""
    assert (out.dtype, out.shape[1:]) == (x.dtype, x.shape[1:])
    return _step(copy_block, out, x, out_block, x_block, x.nbytes)


def _step(called: Instruction, *arguments: np.ndarray | int) -> TapeStep:
    words = (each if isinstance(each, int) else Storage(each.size, each) for each in arguments)
    return TapeStep(called, tuple(words))
