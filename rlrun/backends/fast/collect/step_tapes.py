"""The tapes around a step of N envs: they pick the actions, and copy the step into the buffer.

They do what `Exploration.choose` and `Buffer.add` do, with the same results.
"""

from typing import cast

import numpy as np

from rlrun.backends.fast.collect import instructions as do
from rlrun.backends.fast.compiler.lowering import FastProgram
from rlrun.backends.fast.learner import FastLearner
from rlrun.backends.fast.runtime.tape import Tape, TapeStep, step_on
from rlrun.envs.batch import Envs, Step
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.buffer.columns import empty_columns
from rlrun.experience.collector import Agent
from rlrun.experience.exploration import Draws

_FIRST, _ZERO = np.zeros(1, np.int64), np.zeros(1, np.float32)


class StepTapes:
    """Reads the envs' `view` and `latest` step where they lie, and leaves its `actions` in place.

    Before each step, call `choose`, or do as it does in compiled code. After the step, set
    `slot[0]` to its place in the buffer and run `storing`, which stores all but images and
    packed vectors.
    """

    acting: Tape  # from `refresh` on
    draws: Draws  # from `load_draws` on

    def __init__(self, envs: Envs, agent: Agent) -> None:
        self._exploration, self._buffer, _ = exploration, buffer, _ = agent
        self._view = view = envs.view
        self._mask = view.mask if exploration.uses_masks else None
        self._learner = cast(FastLearner, exploration.policy.learner)
        self._program: FastProgram | None = None
        self._scaler = np.zeros((2, self._learner.spaces.observations.width), np.float32)

        self.seen = view.copy()
        self.actions = empty_columns(self._learner.spaces, buffer.n_envs).action
        self.draw = np.zeros(1, np.int64)
        self.slot = np.zeros(1, np.int64)
        self.block = -1  # the number of the block of draws that the next four arrays hold
        self.n_random = np.zeros(self._exploration.block_steps, np.int64)
        self.explore = np.zeros((self._exploration.block_steps, buffer.n_envs), bool)
        self._uniform = np.zeros((self._exploration.block_steps, *self.actions.shape))
        self._noise = np.zeros_like(self._uniform)

        self.remembering = Tape(list(map(_copying, self.seen.arrays(), view.arrays())))
        self.exploring = Tape(self._exploring_steps())
        self.storing = Tape(self._storing_steps(envs.latest))

    def refresh(self) -> bool:
        """Catches up with the policy, after an update. Returns whether `acting` is a new tape."""
        exploration = self._exploration
        if scaler := exploration.policy.scaler:
            self._scaler[0], self._scaler[1] = scaler.shift, scaler.scale
        masked = self._mask is not None
        program = self._learner.policy_program(
            len(self.actions), masked, exploration.greedy, exploration.outputs
        )
        if program is self._program:
            return False
        self._program = program
        self.acting = Tape([*self.remembering.steps, *self._acting_steps(program)])
        return True

    def load_draws(self, block: int) -> None:
        """Takes in the random numbers of a block of vector steps."""
        draws, _ = self._exploration.draws(block * self._exploration.block_steps)
        self.block = block
        self.draws = draws
        self.n_random[:] = draws.n_random
        self.explore[:] = draws.explore
        self._uniform[:] = draws.uniform
        self._noise[:] = draws.noise

    def choose(self, time: int) -> np.ndarray:
        """Returns `actions`, as picked for vector step `time`."""
        block, row = divmod(time, self._exploration.block_steps)
        if block != self.block:
            self.load_draws(block)
        self.draw[0] = row
        if n_random := self.draws.n_random[row]:
            if self._buffer.n_resets:  # then `follow_clock` has decided afresh
                self.explore[row] = self.draws.explore[row]
            (self.acting if n_random < len(self.actions) else self.remembering).run()
            self.exploring.run()
        else:
            self.acting.run()
        return self.actions

    def _acting_steps(self, program: FastProgram) -> list[TapeStep]:
        noise, chosen = program.inputs[-1], program.outputs[0]
        seen = self._view.obs if self._mask is None else self._view.obs | {"mask": self._mask}
        steps = []
        for (name, part), floats in zip(seen.items(), program.inputs, strict=False):
            if name == "vector" and self._exploration.policy.scaler:
                steps.append(step_on(do.standardize, floats, part, self._scaler, *part.shape))
            elif part.itemsize == 1:
                steps.append(step_on(do.bytes_to_floats, floats, part, part.size))
            else:
                steps.append(_copying(floats.reshape(part.shape), part))
        if process := self._exploration.process:
            settings = np.array(
                [process.correlation, process.noise_scale, process.first_noise_scale]
            )
            drawn = self._noise, self.draw, noise.size
            steps.append(step_on(do.correlate_noise, noise, process.state, settings, *drawn))
        elif not self._exploration.greedy:
            steps.append(step_on(do.load_noise, noise, self._noise, self.draw, noise.size))
        if memory := self._exploration.memory:
            steps.append(_copying(program.inputs[len(seen)], memory.acting))
            steps += [*program.tape.steps, _copying(memory.acting, program.outputs[-1])]
        else:
            steps += program.tape.steps
        for (_, kept), output in zip(self._exploration.outputs, program.outputs[1:], strict=False):
            steps.append(_copying(kept, output.reshape(kept.shape)))
        if self._learner.spaces.actions.has_reals:
            return [*steps, _copying(self.actions, chosen)]
        return [*steps, step_on(do.floats_to_integers, self.actions, chosen, chosen.size)]

    def _exploring_steps(self) -> list[TapeStep]:
        actions, shape = self._learner.spaces.actions, self.actions.shape
        common = self.explore, self._uniform, self.draw, *shape
        steps = [step_on(do.random_reals, self.actions, *common)] if actions.has_reals else []
        for (_, kept), default in zip(
            self._exploration.outputs, self._exploration.defaults, strict=True
        ):
            arguments = kept, np.array([default], np.float32), self.explore, self.draw, *kept.shape
            steps.append(step_on(do.fill_rows, *arguments))
        if actions.continuous:
            return steps
        width, heads = sum(actions.counts), actions.n_choices
        legal = (np.ones(width, bool), 0) if self._mask is None else (self._mask, width)
        choices = np.zeros(shape, np.int64) if actions.is_mixed else self.actions
        steps.append(
            step_on(do.random_choices, choices, *common, heads, np.array(actions.counts), *legal)
        )
        if actions.is_mixed:
            drawn = self.explore, self.draw
            steps.append(step_on(do.take_choices, self.actions, choices, *drawn, *shape, heads))
        return steps

    def _storing_steps(self, latest: Step) -> list[TapeStep]:
        buffer, ended = self._buffer, latest.ended
        steps = self._writing_steps(buffer, latest) if isinstance(buffer, Buffer) else []
        for state in self._exploration.episode_states():
            floats = state.view(np.float32)  # zero has the same bits in any size of float
            steps.append(step_on(do.fill_rows, floats, _ZERO, ended, _FIRST, *floats.shape))
        return steps

    def _writing_steps(self, buffer: Buffer, latest: Step) -> list[TapeStep]:
        columns = buffer.columns
        vectors = [
            (columns.vector, self.seen.obs.get("vector")),
            (columns.next_vector, latest.successor.obs.get("vector")),
        ]
        pairs = [
            *([] if buffer.packing else vectors),
            (columns.mask, self.seen.mask),
            (columns.next_mask, latest.successor.mask),
            (columns.action, self.actions),
            (columns.reward, latest.reward),
            (columns.terminated, latest.terminated),
            (columns.ended, latest.ended),
        ]
        for name, (_, kept) in zip(buffer.from_policy, self._exploration.outputs, strict=False):
            pairs.append((buffer.extra[name].reshape(-1, kept.shape[1]), kept))
        steps = [_copying(out, x, self.slot) for out, x in pairs if x is not None]
        for key, (column, place, default) in enumerate(buffer.from_info):
            assert latest.info is not None
            out, numbers = column.ravel()[place:], latest.info.ravel()[key:]
            sizes = *latest.info.shape, column.shape[1], out.itemsize
            given = numbers, np.array([default], np.float64), self.slot
            steps.append(step_on(do.store_numbers, out, out, *given, *sizes))
        return steps


def _copying(out: np.ndarray, x: np.ndarray, block: np.ndarray = _FIRST) -> TapeStep:
    assert (out.dtype, out.shape[1:]) == (x.dtype, x.shape[1:])
    return step_on(do.copy_block, out, x, block, x.nbytes)
