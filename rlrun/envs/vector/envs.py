"""The training envs as one vector env, which can be saved and, if it allows, brought back."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.seeding import derive_seed, stream
from rlrun.core.state import State, check_storable, checksum
from rlrun.envs.batch import Copies, Envs, Step
from rlrun.envs.calls import Call, apply, check_actions_unchanged
from rlrun.envs.episodes import EpisodeTracker
from rlrun.envs.interface import close_env, layers_of, wrappers_of
from rlrun.envs.making import atari
from rlrun.envs.making.lookup import find_env
from rlrun.envs.making.vector import make_vector_env
from rlrun.envs.vector.stepping import Stepper
from rlrun.errors import RunError, on_failure
from rlrun.resuming.restorable import NO_STEPS_KEPT, STEPS_AHEAD, Calls, Restorable, Restored
from rlrun.spaces.spaces import View
from rlrun.usercode.effects import forbidding_effects
from rlrun.usercode.sandbox import Sandbox

_MOST_INNER_ENVS = 256  # looking through more would slow down each checkpoint


class VectorEnvs(Restorable, Envs):
    """Its steps cannot be repeated, since its copies are at different points of their episodes."""

    def __init__(self, copies: Copies) -> None:
        recipe, spaces, seed, n_envs, stored_keys = copies
        self._recipe = recipe.for_copy(0)
        self._spaces = spaces
        self._seed = seed
        self._count = n_envs
        self.view = View.zeros(spaces, n_envs)
        self.latest = Step.zeros(spaces, n_envs, len(stored_keys))
        self.spares_the_world = not recipe.repeat_side_effects
        self._tracker = EpisodeTracker(n_envs, recipe.reductions, stored_keys)
        self._first_calls: list[Call] = []  # those that came before the first episodes
        self._start(derive_seed(seed, "env"))

    def step(self, actions: np.ndarray) -> Step:
        try:
            with self.sandbox:
                return self._stepper.step(actions)
        except RunError as error:
            raise self._blame(error) from None

    def call(self, call: Call, restart: bool) -> list[Any]:
        try:
            with self.sandbox:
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

    def states(self) -> list[State]:
        """One state for all copies."""
        return [self.state_dict()]

    def restore(self, states: list[State], step: int) -> list[Restored]:
        self.rebuild(states[0])
        return [self.settle(states[0], derive_seed(self._seed, "restart", step))] * self._count

    def close(self) -> None:
        close_env(self._stepper.env, self.sandbox)

    def _start(self, seed: int) -> None:
        seed //= 2  # copy n gets seed + n, which must stay below 2**31 too
        self._reset_seed = seed
        self.sandbox = Sandbox(seed)
        is_atari = atari.wants_preprocessing(self._recipe, find_env(self._recipe.id, vector=True))
        with self.sandbox:
            env = make_vector_env(self._recipe, self._count)
            self._stepper = Stepper(
                env, self._spaces, self.view, self.latest, is_atari, self._tracker
            )
        try:
            with on_failure(self.close):
                with self.sandbox:
                    self._stepper.reset(seed)
                check_storable(self.own_states)
                self._keeper = None
                self.watch()
        except RunError as error:
            raise self._blame(error) from None

    def _layers(self) -> list[Any]:
        return list(layers_of(self._stepper.env))[::-1]

    def _holders(self) -> list[Any]:
        """A keeper can put back the attributes of these, but not of an object inside a list."""
        core = self._stepper.env.unwrapped
        inner = core.envs[:_MOST_INNER_ENVS] if isinstance(core, gym.vector.SyncVectorEnv) else []
        return [*self._layers(), *(x for env in inner for x in (env.unwrapped, *wrappers_of(env)))]

    def _seen(self) -> State:
        return self._stepper.state_dict()

    def _set_seen(self, seen: State) -> None:
        self._stepper.load_state_dict(seen)

    def _repeat_call(self, call: State) -> None:
        self.call(Call(**call), restart=False)

    def _repeat_steps(self, state: State, calls: Calls) -> str | None:
        return None if self._layers()[0] in self._savers() else NO_STEPS_KEPT

    def _look_ahead(self) -> int:
        rng, actions, results = stream(0, "look ahead"), self._spaces.actions, []
        for _ in range(STEPS_AHEAD):
            chosen = actions.random(rng.random((self._count, actions.size)), self.view.mask)
            with forbidding_effects(self.spares_the_world):
                step = self.step(chosen)
            results.append(checksum({"step": step._replace(info=None).arrays()}))
        return checksum({"results": results})

    def _restart(self, state: State, seed: int) -> None:
        self.close()
        self._start(seed)
        calls = [*self._first_calls, *(Call(**call) for _, call in state["calls"])]
        self._first_calls = []
        for call in calls:
            self.call(call, restart=call is calls[-1])

    def _blame(self, error: RunError) -> RunError:
        return RunError(f"The vector env {self._recipe.id}: {error}.")
