"""N copies of a compiled env: their arrays, their faults, and saving them."""

import sys
import zlib
from typing import Any

import numpy as np

from rlrun.backends.fast import stepping
from rlrun.backends.fast.compat import addresses_of
from rlrun.backends.fast.env_functions import REWARD, compile_functions
from rlrun.backends.fast.tape import Step as TapeStep
from rlrun.backends.fast.tape import Tape, step_on
from rlrun.core.seeding import derive_seed
from rlrun.core.state import State
from rlrun.envs.batch import Step, View
from rlrun.envs.compiled import CompiledEnv, leaves_of, read_only_params
from rlrun.envs.inspection import EnvInfo
from rlrun.errors import RunError, summary
from rlrun.experience.exploration import DRAWS_A_BLOCK

_NO_LIMIT = 2**62
_FUNCTIONS = ("start", "advance", "observe", "mask")  # in the order of `stepping`
_FAULTS = {
    stepping.NOT_FINITE: "the observation holds NaN or inf",
    stepping.OUTSIDE_SPACE: "the observation has a whole number that its space lacks",
    stepping.NO_LEGAL_ACTION: "the action mask allows no action, and the episode has not ended",
}


class CompiledEnvs:
    """Gives each of `copies` a state and a generator. Call `reset` before the first step.

    `label` names a copy in an error, and may hold {} for its number.
    """

    def __init__(self, env: EnvInfo, copies: list[CompiledEnv], label: str) -> None:
        spaces, count = env.spaces, len(copies)
        self._env = env
        self._label = label
        self._raised: BaseException | None = None
        self._functions = compile_functions(
            type(copies[0]), spaces.actions.continuous, bool(spaces.mask)
        )
        self._states = [np.zeros(copy.state_size) for copy in copies]
        self._params = list(map(read_only_params, copies))
        self._rngs = [np.random.default_rng(0) for _ in copies]
        self._sent = np.zeros((count, spaces.actions.size), spaces.actions.exact_type)
        self.view = View.zeros(spaces, count)
        self.latest = Step.zeros(spaces, count)

        layout, no_mask = _layout(env, copies[0]), np.zeros((count, 0), bool)
        result, numbers = np.zeros(3), np.zeros(len(layout))
        legal = np.zeros(sum(spaces.actions.counts), bool)
        self._calls = Tape(
            [step for n in range(count) for step in self._calls_of(n, result, numbers, legal)]
        )
        self.batch = stepping.EnvBatch(
            step_limit=env.step_limit or _NO_LIMIT,
            calls=self._calls.table,
            result=result,
            numbers=numbers,
            layout=layout,
            legal=legal,
            counts=np.array(spaces.actions.counts, np.int64),
            vector=self.view.obs["vector"],
            mask=no_mask if self.view.mask is None else self.view.mask,
            next_vector=self.latest.successor.obs["vector"],
            next_mask=no_mask if self.latest.successor.mask is None else self.latest.successor.mask,
            reward=self.latest.reward,
            terminated=self.latest.terminated,
            ended=self.latest.ended,
            returns=np.zeros(count),
            lengths=np.zeros(count, np.int64),
            finished=np.zeros((DRAWS_A_BLOCK * count, 2)),
        )

    def decoding(self, actions: np.ndarray) -> Tape:
        """A tape that hands the envs the algorithm's `actions`, in their own units."""
        space = self._env.spaces.actions
        if not space.continuous:
            low = np.array(space.low, np.int64)
            return Tape(
                [step_on(stepping.decode_choices, self._sent, actions, low, *actions.shape)]
            )
        bits = 8 * np.dtype(space.dtype).itemsize if space.dtype.startswith("float") else 0
        bounds = np.array(space.bounds)
        return Tape(
            [step_on(stepping.decode_reals, self._sent, actions, bounds, *actions.shape, bits)]
        )

    def reset(self, index: int, seed: int) -> None:
        """Begins an episode in one copy, as Gymnasium's `reset(seed=seed)` does."""
        self._rngs[index].bit_generator.state = np.random.PCG64(seed).state
        self._show(index, restart=True)

    def note_error(self, unraisable: Any) -> None:
        """For `sys.unraisablehook`, which is where an instruction's exception goes."""
        self._raised = unraisable.exc_value

    def error(self, fault: int, index: int) -> RunError:
        """The error for a fault of `stepping`."""
        if fault == stepping.BAD_REWARD:
            text = f"the reward is {self.batch.result[REWARD]}"
        elif fault in _FAULTS:
            text = _FAULTS[fault]
        else:
            raised = summary(self._raised).rstrip(".") if self._raised else "an error"
            text = f"{_FUNCTIONS[fault]} raised {raised}. With env.native=false you see its line"
        return RunError(f"{self._label.format(index)} of {self._env.recipe.id}: {text}.")

    def states(self) -> list[State]:
        batch = self.batch
        return [
            {
                "native": [state, rng.bit_generator.state, batch.returns[n], batch.lengths[n]],
                "made_from": self._made_from(n),
            }
            for n, (state, rng) in enumerate(zip(self._states, self._rngs, strict=True))
        ]

    def restore(self, index: int, saved: State, spare_seed: int) -> tuple[bool, str | None]:
        """Returns whether a new episode had to begin, and what is not as it was."""
        if "native" not in saved:
            return True, "begins a new episode, because it was saved as a Python env"
        state, generator, total, length = saved["native"]
        own = self._states[index]
        if "made_from" not in saved:  # rlrun 0.1 padded the state, and kept the generator as words
            state, generator = state[: len(own)], _generator_state(generator)
        if len(state) != len(own):
            self.reset(index, derive_seed(spare_seed, "restart", index))
            return True, "begins a new episode, because its state_size has changed"
        own[:] = state
        self._rngs[index].bit_generator.state = generator
        self.batch.returns[index], self.batch.lengths[index] = total, length
        self._show(index, restart=False)
        now = self._made_from(index)
        changed = [
            name for name, value in saved.get("made_from", now).items() if now[name] != value
        ]
        return False, f"has other {' and '.join(changed)} than before" if changed else None

    def _made_from(self, index: int) -> State:
        return {"code": self._functions.digest, "params": zlib.crc32(self._params[index].data)}

    def _show(self, index: int, restart: bool) -> None:
        usual, sys.unraisablehook = sys.unraisablehook, self.note_error
        try:
            fault = stepping.show(self.batch, index, restart)
        finally:
            sys.unraisablehook = usual
        if fault != stepping.NO_FAULT:
            raise self.error(fault, index)

    def _calls_of(
        self, index: int, result: np.ndarray, numbers: np.ndarray, legal: np.ndarray
    ) -> list[TapeStep]:
        state, params, sent = self._states[index], self._params[index], self._sent[index]
        common = result, state, len(state), params, len(params)
        functions, rng = self._functions, addresses_of(self._rngs[index])
        observing = step_on(functions.observe, *common, numbers, len(numbers))
        return [
            step_on(functions.start, *common, rng),
            step_on(functions.advance, *common, rng, sent, len(sent)),
            observing,
            step_on(functions.mask, *common, legal, len(legal)) if functions.mask else observing,
        ]


def _layout(env: EnvInfo, copy: CompiledEnv) -> np.ndarray:
    """`EnvBatch.layout`. rlrun's own envs declare no space, and observe only real numbers."""
    entries = env.spaces.observations.entries
    leaves = leaves_of(copy.observation_space) if env.is_compiled_env else [None]
    rows: list[tuple[int, int, int]] = []
    for entry, leaf in zip(entries, leaves, strict=True):
        if entry.kind == "one_hot":
            rows += [(1, *each) for each in zip(entry.counts, entry.starts, strict=True)]
        else:
            is_whole = leaf is not None and np.issubdtype(leaf.dtype, np.integer)
            rows += [(int(is_whole), 0, 0)] * entry.width
    return np.array(rows, np.int64)


def _generator_state(words: np.ndarray) -> State:
    high, low, increment_high, increment_low = map(int, words)
    state = {"state": high << 64 | low, "inc": increment_high << 64 | increment_low}
    return {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}
