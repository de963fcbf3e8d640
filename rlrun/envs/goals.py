"""The GoalEnv interface: what a step would have earned, and whether it would have ended its
episode, had the goal been another."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlrun.envs.interface import wrappers_of
from rlrun.errors import RunError

ACHIEVED, DESIRED, IS_SUCCESS = "achieved_goal", "desired_goal", "is_success"
REWARD, TERMINATED = "compute_reward", "compute_terminated"

_TYPES: dict[str, type] = {"bool": bool, "int": int, "float": float}


class GoalMethods(NamedTuple):
    """How an env's methods are called."""

    takes_batches: dict[str, bool]  # for each of the two methods that it has
    read_keys: dict[str, str]  # of `info`, each with the name of its value's type

    @property
    def info_keys(self) -> list[str]:
        """Those that are stored with each step."""
        return [*self.read_keys, IS_SUCCESS]


class Info(dict[str, Any]):
    """An `info` that notes the keys which are asked of it."""

    def __init__(self, entries: Mapping[str, Any], asked: set[str]) -> None:
        super().__init__(entries)
        self._asked = asked

    def __getitem__(self, key: str) -> Any:
        self._asked.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._asked.add(key)
        return super().__contains__(key)

    def copy(self) -> "Info":
        return Info(self, self._asked)

    def get(self, key: str, default: Any = None) -> Any:
        self._asked.add(key)
        return super().get(key, default)


def owner_of(env: gym.Env[Any, Any], method: str) -> Any:
    """The outermost layer that has the method itself, or None."""
    return next((x for x in (*wrappers_of(env), env.unwrapped) if method in dir(x)), None)


def call_with_goals(
    method: Any, achieved: np.ndarray, desired: np.ndarray, infos: list[Info], as_batch: bool
) -> np.ndarray:
    """One number for each row. A batch has its infos in an array, as Stable-Baselines3 gives it."""
    achieved, desired = achieved.copy(), desired.copy()  # the method may work in place
    if as_batch:
        batch_of_infos = np.empty(len(infos), object)
        batch_of_infos[:] = infos
        results = method(achieved, desired, batch_of_infos)
    else:
        goals = (each.tolist() if each.ndim == 1 else each for each in (achieved, desired))
        results = [np.ravel(method(*row)) for row in zip(*goals, infos, strict=True)]
    return np.asarray(results, np.float64).reshape(len(infos))


def judge(
    env: gym.Env[Any, Any],
    methods: GoalMethods,
    achieved: np.ndarray,
    desired: np.ndarray,
    numbers: np.ndarray,
) -> list[np.ndarray]:
    """The result of each of the env's methods. `numbers` has each row's values of the info keys."""
    asked: set[str] = set()
    if keys := methods.read_keys:
        infos = [Info(_entries(keys, row), asked) for row in numbers.tolist()]
    else:
        infos = [Info({}, asked)] * len(numbers)
    results = []
    for name, as_batch in methods.takes_batches.items():
        try:
            method = getattr(owner_of(env, name), name)
            results.append(call_with_goals(method, achieved, desired, infos, as_batch))
        finally:
            if unknown := asked.difference(keys):
                raise RunError(
                    f"{name} has read info[{unknown.pop()!r}], which it did not read in the first "
                    "steps, so the buffer lacks it. Have it read that key on every call"
                )
        if not np.isfinite(results[-1]).all():
            raise RunError(f"{name} has given NaN or inf")
    return results


def _entries(kinds: dict[str, str], numbers: list[float]) -> dict[str, Any]:
    """The `info` that stored numbers stand for. A flag is a bool again, and an index an int."""
    entries = {}
    for (key, kind), number in zip(kinds.items(), numbers, strict=False):
        if not math.isnan(number):
            entries[key] = _TYPES[kind](number) if number.is_integer() else number
    return entries
