"""An env that is written as a few plain functions, which the fast backend can compile."""

import dis
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlrun.errors import ConfigError, at_line
from rlrun.spaces.describing import named_leaves
from rlrun.spaces.structured import describe_actions

_FUNCTIONS = {
    "start": "state, params, rng",
    "advance": "state, action, params, rng",
    "observe": "state, params, obs",
    "mask": "state, params, legal",
    "inform": "state, params, info",
}
_OF_NUMBERS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
_DERIVED = ("reset", "step", "action_masks")


class CompiledEnv(gym.Env[Any, Any]):
    """A Gymnasium env whose `reset` and `step` are derived from static methods.

    The constructor sets the two spaces, `state_size` and any `params`. All that changes in an
    episode is in `state`, a float64 array of that size. `rng` is a NumPy generator.
    """

    state_size: int
    params: np.ndarray = np.zeros(0)
    """Numbers that the functions may read and never change, as a 1-D array of any length."""

    mask: ClassVar[Callable[[np.ndarray, np.ndarray, np.ndarray], None] | None] = None
    """Optionally, `mask(state, params, legal)` sets each legal choice of `legal` to True."""

    info_keys: Sequence[str] = ()
    """The keys of each step's `info`, if the env has an `inform`."""

    inform: ClassVar[Callable[[np.ndarray, np.ndarray, np.ndarray], None] | None] = None
    """Optionally, `inform(state, params, info)` fills a number for each of the `info_keys`."""

    @staticmethod
    def start(state: np.ndarray, params: np.ndarray, rng: np.random.Generator) -> None:
        """Begins an episode. `state` is all zeros."""

    @staticmethod
    def advance(
        state: np.ndarray, action: np.ndarray, params: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, bool]:
        """Changes `state`, and returns the reward and whether the episode has terminated.

        `action` is a 1-D array in the env's own units: int64 for choices, and float64 for a Box.
        A Dict or a Tuple gives its numbers in its own order, as float64 if it has a Box.
        """
        raise NotImplementedError

    @staticmethod
    def observe(state: np.ndarray, params: np.ndarray, obs: np.ndarray) -> None:
        """Fills the 1-D array `obs`, which is all zeros, with the observation's numbers."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        check_definition(self)
        self.params = np.ascontiguousarray(self.params, np.float64)  # once, and not at each step
        self.state = np.zeros(self.state_size)
        self._fill("start", self.state, self.np_random)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        is_real = any(isinstance(leaf, spaces.Box) for leaf in leaves_of(self.action_space))
        numbers = _numbers_in(action, self.action_space)
        given = _read_only(numbers.astype(np.float64 if is_real else np.int64))
        result = type(self).advance(self.state, given, read_only_params(self), self.np_random)
        if not isinstance(result, tuple) or len(result) != 2:
            raise ConfigError(f"{type(self).__name__}.advance must return (reward, terminated).")
        return self._observation(), float(result[0]), bool(result[1]), False, self._info()

    def action_masks(self) -> np.ndarray | None:
        """The legal choices, or None if the env has no `mask`."""
        if type(self).mask is None:
            return None
        if not len(legal := np.zeros(sum(describe_actions(self.action_space).counts), bool)):
            raise ConfigError("Box actions cannot be masked. Remove `mask`.")
        self._fill("mask", _read_only(self.state), legal)
        return legal

    def _info(self) -> dict[str, Any]:
        if not self.info_keys:
            return {}
        self._fill("inform", _read_only(self.state), numbers := np.zeros(len(self.info_keys)))
        pairs = zip(self.info_keys, numbers.tolist(), strict=True)
        return {key: number for key, number in pairs if not math.isnan(number)}

    def _observation(self) -> Any:
        numbers = np.zeros(sum(map(_size, leaves_of(self.observation_space))))
        self._fill("observe", _read_only(self.state), numbers)
        return _shaped(numbers, self.observation_space)

    def _fill(self, name: str, state: np.ndarray, last: Any) -> None:
        if getattr(type(self), name)(state, read_only_params(self), last) is not None:
            raise ConfigError(
                f"{type(self).__name__}.{name} must write into the array that it is given, and "
                "return nothing."
            )


def check_definition(env: CompiledEnv) -> None:
    """Refuses a class that lacks a part, or has one of the wrong kind."""
    kind: Any = type(env)
    _check_functions(kind)
    size = getattr(env, "state_size", None)
    if not isinstance(size, int | np.integer) or size < 0:
        raise ConfigError(f"{kind.__name__} must set self.state_size to a whole number.")
    if isinstance(env.info_keys, str) or bool(env.info_keys) != bool(kind.inform):
        raise ConfigError(
            f"For an `info`, {kind.__name__} needs both a list of names in info_keys, and a "
            "@staticmethod inform(state, params, info)."
        )
    if np.ndim(env.params) != 1:
        raise ConfigError(f"{kind.__name__}.params must be a 1-D array. Flatten it with ravel().")


@functools.lru_cache(maxsize=64)
def _check_functions(kind: Any) -> None:
    for name, arguments in _FUNCTIONS.items():
        found = next(vars(base)[name] for base in kind.__mro__ if name in vars(base))
        is_missing = name in ("advance", "observe") and found is vars(CompiledEnv)[name]
        if is_missing or not isinstance(found, staticmethod | None):
            raise ConfigError(f"{kind.__name__} needs a @staticmethod {name}({arguments}).")
        if code := getattr(getattr(kind, name), "__code__", None):
            _check_fills_in_place(code, argument=0 if "rng" in arguments else 2)


def _check_fills_in_place(code: CodeType, argument: int) -> None:
    """`obs = ...` would make a new array, and leave the real one as it was."""
    if argument >= code.co_argcount:
        return
    name = code.co_varnames[argument]
    for before, each in itertools.pairwise(dis.get_instructions(code)):
        is_augmented = before.opname == "BINARY_OP" and before.argrepr.endswith("=")
        if each.opname == "STORE_FAST" and each.argval == name and not is_augmented:
            text = (
                f"This would leave the env's own array unchanged. Write {name}[:] = ... instead, "
                "or use another name."
            )
            line = each.positions and each.positions.lineno
            raise at_line(code.co_filename, line or code.co_firstlineno, text)


def read_only_params(env: CompiledEnv) -> np.ndarray:
    """Its `params`, as contiguous float64."""
    return _read_only(np.ascontiguousarray(env.params, np.float64))


def overridden_method(env: CompiledEnv) -> str | None:
    """A method of its own that the compiled functions would bypass, if it has one."""
    for name in _DERIVED:
        if name in vars(env) or getattr(type(env), name) is not getattr(CompiledEnv, name):
            return name
    return None


def leaves_of(space: spaces.Space[Any]) -> Iterator[spaces.Space[Any]]:
    """The spaces inside a Dict or a Tuple, in the order in which `observe` fills them."""
    for _, leaf in named_leaves(space, []):
        if not isinstance(leaf, _OF_NUMBERS):
            raise ConfigError(f"A CompiledEnv cannot have a {type(leaf).__name__} space.")
        yield leaf


def _size(leaf: spaces.Space[Any]) -> int:
    return math.prod(leaf.shape or ())


def _shaped(numbers: np.ndarray, space: spaces.Space[Any]) -> Any:
    """A member of the space, from the first of the numbers."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        part = numbers[: _size(space)]
        if not (np.issubdtype(space.dtype, np.floating) or np.isfinite(part).all()):
            raise ValueError("`observe` gave NaN or inf for an entry of whole numbers.")
        return part.astype(space.dtype).reshape(space.shape or ())[()]
    members, start = [], 0
    for child in space.values() if isinstance(space, spaces.Dict) else space.spaces:
        members.append(_shaped(numbers[start:], child))
        start += sum(map(_size, leaves_of(child)))
    if isinstance(space, spaces.Dict):
        return dict(zip(space.keys(), members, strict=True))
    return tuple(members)


def _numbers_in(member: Any, space: spaces.Space[Any]) -> np.ndarray:
    """The inverse of `_shaped`."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return np.ravel(member)
    children = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    return np.concatenate([_numbers_in(member[key], child) for key, child in children])


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
