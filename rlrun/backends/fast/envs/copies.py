"""N copies of a compiled env: their arrays, their faults, and saving them."""

import sys
import zlib
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from rlrun.backends.fast.envs import instructions as do
from rlrun.backends.fast.envs.classic_control import ENVS
from rlrun.backends.fast.envs.functions import compile_functions
from rlrun.backends.fast.runtime.compat import addresses_of
from rlrun.backends.fast.runtime.tape import Tape, TapeStep, step_on
from rlrun.core.seeding import derive_seed
from rlrun.core.state import State
from rlrun.envs.batch import Envs, Step
from rlrun.envs.cases import Case
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.compiled import CompiledEnv, check_definition, leaves_of, read_only_params
from rlrun.envs.episodes import LAST, SUCCESS, Episode, EpisodeTracker
from rlrun.envs.local.checked import CheckedEnv
from rlrun.envs.recipe import Recipe
from rlrun.errors import RunError, summary
from rlrun.resuming.restorable import Restored
from rlrun.spaces.actions import Actions
from rlrun.spaces.spaces import View
from rlrun.spaces.structured import leaves_of_actions

_NO_LIMIT = 2**62
_NEVER = np.zeros(1, bool)
_FUNCTIONS = dict(enumerate(["start", "advance", "observe", "mask", "inform"], do.START))
_FAULTS = {
    do.NOT_FINITE: "the observation holds NaN or inf",
    do.OUTSIDE_SPACE: "the observation has a whole number that its space lacks",
    do.NO_LEGAL_ACTION: "the action mask allows no action, and the episode has not ended",
}


class CompiledEnvs(Envs):
    """Gives each of `copies` a state, a generator, and tapes that step and restart it.

    Call `reset` before the first step. `label` names a copy in an error, and may hold {} for its
    number.
    """

    is_python = False

    def __init__(
        self, env: EnvInfo, copies: list[CompiledEnv], label: str, stored_keys: Sequence[str] = ()
    ) -> None:
        self.spaces = spaces = env.spaces
        count = len(copies)
        self._env = env
        self._label = label
        self._raised: BaseException | None = None
        self._functions = compile_functions(
            type(copies[0]), spaces.actions.has_reals, bool(spaces.mask)
        )
        self._states = [np.zeros(copy.state_size) for copy in copies]
        self._params = list(map(read_only_params, copies))
        self._rngs = [np.random.default_rng(0) for _ in copies]
        self._sent = np.zeros((count, spaces.actions.size), spaces.actions.exact_type)
        self.view = View.zeros(spaces, count)
        self.latest = Step.zeros(spaces, count, len(stored_keys))

        self.fault = np.zeros(1, np.int64)
        self.tracker = EpisodeTracker(count, env.recipe.reductions, stored_keys)
        self._outcome = np.zeros(2)
        self._info_keys = list(copies[0].info_keys)
        self.tracker.reader.offered.add(dict.fromkeys(self._info_keys, ""))

        self._layout = _layout(env, copies[0])
        self._numbers = np.zeros(len(self._layout))
        self._counts = np.array(spaces.actions.counts, np.int64)
        self._legal = np.zeros(self._counts.sum(), bool)
        self.stepping = [Tape(self._stepping_steps(index)) for index in range(count)]
        self.restarting = [Tape(self._restarting_steps(index)) for index in range(count)]

    def decoding(self, actions: np.ndarray) -> Tape:
        """A tape that hands the envs the algorithm's `actions`, in their own units."""
        space = self._env.spaces.actions
        if not space.has_reals:
            low = np.array(space.low, np.int64)
            return Tape([step_on(do.decode_choices, self._sent, actions, low, *actions.shape)])
        leaves = leaves_of_actions(space)
        sources = np.concatenate([np.arange(space.size)[leaf.columns] for leaf in leaves])
        rules = np.concatenate([_decoding_rules(leaf.actions) for leaf in leaves])
        return Tape([step_on(do.decode_reals, self._sent, actions, sources, rules, *actions.shape)])

    def reset(self, seed: int, index: int = 0) -> None:
        """Begins an episode in one copy, as Gymnasium's `reset(seed=seed)` does."""
        self._rngs[index].bit_generator.state = np.random.PCG64(seed).state
        self.tracker.begin(index)
        self._run(self.restarting[index], index)

    def begin(self, case: Case, teammates: object = None) -> None:
        """As an evaluation env, which is compiled only if its cases have nothing but seeds."""
        self.reset(case.seed)

    def episode(self) -> Episode:
        """The first copy's episode so far."""
        return self.tracker.episode(self.tracker.totals[0].tolist())

    def note_error(self, unraisable: Any) -> None:
        """For `sys.unraisablehook`, which is where an instruction's exception goes."""
        self._raised = unraisable.exc_value

    def error(self, index: int) -> RunError:
        """The error for the `fault` that one copy has."""
        fault = self.fault.item()
        if fault == do.BAD_REWARD:
            text = f"the reward is {self._outcome[do.REWARD]}"
        elif fault in _FAULTS:
            text = _FAULTS[fault]
        else:
            raised = summary(self._raised).rstrip(".") if self._raised else "an error"
            text = f"{_FUNCTIONS[fault]} raised {raised}. With env.native=false you see its line"
        return RunError(f"{self._label.format(index)} of {self._env.recipe.id}: {text}.")

    def states(self) -> list[State]:
        return [
            {
                "state": state,
                "generator": self._rngs[index].bit_generator.state,
                "totals": self.tracker.totals[index],
                "made_from": self._made_from(index),
            }
            for index, state in enumerate(self._states)
        ]

    def restore(self, states: list[State], step: int) -> list[Restored]:
        return [self._restore(index, saved, step) for index, saved in enumerate(states)]

    def _restore(self, index: int, saved: State, spare_seed: int) -> Restored:
        if "state" not in saved:
            cause = saved.get("lost", "it was saved as a Python env")
            return Restored(True, f"begins a new episode, because {cause}")
        if len(saved["state"]) != len(self._states[index]):
            self.reset(derive_seed(spare_seed, "restart", index), index)
            return Restored(True, "begins a new episode, because its state_size has changed")
        self._states[index][:] = saved["state"]
        self._rngs[index].bit_generator.state = saved["generator"]
        self.tracker.totals[index] = saved["totals"]
        self._run(Tape(self._showing_steps(index, self.view, _NEVER, _NEVER)), index)
        now = self._made_from(index)
        changed = " and ".join(n for n, value in saved["made_from"].items() if now[n] != value)
        return Restored(False, f"has other {changed} than before" if changed else None)

    def _made_from(self, index: int) -> State:
        return {"code": self._functions.digest, "params": zlib.crc32(self._params[index].data)}

    def _run(self, tape: Tape, index: int) -> None:
        usual, sys.unraisablehook = sys.unraisablehook, self.note_error
        try:
            tape.run()
        finally:
            sys.unraisablehook = usual
        if self.fault[0]:
            raise self.error(index)

    def _first_arguments(self, index: int) -> tuple[np.ndarray | int, ...]:
        state, params = self._states[index], self._params[index]
        return self.fault, state, len(state), params, len(params)

    def _stepping_steps(self, index: int) -> list[TapeStep]:
        first, rng = self._first_arguments(index), addresses_of(self._rngs[index])
        sent, tallies = self._sent[index], (self._outcome, self.tracker.totals[index])
        reward, terminated, ended = (column[index:] for column in self.latest[1:4])
        limit = self._env.step_limit or _NO_LIMIT
        return [
            step_on(self._functions.advance, *first, rng, sent, len(sent), self._outcome),
            step_on(do.count_step, self.fault, *tallies, reward, terminated, ended, limit),
            *self._showing_steps(index, self.latest.successor, terminated, ended),
            *self._informing_steps(index),
        ]

    def _informing_steps(self, index: int) -> list[TapeStep]:
        """Those that hand a step's `info` to the tracker and to `latest`."""
        tracker, own_keys = self.tracker, self._info_keys
        keys, n_reduced = ["is_success", *tracker.reader.keys], 1 + len(tracker.kinds)
        places = np.array([own_keys.index(key) if key in own_keys else -1 for key in keys])
        info, numbers, steps = np.zeros(len(own_keys) or 1), np.zeros(n_reduced), []
        if inform := self._functions.inform:
            pairs, kinds = tracker.totals[index, SUCCESS:], np.array([LAST, *tracker.kinds])
            steps = [
                step_on(inform, *self._first_arguments(index), info, len(info), do.INFORM),
                step_on(do.pick_numbers, numbers, info, places, n_reduced),
                step_on(do.tally, pairs, numbers, kinds, n_reduced),
            ]
        if self.latest.info is not None:
            stored = self.latest.info[index]
            steps.append(step_on(do.pick_numbers, stored, info, places[n_reduced:], len(stored)))
        return steps

    def _restarting_steps(self, index: int) -> list[TapeStep]:
        first, rng = self._first_arguments(index), addresses_of(self._rngs[index])
        start = step_on(self._functions.start, *first, rng)
        return [start, *self._showing_steps(index, self.view, _NEVER, _NEVER)]

    def _showing_steps(
        self, index: int, also: View, terminated: np.ndarray, ended: np.ndarray
    ) -> list[TapeStep]:
        """Those that put a copy's state into its row of `view`, and of `also`."""
        first, functions = self._first_arguments(index), self._functions
        numbers, legal, counts = self._numbers, self._legal, self._counts
        vectors = self.view.obs["vector"][index], also.obs["vector"][index]
        steps = [
            step_on(functions.observe, *first, numbers, len(numbers), do.OBSERVE),
            step_on(do.encode, self.fault, *vectors, numbers, self._layout, len(numbers)),
        ]
        if functions.mask and self.view.mask is not None and also.mask is not None:
            masks = self.view.mask[index], also.mask[index]
            steps += [
                step_on(functions.mask, *first, legal, len(legal), terminated),
                step_on(do.check_mask, self.fault, *masks, legal, counts, len(counts), ended),
            ]
        return steps


def _decoding_rules(leaf: Actions) -> np.ndarray:
    """Those of the instruction `decode_reals`. A choice is a whole number, counted from `low`."""
    low, high, centre, radius = leaf.bounds
    if not leaf.continuous:
        centre, radius = low, np.ones(leaf.size)
    bits = 8 * np.dtype(leaf.dtype).itemsize if leaf.dtype.startswith("float") else 0
    return np.column_stack([low, high, centre, radius, np.full(leaf.size, bits)]).astype(float)


def _layout(env: EnvInfo, copy: CompiledEnv) -> np.ndarray:
    """That of the instruction `encode`. rlrun's own envs declare no space, and
    observe only real numbers."""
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


def make_copy(env: EnvInfo, recipe: Recipe, seed: int) -> CompiledEnv:
    """The user's env as `recipe` makes it, or else rlrun's own version of a stock env."""
    if not env.is_compiled_env:
        assert env.stock_class
        return ENVS[env.stock_class.__name__]()
    made = CheckedEnv(recipe, env.spaces, seed)
    made.close()  # only its class and its numbers are needed
    copy = cast(CompiledEnv, made.env.unwrapped)
    check_definition(copy)
    return copy
