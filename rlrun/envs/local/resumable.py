"""One training env, which is brought back by repeating its recent actions."""

import importlib
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.seeding import stream
from rlrun.core.state import State, checksum
from rlrun.envs.calls import Call
from rlrun.envs.episodes import RETURN, SUCCESS
from rlrun.envs.games.joint import JointEnv
from rlrun.envs.interface import wrappers_of
from rlrun.envs.local.checked import CheckedEnv
from rlrun.envs.making.single import KEEPING_THEIR_WORLD, is_stock
from rlrun.envs.recipe import Recipe
from rlrun.resuming.action_log import MOST_REPEATED, ActionLog, not_repeated
from rlrun.resuming.restorable import STEPS_AHEAD, Calls, Restorable
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.effects import SideEffect, forbidding_effects

# Simulators that cannot be looked into, but that the same steps are known to restore in these envs.
_KNOWN_SIMULATORS = ("gymnasium.envs.box2d.", "ale_py.", "mpe2.")
_THEIR_OBJECTS = ("Box2D.", "builtins.SwigPy", "ale_py.", "pygame.")


class ResumableEnv(CheckedEnv, Restorable):
    """One copy of an env, which can be saved and brought back to where it was."""

    def __init__(
        self, recipe: Recipe, spaces: Spaces, seed: int, stored_keys: Sequence[str] = ()
    ) -> None:
        super().__init__(recipe, spaces, seed, stored_keys=stored_keys)
        self._core: Any = self.env.unwrapped
        simulated = self._core.game.unwrapped if isinstance(self._core, JointEnv) else self._core
        ancestors, savers = type(simulated).__mro__, self._savers()
        # A wrapper's state_dict says nothing of a stock env inside it, whose steps are harmless.
        self._repeats = not savers or (is_stock(self._core) and self._core not in savers)
        # Only all their steps from the very start restore these.
        self._repeats_whole = any(kind.__name__ in KEEPING_THEIR_WORLD for kind in ancestors)
        self._has_emulator = any(kind.__module__.startswith("ale_py.") for kind in ancestors)
        self._is_known = any(kind.__module__.startswith(_KNOWN_SIMULATORS) for kind in ancestors)
        self.log = ActionLog(spaces.actions, overlap=not self.is_well_known)
        self.spares_the_world = not (recipe.repeat_side_effects or self.is_well_known)

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        if seed is not None and self._repeats:
            self.log.begin({"seed": seed})
        elif self.log.wants_an_origin and self._repeats and not self._repeats_whole:
            self.log.begin(self._origin())
        super().reset(seed, options)

    def step(self, action: np.ndarray) -> tuple[float, bool, bool]:
        self.log.add(np.asarray(action, self.spaces.actions.exact_type).tobytes())
        result = super().step(action)
        if result[2]:
            self.log.end_episode(self._totals[RETURN])
        return result

    def _layers(self) -> list[Any]:
        return [self._core, *reversed(list(wrappers_of(self.env)))]

    def _seen(self) -> State:
        return {
            "obs": self.obs,
            "mask": self.mask,
            "generator": self._generator_state(),
            "episode": self._tracker.state_dict(),
            "regret": self.regret,
            "elapsed": [layer._elapsed_steps for layer in self._time_limits()],
            "log": self.log.state_dict() if self._repeats else None,
        }

    def _set_seen(self, seen: State) -> None:
        self.obs, self.mask, self.regret = seen["obs"], seen["mask"], seen["regret"]
        self._set_generator_state(seen["generator"])
        self._tracker.load_state_dict(seen["episode"])
        for layer, steps in zip(self._time_limits(), seen["elapsed"], strict=False):
            layer._elapsed_steps = steps
        if seen["log"] and self._failure:  # or else repeating the steps has logged them again
            self.log.load_state_dict(seen["log"])

    def _repeat_call(self, call: State) -> None:
        self.call(Call(**call))

    def _repeat_steps(self, state: State, calls: Calls) -> str | None:
        self._failure, seen = None, state["seen"]
        if not seen["log"]:
            return None
        try:
            if self.spares_the_world and self._keeper:
                self._keeper.refuse_open_connections()
            if seen["log"]["actions"] is None:
                return f"it had more than {MOST_REPEATED:,} steps to repeat"
            with forbidding_effects(self.spares_the_world):
                returns = self._play(seen["log"], calls)
        except SideEffect as effect:
            self._acts_on_the_world = True
            return not_repeated(effect)
        if seen["log"]["returns"] not in (None, returns) or _gist(self._seen()) != _gist(seen):
            return "repeating its actions did not lead to the saved observation and rewards"
        self._set_seen(seen)
        return None

    def _play(self, log: State, calls: Calls) -> list[float]:
        """Returns the rewards of the episodes that ended on the way."""
        origin, actions = log["origin"], log["actions"].reshape(-1, self.spaces.actions.size)
        self._repeat_calls(calls, steps_ago=len(actions) + 1)
        if origin["seed"] is None:
            self._set_origin(origin)
        if origin["seed"] is None or origin["seed"] != self.log.seed:  # or it just was
            self.log.clear()
            self.reset(origin["seed"])
        returns = []
        for taken, action in enumerate(actions):
            self._repeat_calls(calls, steps_ago=len(actions) - taken)
            if self.step(action)[2]:
                returns.append(self._totals[RETURN])
                self.reset()
        self._repeat_calls(calls, steps_ago=0)
        return returns

    def _look_ahead(self) -> int:
        rng, results = stream(0, "look ahead"), []
        with forbidding_effects(self.spares_the_world):
            for index in range(STEPS_AHEAD):
                result = self.step(self.random_action(rng))
                results.append([result, self.obs])
                if result[2] or index == STEPS_AHEAD // 2:
                    self.reset()
        return checksum({"results": results})

    def _restart(self, state: State, seed: int) -> None:
        self.reset(seed)
        self.regret = state["seen"]["regret"] if "seen" in state else None

    def _is_trusted(self, kind: str, state: State) -> bool:
        return self._is_known and bool(state["seen"]["log"]) and kind.startswith(_THEIR_OBJECTS)

    def _origin(self) -> State:
        """All that an unseeded reset may draw from."""
        origin: State = {"seed": None, "generator": self._generator_state(), "generators": {}}
        if not self.is_well_known:
            origin["globals"] = self.sandbox.snapshot()
        if self._keeper:
            origin["generators"] = self._keeper.generator_states()
        if self._has_emulator:
            emulator = self._core.clone_state(include_rng=True).serialize()
            origin["emulator"] = np.frombuffer(emulator, np.uint8)
        return origin

    def _set_origin(self, origin: State) -> None:
        if "globals" in origin:
            self.sandbox.load_state_dict(origin["globals"])
        if self._keeper:
            self._keeper.set_generator_states(origin["generators"])
        self._set_generator_state(origin["generator"])
        if "emulator" in origin:
            emulator = importlib.import_module("ale_py").ALEState(origin["emulator"].tobytes())
            self._core.restore_state(emulator)

    def _generator_state(self) -> State | None:
        """Of `np_random`, which an env may have replaced with anything."""
        generator = getattr(self._core.np_random, "bit_generator", None)
        return generator and generator.state

    def _set_generator_state(self, state: State | None) -> None:
        if state:
            self._core.np_random.bit_generator.state = state

    def _time_limits(self) -> list[gym.wrappers.TimeLimit[Any, Any]]:
        return [each for each in self._layers() if isinstance(each, gym.wrappers.TimeLimit)]


def _gist(seen: State) -> int:
    """The values of `info` do not count, since they may be readings of a clock."""
    totals = seen["episode"]["totals"][0, : SUCCESS + 1].tolist()
    return checksum({"gist": [seen["obs"], seen["mask"], seen["generator"], totals]})
