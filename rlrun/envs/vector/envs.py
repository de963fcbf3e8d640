"""The training envs as one vector env, which can be saved and, if it allows, brought back."""

import copy
import dataclasses
from contextlib import AbstractContextManager
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.seeding import derive_seed, stream
from rlrun.core.state import State, check_storable, checksum, split
from rlrun.envs.batch import Step
from rlrun.envs.calls import Call, apply, check_actions_unchanged
from rlrun.envs.interface import close_env, layers_of, wrappers_of
from rlrun.envs.making import atari
from rlrun.envs.making.lookup import find_env
from rlrun.envs.making.vector import make_vector_env
from rlrun.envs.recipe import Recipe
from rlrun.envs.vector.stepping import Stepper
from rlrun.errors import RunError, located
from rlrun.resuming.action_log import not_replayed
from rlrun.resuming.keeper import Keeper
from rlrun.resuming.kinds import has_native_state
from rlrun.spaces.spaces import Spaces
from rlrun.spaces.view import View
from rlrun.usercode.effects import SideEffect, forbidding_effects
from rlrun.usercode.sandbox import Sandbox

_STEPS_AHEAD = 20
_MOST_INNER_ENVS = 256  # looking through more would slow down each checkpoint


class VectorEnvs:
    """A vector env cannot be replayed, since its copies are at different points of their episodes.
    So its values are put back, and it is exact only if all of them could be."""

    def __init__(self, recipe: Recipe, spaces: Spaces, seed: int, n_envs: int) -> None:
        self._recipe = recipe.for_copy(0)
        self._spaces = spaces
        self._seed = seed
        self._count = n_envs
        self.view = View.zeros(spaces, n_envs)
        self.latest = Step.zeros(spaces, n_envs)
        self._restored: State | None = None  # the inventory that it was found to match
        self._first_calls: list[Call] = []  # those that came before the first episodes
        self._start(derive_seed(seed, "env"))

    def step(self, actions: np.ndarray) -> Step:
        try:
            with self._sandbox:
                return self._stepper.step(actions)
        except RunError as error:
            raise self._blame(error) from None

    def call(self, call: Call, restart: bool) -> list[Any]:
        try:
            with self._sandbox:
                results = apply(call, self._stepper.env)
                check_actions_unchanged(call, self._stepper.env.single_action_space, self._spaces)
                if restart:
                    self._first_calls.append(call)
                    self._stepper.reset(self._reset_seed)
                else:
                    self._stepper.read_masks_again()
        except RunError as error:
            raise self._blame(error) from None
        return results

    def shielding_generators(self) -> AbstractContextManager[None]:
        return self._keeper.shielding_generators()

    def regrets(self) -> list[float]:
        return []

    def states(self) -> list[State]:
        """One state for all copies. An env that fails to give it never costs the checkpoint."""
        try:
            state = self._own_states() | {
                "stepper": self._stepper.state_dict(),
                "globals": self._sandbox.state_dict(),
                "was_shared": self._sandbox.was_shared,
                "inventory": self._keeper.state_dict(),
            }
        except Exception as error:
            state = {"lost": f"reading its state failed: {located(error)}"}
        return [state]

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        try:
            problem = states[0].get("lost") or self._why_not_restored(states[0])
        except SideEffect as effect:
            problem = not_replayed(effect)
        except Exception as error:  # an env with a mix of old and new values may well fail
            problem = f"restoring it raised {located(error)}"
        if problem is None:
            self._restored = states[0]["inventory"]
            return [(False, None)] * self._count
        self.close()
        self._start(derive_seed(self._seed, "restart", step))
        calls, self._first_calls = [*self._first_calls, *_calls_in(states[0])], []
        for call in calls:
            self.call(call, restart=call is calls[-1])
        return [(True, f"begins a new episode, because {problem}")] * self._count

    def changed_since_restored(self) -> list[str]:
        saved, self._restored = self._restored, None
        return self._keeper.compare(saved).lost if saved else []

    def close(self) -> None:
        close_env(self._stepper.env, self._sandbox)

    def _start(self, seed: int) -> None:
        seed //= 2  # copy n gets seed + n, which must stay below 2**31 too
        self._reset_seed = seed
        self._sandbox = Sandbox(seed)
        is_atari = atari.wants_preprocessing(self._recipe, find_env(self._recipe.id, vector=True))
        with self._sandbox:
            env = make_vector_env(self._recipe, self._count)
            self._stepper = Stepper(
                env, self._spaces, self.view, self.latest, is_atari, self._recipe.reductions
            )
        try:
            with self._sandbox:
                self._stepper.reset(seed)
            check_storable(self._own_states)
            self._keeper = Keeper(self._holders)
        except BaseException as error:
            self.close()
            if isinstance(error, RunError):
                raise self._blame(error) from None
            raise

    def _layers(self) -> list[Any]:
        return list(layers_of(self._stepper.env))[::-1]

    def _holders(self) -> list[Any]:
        """A keeper can put back the attributes of these, but not of an object inside a list."""
        core = self._stepper.env.unwrapped
        inner = core.envs[:_MOST_INNER_ENVS] if isinstance(core, gym.vector.SyncVectorEnv) else []
        return [*self._layers(), *(x for env in inner for x in (env.unwrapped, *wrappers_of(env)))]

    def _savers(self) -> list[Any]:
        methods = "state_dict", "load_state_dict"
        return [each for each in self._layers() if all(hasattr(each, name) for name in methods)]

    def _own_states(self) -> State:
        with self._sandbox:
            states = [layer.state_dict() for layer in self._savers()]
        split({"state_dict()": states})
        return {"own": states}

    def _why_not_restored(self, state: State) -> str | None:
        """The env's values must all be back, and decide its future: it may also read the clock."""
        if state["was_shared"]:
            return "it had to share the global generators with another thread"
        if hidden := self._hidden(state):
            return (
                f"rlrun cannot look into {hidden[0]}. A vector env saves such state with "
                "state_dict() and load_state_dict(), if it can"
            )
        self._keeper.remember_start()
        for call in _calls_in(state):
            self.call(call, restart=False)
        if self._layers()[0] in self._savers():  # it vouches, and its steps may have side effects
            return self._put_back(state)
        self._look_ahead()  # a new env may share arrays that a running one keeps apart
        futures: list[int] = []
        while not (problem := self._put_back(state)) and len(futures) < 2:
            futures.append(self._look_ahead())
        return problem or (None if futures[0] == futures[1] else "one state led to different steps")

    def _hidden(self, state: State) -> list[str]:
        """What can be neither seen nor vouched for. The env's `state_dict` speaks for all but the
        wrappers that have none."""
        core, savers = self._layers()[0], self._savers()
        hidden = list(self._keeper.compare(state["inventory"]).hidden)
        if core not in savers:
            kind: type = type(core)
            return [kind.__name__] if has_native_state(kind) else hidden
        silent = tuple(f"{type(each).__name__}." for each in self._layers() if each not in savers)
        return [name for name in hidden if name.startswith(silent)]

    def _put_back(self, state: State) -> str | None:
        with self._sandbox:
            for layer, own in zip(self._savers(), copy.deepcopy(state["own"]), strict=True):
                layer.load_state_dict(own)
        if checksum(self._own_states()) != checksum({"own": state["own"]}):
            return "its load_state_dict() did not bring back what its state_dict() gave"
        self._keeper.put_back(state["inventory"])
        self._sandbox.load_state_dict(state["globals"])
        self._stepper.load_state_dict(state["stepper"])
        verdict = dataclasses.replace(self._keeper.compare(state["inventory"]), hidden={})
        return " and ".join(f"it {each}" for each in verdict.problems()) or None

    def _look_ahead(self) -> int:
        rng, actions, results = stream(0, "look ahead"), self._spaces.actions, []
        if spares_the_world := not self._recipe.replay_side_effects:
            self._keeper.refuse_open_connections()
        for _ in range(_STEPS_AHEAD):
            chosen = actions.random(rng.random((self._count, actions.size)), self.view.mask)
            with forbidding_effects(spares_the_world):
                step = self.step(chosen)
            results.append(checksum({"step": step.arrays()}))
        return checksum({"results": results})

    def _blame(self, error: RunError) -> RunError:
        return RunError(f"The vector env {self._recipe.id}: {error}.")


def _calls_in(state: State) -> list[Call]:
    return [Call(**call) for _, call in state.get("calls", ())]
