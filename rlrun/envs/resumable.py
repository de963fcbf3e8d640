"""Saves a training env in mid-episode, and brings it back.

Envs cannot be copied: a pickled MuJoCo, Box2D or ALE env silently comes back as a new one. So an
episode is saved as the generator's state before its reset, and the actions since. An env with
`state_dict` and `load_state_dict` is asked instead. Either way the result is checked.
"""

import importlib
import json
import zlib
from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.envs.checked import CheckedEnv
from rlrun.envs.make import wrappers_of
from rlrun.envs.recipe import Recipe
from rlrun.envs.spaces import Spaces
from rlrun.state import State, split

_MOST_REPLAYED = 2_000_000  # steps; this bounds the memory of an episode that never ends

# Their physics world outlives `reset`, so only a replay from the very start restores them.
_REPLAYED_WHOLE = ("BipedalWalker", "CarRacing")

# The attributes of these are known to come back, or not to matter.
_TRUSTED = ("gymnasium.envs.", "gymnasium.wrappers.common", "gymnasium.wrappers.atari", "ale_py")


class ResumableEnv(CheckedEnv):
    def __init__(self, recipe: Recipe, spaces: Spaces) -> None:
        super().__init__(recipe, spaces)
        self._core: Any = self.env.unwrapped
        self._saves_itself = all(map(self.env.has_wrapper_attr, ("state_dict", "load_state_dict")))
        self._replays_whole = any(
            kind.__name__ in _REPLAYED_WHOLE for kind in type(self._core).__mro__
        )
        self._has_emulator = type(self._core).__module__.startswith("ale_py")
        self._action_type = np.float64 if spaces.actions.continuous else np.int64
        self._most_bytes = _MOST_REPLAYED * 8 * spaces.actions.size
        self._origin: State = {}
        self._actions: bytearray | None = None

    def reset(self, seed: int | None = None) -> None:
        if not self._saves_itself and (seed is not None or not self._replays_whole):
            self._origin = {"seed": seed} | (self._generators() if seed is None else {})
            self._actions = bytearray()
        super().reset(seed)

    def step(self, action: np.ndarray) -> tuple[float, bool, bool]:
        if self._actions is not None:
            self._actions += action.astype(self._action_type, copy=False).tobytes()
            if len(self._actions) > self._most_bytes:
                self._actions = None
        return super().step(action)

    def state_dict(self) -> State:
        state = {"seen": self._seen(), "attributes": self._attributes(), "regret": self.regret}
        if self._saves_itself:
            return state | {"own": self.env.get_wrapper_attr("state_dict")()}
        actions = (
            None
            if self._actions is None
            else np.frombuffer(bytes(self._actions), self._action_type)
        )
        return state | {"origin": self._origin, "actions": actions}

    def restore(self, state: State, spare_seed: int) -> tuple[bool, str | None]:
        """Returns whether a new episode had to begin, and what is not as it was."""
        try:
            problem: str | None = "it was saved as a compiled env"
            if "seen" in state:
                problem = (self._load if "own" in state else self._replay)(state)
        except Exception as error:  # an env in another state may well refuse the old actions
            problem = f"restoring it raised {error!r}"
        self.regret = state.get("regret")
        if problem:
            self.reset(spare_seed)
            return True, f"begins a new episode, because {problem}"
        now = self._attributes()
        changed = [
            name for name, saved in state["attributes"].items() if now.get(name, saved) != saved
        ]
        return False, f"did not get back {', '.join(changed)}" if changed else None

    def _replay(self, state: State) -> str | None:
        if state["actions"] is None:
            return f"it had more than {_MOST_REPLAYED:,} steps to replay"
        origin = state["origin"]
        if origin["seed"] is None:
            self._set_generators(origin)
        if origin["seed"] is None or origin["seed"] != self._origin.get("seed"):  # or it just was
            self.reset(origin["seed"])
        for action in state["actions"].reshape(-1, self.spaces.actions.size):
            if self.step(action)[2]:
                self.reset()
        same = _digest(self._seen()) == _digest(state["seen"])
        return None if same else "replaying its actions did not lead to the saved observation"

    def _load(self, state: State) -> str | None:
        seen = state["seen"]
        self.env.get_wrapper_attr("load_state_dict")(state["own"])
        self._set_generators(seen)
        self._frames, self.obs, self.mask = seen["frames"], seen["obs"], seen["mask"]
        self._return, self._length, self._success = seen["episode"]
        for layer in self._layers():
            if isinstance(layer, gym.wrappers.TimeLimit):
                layer._elapsed_steps = self._length
        if _digest(self.env.get_wrapper_attr("state_dict")()) != _digest(state["own"]):
            return "its load_state_dict() did not bring back what its state_dict() gave"
        return None

    def _seen(self) -> State:
        seen = {"frames": self._frames, "obs": self.obs, "mask": self.mask, "episode": self.episode}
        return seen | {"generator": self._generators()["generator"]}

    def _generators(self) -> State:
        generator = getattr(self._core.np_random, "bit_generator", None)
        state = {"generator": generator and generator.state}
        if self._has_emulator:
            emulator = self._core.clone_state(include_rng=True).serialize()
            state["emulator"] = np.frombuffer(emulator, np.uint8)
        return state

    def _set_generators(self, state: State) -> None:
        if state["generator"]:
            self._core.np_random.bit_generator.state = state["generator"]
        if "emulator" in state:
            emulator = importlib.import_module("ale_py").ALEState(state["emulator"].tobytes())
            self._core.restore_state(emulator)

    def _attributes(self) -> dict[str, int]:
        """Checksums of the numbers that the user's classes hold. State that outlives an episode
        and is not in the observation shows only here."""
        found = {}
        for layer in self._layers():
            kind = type(layer)
            speaks_for_itself = self._saves_itself and hasattr(kind, "state_dict")
            if not (speaks_for_itself or kind.__module__.startswith(_TRUSTED)):
                for name, value in vars(layer).items():
                    if not name.startswith("_np_random") and _is_numeric(value):
                        found[f"{kind.__name__}.{name}"] = _digest({"value": _plain(value)})
        return found

    def _layers(self) -> list[gym.Env[Any, Any]]:
        return [*wrappers_of(self.env), self._core]


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple | deque):
        return all(map(_is_numeric, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf" and value.dtype.itemsize <= 8
    return isinstance(value, int | float | np.random.Generator)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | deque):
        return [_plain(item) for item in value]
    return value.bit_generator.state if isinstance(value, np.random.Generator) else value


def _digest(state: State) -> int:
    tree, arrays = split(state)
    checksum = zlib.crc32(json.dumps(tree).encode())
    for array in arrays.values():
        checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum
