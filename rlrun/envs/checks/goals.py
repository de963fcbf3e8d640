"""Plays a goal env for a few steps, to find out how its goals can be relabelled."""

import copy
import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlrun.core.seeding import stream
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.goals import (
    ACHIEVED,
    DESIRED,
    IS_SUCCESS,
    REWARD,
    TERMINATED,
    GoalMethods,
    Info,
    call_with_goals,
    judge,
    owner_of,
)
from rlrun.envs.info import as_number
from rlrun.envs.interface import wrappers_of
from rlrun.envs.local.checked import CheckedEnv
from rlrun.errors import ConfigError, RunError, located
from rlrun.spaces.observations import Entry
from rlrun.spaces.spaces import Spaces

_STEPS = 23  # a count that a goal's size is unlikely to share, so a wrong axis shows
_STEPS_COMPARED = 200


class GoalEnvInfo(NamedTuple):
    """What a goal env's first steps showed."""

    methods: GoalMethods
    dtypes: dict[str, np.dtype[Any]]  # of the two goals
    tells_success: bool  # by `compute_terminated` or `info["is_success"]`


def goal_entries(spaces: Spaces) -> dict[str, Entry]:
    """Those of the two goals that the observation has at its top."""
    entries = spaces.observations.entries
    return {key: each for key in (ACHIEVED, DESIRED) for each in entries if each.path == [key]}


def inspect_goals(info: EnvInfo, seed: int, is_new: bool = True) -> GoalEnvInfo:
    """Refuses an env whose goals cannot be relabelled. For a run that `is_new`, it plays longer."""
    try:
        _check_spaces(info)
        with info.trial_env(seed) as env:
            return _inspect(env, seed, _STEPS_COMPARED if is_new else _STEPS)
    except (ConfigError, RunError) as error:
        raise ConfigError(f"algo.replay=hindsight cannot use {info.recipe.id}: {error}.") from None


def _check_spaces(info: EnvInfo) -> None:
    if info.recipe.vector:
        raise ConfigError("it is a vector env. Drop env.vector=true, and use env.workers")
    if len(entries := goal_entries(info.spaces)) < 2:
        raise ConfigError(
            f"its observation must be a Dict in which {ACHIEVED} and {DESIRED} are each one array"
        )
    achieved, desired = entries.values()
    if "image" in (achieved.kind, desired.kind):
        raise ConfigError("its goals are images. Set env.image=false")
    if (achieved.shape, achieved.counts) != (desired.shape, desired.counts):
        raise ConfigError(f"{ACHIEVED} and {DESIRED} must have the same space")


def _inspect(env: CheckedEnv, seed: int, n_steps: int) -> GoalEnvInfo:
    if (owner := owner_of(env.env, REWARD)) is None:
        raise ConfigError(f"it has no method {REWARD}({ACHIEVED}, {DESIRED}, info)")
    played = _play(env, owner, seed, n_steps)
    steps = played[:_STEPS]
    space: Any = env.env.observation_space
    dtypes = {key: space[key].dtype for key in (ACHIEVED, DESIRED)}
    achieved, desired = (np.array([each[0][key] for each in steps], dtypes[key]) for key in dtypes)
    # With these, the results differ between rows, even if the reward is sparse.
    (goals := copy.deepcopy(space[DESIRED])).seed(seed)
    desired[::3], desired[1::3] = achieved[::3], [goals.sample() for _ in desired[1::3]]

    infos = [each[4] for each in steps]
    with env.sandbox:
        methods = _find_methods(env.env, achieved, desired, infos)
        if n_steps > _STEPS:
            _compare_with_steps(env.env, methods, played, dtypes)
    has_flag = any(info.get(IS_SUCCESS) is not None for info in infos)
    return GoalEnvInfo(methods, dtypes, has_flag or TERMINATED in methods.takes_batches)


def _play(env: CheckedEnv, owner: Any, seed: int, n_steps: int) -> list[tuple[Any, ...]]:
    """What some random steps return. `owner` is the layer that has `compute_reward`."""
    inner, outer = _recording(owner), _recording(env.env)
    env.reset(seed)
    rng = stream(seed, "trial")
    for _ in range(n_steps):
        if env.step(env.random_action(rng))[2]:
            env.reset()
    outside = itertools.takewhile(lambda layer: layer is not owner, wrappers_of(env.env))
    is_wrapped = any(isinstance(layer, gym.RewardWrapper) for layer in outside)
    if is_wrapped or len(inner) != len(outer) or not all(map(_is_same_step, inner, outer)):
        raise ConfigError(
            f"a wrapper changes the rewards or the goals, which {REWARD} would not know of. Give "
            f"that wrapper its own {REWARD}, or use the normalize keys in its place"
        )
    return outer


def _find_methods(
    env: gym.Env[Any, Any], achieved: np.ndarray, desired: np.ndarray, given: list[dict[str, Any]]
) -> GoalMethods:
    """Refuses methods that would not give the truth about another goal."""
    asked: set[str] = set()
    infos = [Info(each, asked) for each in given]
    takes_batches, expected = {}, []
    for name in (REWARD, TERMINATED):
        layer = owner_of(env, name)
        if layer and (found := _try_method(name, getattr(layer, name), achieved, desired, infos)):
            takes_batches[name] = found[0]
            expected.append(found[1][::-1])
    kinds = {key: _kind_of([each[key] for each in given if key in each]) for key in sorted(asked)}
    methods = GoalMethods(takes_batches, kinds)

    numbers = np.array([numbers_in(each, methods.info_keys) for each in given])
    try:
        backwards = judge(env, methods, achieved[::-1], desired[::-1], numbers[::-1])
    except (KeyError, TypeError):
        backwards = []
    if not (backwards and np.allclose(backwards, expected)):
        raise ConfigError(
            f"{REWARD} or {TERMINATED} gives other results when it is asked again. Each must "
            "depend only on its goals and on numbers read as info[key], and must change nothing"
        )
    if np.array_equal(judge(env, methods, achieved, achieved, numbers)[0], expected[0][::-1]):
        raise ConfigError(
            f"{REWARD} gives the same for any {DESIRED}. It must use the goals that it is given, "
            "and not the env's own or a distance from info"
        )
    return methods


def _compare_with_steps(
    env: gym.Env[Any, Any], methods: GoalMethods, steps: list[Any], dtypes: dict[str, Any]
) -> None:
    """Refuses methods that say otherwise of the real goal than the real steps did."""
    achieved, desired = (np.array([each[0][key] for each in steps], dtypes[key]) for key in dtypes)
    numbers = np.array([numbers_in(each[4], methods.info_keys) for each in steps])
    computed, *ends = judge(env, methods, achieved, desired, numbers)
    rewards, terminated = (np.array([each[at] for each in steps], float).ravel() for at in (1, 2))
    if ends and (ends[0] > terminated).any():
        raise ConfigError(f"{TERMINATED} ends an episode at a step after which the env went on")
    # A cost that has nothing to do with the goal is kept. One that comes with the goal is not that.
    levels = np.unique(computed)
    if len(levels) == 2:
        low, high = (rewards[computed == level] for level in levels)
        is_steady = np.ptp(low) == np.ptp(high) == 0
        if is_steady and not np.isclose(high[0] - low[0], levels[1] - levels[0]):
            raise ConfigError(
                f"step() pays {high[0]:g} on the goal and {low[0]:g} elsewhere, and {REWARD} "
                f"gives {levels[1]:g} and {levels[0]:g}. Have step() call {REWARD}"
            )


def _kind_of(values: list[Any]) -> str:
    return {"b": "bool", "i": "int", "u": "int"}.get(np.asarray(values[:1]).dtype.kind, "float")


def _recording(layer: gym.Env[Any, Any]) -> list[tuple[Any, ...]]:
    """A list that gets a copy of what the layer's `step` returns from now on."""
    results, step = [], layer.step

    def record(action: Any) -> Any:
        obs, *middle, info = result = step(action)
        results.append((copy.deepcopy(obs), *middle, dict(info)))
        return result

    layer.step = record  # type: ignore[method-assign]
    return results


def _is_same_step(inner: tuple[Any, ...], outer: tuple[Any, ...]) -> bool:
    try:
        goals = [(inner[0][key], outer[0][key]) for key in (ACHIEVED, DESIRED)]
        return all(np.allclose(*pair) for pair in [(inner[1], outer[1]), *goals])
    except (LookupError, TypeError, ValueError):
        return False


def _try_method(
    name: str, method: Any, achieved: np.ndarray, desired: np.ndarray, infos: list[Info]
) -> tuple[bool, np.ndarray] | None:
    """Whether a batch gives what its rows give alone, and what that is. None if the method is
    only a placeholder."""
    answers, failures = {}, []
    for as_batch in (False, True):
        try:
            answers[as_batch] = call_with_goals(method, achieved, desired, infos, as_batch)
        except Exception as error:
            failures.append(error)
    if not answers and name == TERMINATED and isinstance(failures[0], NotImplementedError):
        return None
    if not answers:
        raise ConfigError(f"its {name} fails with {located(failures[0])}")
    expected = next(iter(answers.values()))
    return True in answers and np.allclose(answers[True], expected), expected


def numbers_in(info: Mapping[str, Any], keys: list[str]) -> list[float]:
    """The value of each key, with NaN for one that is missing."""
    numbers = []
    for key in keys:
        number, fault = (math.nan, "") if info.get(key) is None else as_number(info[key])
        if fault and key != IS_SUCCESS:
            raise RunError(f"{REWARD} reads info[{key!r}], which is {fault}, and not one number")
        numbers.append(number)
    return numbers
