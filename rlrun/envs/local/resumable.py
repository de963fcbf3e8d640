"""Saves a training env in mid-episode, and brings it back.

Envs cannot be copied: a pickled MuJoCo, Box2D or ALE env silently comes back as a new one. So an
env is rebuilt by replaying its recent actions, or by its own `load_state_dict`. A keeper then puts
back what outlives an episode, and compares all that the env holds with what it held.
"""

import dataclasses
import importlib
from collections import deque
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.seeding import stream
from rlrun.core.state import State, checksum, split
from rlrun.envs.calls import Call
from rlrun.envs.games.joint import JointEnv
from rlrun.envs.interface import wrappers_of
from rlrun.envs.local.checked import CheckedEnv
from rlrun.envs.making.single import is_stock
from rlrun.envs.recipe import Recipe
from rlrun.errors import located
from rlrun.resuming.action_log import MOST_REPLAYED, ActionLog, not_replayed
from rlrun.resuming.inventory import BulkChecksums
from rlrun.resuming.keeper import Keeper
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.effects import SideEffect, forbidding_effects

# Their physics world outlives `reset`, so only a replay from the very start restores them.
_REPLAYED_WHOLE = ("BipedalWalker", "CarRacing")

# Simulators that cannot be looked into, but that a replay is known to restore in these envs.
_REPLAYED_SIMULATORS = ("gymnasium.envs.box2d.", "ale_py.", "mpe2.")
_THEIR_OBJECTS = ("Box2D.", "builtins.SwigPy", "ale_py.", "pygame.")

_STEPS_AHEAD = 20


class ResumableEnv(CheckedEnv):
    """One copy of an env, which can be saved and brought back to where it was."""

    def __init__(self, recipe: Recipe, spaces: Spaces, seed: int) -> None:
        super().__init__(recipe, spaces, seed)
        self._core: Any = self.env.unwrapped
        simulated = self._core.game.unwrapped if isinstance(self._core, JointEnv) else self._core
        ancestors = type(simulated).__mro__
        self._savers = [layer for layer in self._layers() if _has_state_dict(layer)]
        # A wrapper's state_dict says nothing of a stock env inside it, which is safe to replay.
        self._replays = not self._savers or (
            is_stock(self._core) and self._core not in self._savers
        )
        self._replays_whole = any(kind.__name__ in _REPLAYED_WHOLE for kind in ancestors)
        self._has_emulator = any(kind.__module__.startswith("ale_py.") for kind in ancestors)
        self._has_known_simulator = any(
            kind.__module__.startswith(_REPLAYED_SIMULATORS) for kind in ancestors
        )
        self.log = ActionLog(spaces.actions, overlap=not self.is_well_known)
        self._keeper: Keeper | None = None
        self._restored: State | None = None  # the inventory that it was found to match
        self._spares_the_world = not (recipe.replay_side_effects or self.is_well_known)
        self._acts_on_the_world = False  # as a replay has found
        self._failure: str | None = None  # why `rebuild` did not lead to the saved state

    def watch(self, bulk: BulkChecksums | None = None) -> None:
        """From now on a checkpoint records all that the env holds."""
        self._keeper = self._keeper or Keeper(self._layers, bulk)

    def reset(self, seed: int | None = None) -> None:
        if seed is not None and self._replays:
            self.log.begin({"seed": seed})
        elif self.log.wants_an_origin and self._replays and not self._replays_whole:
            self.log.begin(self._origin())
        super().reset(seed)

    def step(self, action: np.ndarray) -> tuple[float, bool, bool]:
        self.log.add(np.asarray(action, self.spaces.actions.exact_type).tobytes())
        result = super().step(action)
        if result[2]:
            self.log.end_episode(self._return)
        return result

    def state_dict(self, bulk: BulkChecksums | None = None) -> State:
        """An env that fails to give its state costs its episode, and never the checkpoint."""
        try:
            return (
                (self.log.state_dict() if self._replays else {})
                | self.own_state()
                | {
                    "seen": self._seen(),
                    "regret": self.regret,
                    "globals": self.sandbox.state_dict(),
                    "was_shared": self.sandbox.was_shared,
                    "inventory": self._keeper and self._keeper.state_dict(bulk),
                }
            )
        except Exception as error:
            return {"lost": f"reading its state failed: {located(error)}"}

    def own_state(self) -> State:
        """What the `state_dict` methods of the env and its wrappers give, if they have any."""
        if not self._savers:
            return {}
        with self.sandbox:
            *inner, own = states = [layer.state_dict() for layer in self._savers]
        split({"state_dict()": states})
        elapsed = [layer._elapsed_steps for layer in self._time_limits()]
        return {"own": own, "inner": inner, "elapsed": elapsed}

    def shielding_generators(self) -> AbstractContextManager[None]:
        return self._keeper.shielding_generators() if self._keeper else nullcontext()

    def rebuild(self, state: State) -> None:
        """The first half of restoring. All copies do it before any does `settle`, since their
        code may share variables."""
        self._failure = state.get("lost", "it was saved as a compiled env")
        calls = deque(state.get("calls", ()))
        if state.get("inventory") or calls:
            self.watch()
        if self._keeper:
            self._keeper.remember_start()
        try:
            if "seen" in state:
                self._failure = self._harmless_replay(state, calls) if "actions" in state else None
            self._repeat(calls, steps_ago=0)
            if "own" in state:
                self._failure = self._load(state) or self._failure
        except Exception as error:  # an env in another state may well refuse the old actions
            self._failure = f"restoring it raised {located(error)}"
            with suppress(Exception):  # its new episode should still be at the right level
                self._repeat(calls, steps_ago=0)

    def settle(self, state: State, spare_seed: int) -> tuple[bool, str | None]:
        """Returns whether a new episode had to begin, and what is not as it was."""
        problems = []
        if "globals" in state:
            self.sandbox.load_state_dict(state["globals"])
        if state.get("inventory"):
            problems = self._put_back(state)
            self._restored = None if problems or self._failure else state["inventory"]
        elif self._keeper and "seen" in state:
            problems = ["was saved without the record that would let it be checked"]
        if state.get("was_shared"):
            problems.append("had to share the global generators with another thread")
        if self._failure:
            self.reset(spare_seed)
            problems.insert(0, f"begins a new episode, because {self._failure}")
        self.regret = state.get("regret")
        return bool(self._failure), ". It ".join(problems) or None

    def changed_since_restored(self) -> list[str]:
        """Call it once, when the callbacks have started. They may have set the env up afresh."""
        saved, self._restored = self._restored, None
        return self._keeper.compare(saved).lost if self._keeper and saved else []

    def _put_back(self, state: State) -> list[str]:
        assert self._keeper
        keeper, saved = self._keeper, state["inventory"]
        verdict, has_written = keeper.compare(saved), False
        if not self._failure or self._acts_on_the_world:  # its counters should still go on
            has_written = keeper.put_back(saved)
        elif not (verdict.hidden or verdict.altered) and self._goes_on_without_a_replay(state):
            self._failure = None

        verdict = keeper.compare(saved)
        # A replay that began from other values than the episode did may have misled a simulator.
        is_trusted = self._has_known_simulator and "actions" in state and not has_written
        hidden = {
            name: kind
            for name, kind in verdict.hidden.items()
            if not (self._is_vouched_for(name) or (is_trusted and kind.startswith(_THEIR_OBJECTS)))
        }
        return dataclasses.replace(verdict, hidden=hidden).problems()

    def _is_vouched_for(self, slot: str) -> bool:
        """A layer's `state_dict` speaks for that layer, and the env's also for the modules."""
        holder = slot.partition(".")[0].rstrip("'")
        layers = [layer for layer in self._layers() if type(layer).__name__ == holder]
        return all(layer in self._savers for layer in layers or [self._core])

    def _goes_on_without_a_replay(self, state: State) -> bool:
        """Whether putting its values back restores the env. They must all be back, and decide its
        future: it may have failed its replay because it also reads a file or the clock."""
        futures: list[int] = []
        while self._adopt(state):
            if len(futures) == 2:
                return futures[0] == futures[1]
            try:
                with forbidding_effects(self._spares_the_world):
                    futures.append(self._look_ahead())
            except Exception:
                break
        return False

    def _adopt(self, state: State) -> bool:
        assert self._keeper
        self._keeper.put_back(state["inventory"])
        self.sandbox.load_state_dict(state["globals"])
        self._set_seen(state["seen"])
        if "actions" in state:
            self.log.load_state_dict(state)
        return not self._keeper.compare(state["inventory"]).lost

    def _look_ahead(self) -> int:
        rng, results = stream(0, "look ahead"), []
        for index in range(_STEPS_AHEAD):
            result = self.step(self.random_action(rng))
            results.append([result, self.obs])
            if result[2] or index == _STEPS_AHEAD // 2:
                self.reset()
        return checksum({"results": results})

    def _harmless_replay(self, state: State, calls: deque[tuple[int, State]]) -> str | None:
        try:
            if self._spares_the_world and self._keeper:
                self._keeper.refuse_open_connections()
            with forbidding_effects(self._spares_the_world):
                return self._replay(state, calls)
        except SideEffect as effect:
            self._acts_on_the_world = True
            return not_replayed(effect)

    def _replay(self, state: State, calls: deque[tuple[int, State]]) -> str | None:
        if state["actions"] is None:
            return f"it had more than {MOST_REPLAYED:,} steps to replay"
        origin, actions = state["origin"], state["actions"].reshape(-1, self.spaces.actions.size)
        self._repeat(calls, steps_ago=len(actions) + 1)
        if origin["seed"] is None:
            self._set_origin(origin)
        if origin["seed"] is None or origin["seed"] != self.log.seed:  # or it just was
            self.log.clear()
            self.reset(origin["seed"])
        returns = []
        for taken, action in enumerate(actions):
            self._repeat(calls, steps_ago=len(actions) - taken)
            if self.step(action)[2]:
                returns.append(self._return)
                self.reset()
        self._repeat(calls, steps_ago=0)
        if returns != state.get("returns", returns) or not self._has_seen(state["seen"]):
            return "replaying its actions did not lead to the saved observation and rewards"
        self._set_seen(state["seen"])
        return None

    def _repeat(self, calls: deque[tuple[int, State]], steps_ago: int) -> None:
        """Makes, and removes, the callbacks' calls that are at least that old."""
        while calls and calls[0][0] >= steps_ago:
            with forbidding_effects(False):  # they set the env up, as its constructor does
                self.call(Call(**calls.popleft()[1]))

    def _load(self, state: State) -> str | None:
        states = [*state.get("inner", []), state["own"]]
        saved = checksum({"own": state["own"]})  # the env may change what it is handed
        with self.sandbox:
            for layer, own in zip(self._savers[-len(states) :], states, strict=True):
                layer.load_state_dict(own)
        self._set_seen(state["seen"])
        limits = self._time_limits()
        elapsed = state.get("elapsed", [self._length] * len(limits))
        for layer, steps in zip(limits, elapsed, strict=True):
            layer._elapsed_steps = steps
        if checksum({"own": self.own_state()["own"]}) != saved:
            return "its load_state_dict() did not bring back what its state_dict() gave"
        return None

    def _seen(self) -> State:
        seen = {"frames": self._frames, "obs": self.obs, "mask": self.mask, "episode": self.episode}
        seen |= {"generator": self._generator_state()}
        return seen | {"info": self._tally.state_dict()} if self._tally else seen

    def _has_seen(self, seen: State) -> bool:
        """The values of `info` do not count, since they may be readings of a clock."""
        return checksum(self._seen() | {"info": None}) == checksum(seen | {"info": None})

    def _set_seen(self, seen: State) -> None:
        self._frames, self.obs, self.mask = seen["frames"], seen["obs"], seen["mask"]
        self._return, self._length, self._success = seen["episode"]
        self._set_generator_state(seen["generator"])
        if self._tally:
            self._tally.load_state_dict(seen["info"])

    def _origin(self) -> State:
        """All that an unseeded reset may draw from."""
        origin: State = {"seed": None, "generator": self._generator_state()}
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
            self._keeper.set_generator_states(origin.get("generators", {}))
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

    def _layers(self) -> list[Any]:
        return [self._core, *reversed(list(wrappers_of(self.env)))]

    def _time_limits(self) -> list[gym.wrappers.TimeLimit[Any, Any]]:
        return [each for each in self._layers() if isinstance(each, gym.wrappers.TimeLimit)]


def _has_state_dict(layer: gym.Env[Any, Any]) -> bool:
    return hasattr(layer, "state_dict") and hasattr(layer, "load_state_dict")
