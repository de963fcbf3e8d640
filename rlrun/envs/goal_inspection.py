"""Plays a goal env for a few steps, to find out how its goals can be relabelled."""

import copy
from contextlib import closing
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlrun.core.seeding import stream
from rlrun.envs.checked import CheckedEnv
from rlrun.envs.goals import (
    ACHIEVED,
    DESIRED,
    REWARD,
    SUCCESS,
    TERMINATED,
    GoalMethods,
    Info,
    call_with_goals,
    numbers_in,
    owner_of,
)
from rlrun.envs.inspection import EnvInfo
from rlrun.envs.observations import Entry
from rlrun.envs.spaces import Spaces
from rlrun.errors import ConfigError, RunError, located

_STEPS = 23  # a count that a goal's size is unlikely to share, so a wrong axis shows


class GoalEnvInfo(NamedTuple):
    """What a goal env's first steps showed."""

    methods: GoalMethods
    dtypes: dict[str, np.dtype[Any]]  # of the two goals
    tells_success: bool  # by `compute_terminated` or `info["is_success"]`


def goal_entries(spaces: Spaces) -> dict[str, Entry]:
    """Those of the two goals that the observation has at its top."""
    entries = spaces.observations.entries
    return {key: each for key in (ACHIEVED, DESIRED) for each in entries if each.path == [key]}


def inspect_goals(info: EnvInfo, seed: int) -> GoalEnvInfo:
    """Refuses an env whose goals cannot be relabelled."""
    try:
        _check_spaces(info)
        with closing(CheckedEnv(info.recipe.for_copy(0), info.spaces, seed)) as env:
            return _inspect(env, seed)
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


def _inspect(env: CheckedEnv, seed: int) -> GoalEnvInfo:
    if (owner := owner_of(env.env, REWARD)) is None:
        raise ConfigError(f"it has no method {REWARD}({ACHIEVED}, {DESIRED}, info)")
    whole, inner, outer = env.env, _recording(owner), _recording(env.env)
    env.reset(seed)
    rng = stream(seed, "trial")
    for _ in range(_STEPS):
        if env.step(env.random_action(rng))[2]:
            env.reset()
    if not all(map(_is_same_step, inner, outer)) or len(inner) != len(outer):
        raise ConfigError(
            f"a wrapper changes the rewards or the goals, which {REWARD} would not know of. Give "
            f"that wrapper its own {REWARD}, or use the normalize keys in its place"
        )

    space: Any = whole.observation_space
    dtypes = {key: space[key].dtype for key in (ACHIEVED, DESIRED)}
    achieved = np.array([step[0][ACHIEVED] for step in outer], dtypes[ACHIEVED])
    desired = np.array([step[0][DESIRED] for step in outer], dtypes[DESIRED])
    desired[::2] = achieved[::2]  # so that the results differ between rows, even if sparse
    asked: set[str] = set()
    infos = [Info(step[4], asked) for step in outer]
    takes_batches: dict[str, bool] = {}
    with env.sandbox:
        for name in (REWARD, TERMINATED):
            if layer := owner_of(whole, name):
                answer = _takes_batches(name, getattr(layer, name), achieved, desired, infos)
                takes_batches |= {} if answer is None else {name: answer}
    methods = GoalMethods(takes_batches, sorted(asked))
    for step in outer:
        numbers_in(step[4], methods.info_keys)
    has_flag = any(step[4].get(SUCCESS) is not None for step in outer)
    return GoalEnvInfo(methods, dtypes, has_flag or TERMINATED in takes_batches)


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


def _takes_batches(
    name: str, method: Any, achieved: np.ndarray, desired: np.ndarray, infos: list[Info]
) -> bool | None:
    """Whether a batch gives what its rows give alone. None if the method is only a placeholder."""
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
    return True in answers and np.allclose(answers[True], answers.get(False, answers[True]))
