"""The tapes around a step of N envs: they pick the actions, and copy the step into the buffer.

They do what `Exploration.choose` and `Buffer.add` do, with the same results.
"""

import numpy as np

from rlrun.backends.fast.collect import instructions as do
from rlrun.backends.fast.compiler.lowering import FastProgram
from rlrun.backends.fast.learner import FastLearner
from rlrun.backends.fast.runtime.tape import Tape, TapeStep, step_on
from rlrun.envs.batch import Step
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.exploration import DRAWS_A_BLOCK, Draws, Exploration
from rlrun.spaces.view import View

_FIRST = np.zeros(1, np.int64)


class StepTapes:
    """Reads the envs' `view` and `latest` step where they lie, and leaves its `actions` in place.

    Before each step, call `choose`, or do as it does in compiled code. After the step, set
    `slot[0]` to its place in the buffer and run `storing`, which stores all but images and
    packed vectors.
    """

    acting: Tape  # from `refresh` on
    draws: Draws  # from `load_draws` on

    def __init__(
        self,
        view: View,
        latest: Step,
        buffer: Buffer,
        exploration: Exploration,
        learner: FastLearner,
        greedy: bool = False,
        use_masking: bool = True,
    ) -> None:
        self._view = view
        self._mask = view.mask if use_masking else None
        self._buffer = buffer
        self._exploration = exploration
        self._learner = learner
        self._greedy = greedy
        self._program: FastProgram | None = None
        self._scaler = np.zeros((2, learner.spaces.observations.width), np.float32)

        self.seen = view.copy()
        self.actions = np.zeros_like(buffer.columns.action[: buffer.n_envs])
        self.draw = np.zeros(1, np.int64)
        self.slot = np.zeros(1, np.int64)
        self.block = -1  # the number of the block of draws that the next four arrays hold
        self.n_random = np.zeros(DRAWS_A_BLOCK, np.int64)
        self.explore = np.zeros((DRAWS_A_BLOCK, buffer.n_envs), bool)
        self._uniform = np.zeros((DRAWS_A_BLOCK, *self.actions.shape))
        self._noise = np.zeros_like(self._uniform)

        self.remembering = Tape(list(map(_copying, self.seen.arrays(), view.arrays())))
        self.exploring = Tape(self._exploring_steps())
        self.storing = Tape(self._storing_steps(latest))

    def refresh(self) -> bool:
        """Catches up with the policy, after an update. Returns whether `acting` is a new tape."""
        if scaler := self._buffer.obs_scaler:
            self._scaler[0], self._scaler[1] = scaler.shift, scaler.scale
        masked = self._mask is not None
        program = self._learner.policy_program(len(self.actions), masked, self._greedy)
        if program is self._program:
            return False
        self._program = program
        self.acting = Tape([*self.remembering.steps, *self._acting_steps(program)])
        return True

    def load_draws(self, block: int) -> None:
        """Takes in the random numbers of `DRAWS_A_BLOCK` vector steps."""
        draws, _ = self._exploration.draws(block * DRAWS_A_BLOCK)
        self.block = block
        self.draws = draws
        self.n_random[:] = draws.n_random
        self.explore[:] = draws.explore
        self._uniform[:] = draws.uniform
        self._noise[:] = draws.noise

    def choose(self, time: int) -> np.ndarray:
        """Returns `actions`, as picked for vector step `time`."""
        block, row = divmod(time, DRAWS_A_BLOCK)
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
            if name == "vector" and self._buffer.obs_scaler:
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
        elif not self._greedy:
            steps.append(step_on(do.load_noise, noise, self._noise, self.draw, noise.size))
        if memory := self._exploration.memory:
            steps.append(_copying(program.inputs[len(seen)], memory.acting))
            steps += [*program.tape.steps, _copying(memory.acting, program.outputs[1])]
        else:
            steps += program.tape.steps
        if self._learner.spaces.actions.has_reals:
            return [*steps, _copying(self.actions, chosen)]
        return [*steps, step_on(do.floats_to_integers, self.actions, chosen, chosen.size)]

    def _exploring_steps(self) -> list[TapeStep]:
        actions, shape = self._learner.spaces.actions, self.actions.shape
        common = self.explore, self._uniform, self.draw, *shape
        steps = [step_on(do.random_reals, self.actions, *common)] if actions.has_reals else []
        if actions.continuous:
            return steps
        width, heads = sum(actions.counts), actions.n_choices
        legal = (np.ones(width, bool), 0) if self._mask is None else (self._mask, width)
        choices = np.zeros(shape, np.int64) if actions.is_mixed else self.actions
        steps.append(
            step_on(do.random_choices, choices, *common, heads, np.array(actions.counts), *legal)
        )
        if actions.is_mixed:
            arguments = self.actions, choices, self.explore, self.draw, *shape, heads
            steps.append(step_on(do.take_choices, *arguments))
        return steps

    def _storing_steps(self, latest: Step) -> list[TapeStep]:
        columns = self._buffer.columns
        vectors = [
            (columns.vector, self.seen.obs.get("vector")),
            (columns.next_vector, latest.successor.obs.get("vector")),
        ]
        pairs = [
            *([] if self._buffer.packing else vectors),
            (columns.mask, self.seen.mask),
            (columns.next_mask, latest.successor.mask),
            (columns.action, self.actions),
            (columns.reward, latest.reward),
            (columns.terminated, latest.terminated),
            (columns.ended, latest.ended),
        ]
        steps = [_copying(out, x, self.slot) for out, x in pairs if x is not None]
        if process := self._exploration.process:
            steps.append(
                step_on(do.restart_noise, process.state, latest.ended, *self.actions.shape)
            )
        if memory := self._exploration.memory:
            state = memory.acting
            steps.append(step_on(do.restart_memory, state, latest.ended, *state.shape))
        return steps


def _copying(out: np.ndarray, x: np.ndarray, block: np.ndarray = _FIRST) -> TapeStep:
    assert (out.dtype, out.shape[1:]) == (x.dtype, x.shape[1:])
    return step_on(do.copy_block, out, x, block, x.nbytes)
