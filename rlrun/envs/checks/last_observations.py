"""Checks that a vector wrapper which changes observations also changes `info["final_obs"]`."""

import copy
import itertools
from contextlib import suppress
from typing import Any, cast

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from rlrun.core.seeding import stream
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.interface import VectorEnv, layers_of, reset_mode
from rlrun.envs.making.one_copy import SingleEnv
from rlrun.errors import ConfigError
from rlrun.spaces.rows import final_step, observation_row


def check_last_observations(info: EnvInfo, seed: int) -> None:
    """An episode may be long, so the innermost env is made to say that its first step ended one."""
    seen: list[tuple[Any, Any]] = []
    with info.trial_env(seed) as env:
        layers = list(layers_of(cast(SingleEnv, env.env.unwrapped).vector_env))
        if len(layers) == 1 or reset_mode(layers[0]) is not AutoresetMode.SAME_STEP:
            return
        env.reset(seed)
        _end_at_once(layers[-1])
        for layer in layers:
            _record(layer, seen)
        with suppress(Exception):  # a wrapper need not cope with an end that is not real
            env.step(env.random_action(stream(seed, "trial")))
    for wrapper, (inner, outer) in zip(layers[-2::-1], itertools.pairwise(seen), strict=False):
        if not _are_equal(inner[0], outer[0]) and _are_equal(inner[1], outer[1]):
            raise ConfigError(
                f"{type(wrapper).__name__} changes the observations and not the last one of an "
                'episode, which is in info["final_obs"]. Have it change that too, or give the '
                "env beneath it AutoresetMode.NEXT_STEP."
            )


def _end_at_once(core: VectorEnv) -> None:
    step = core.step

    def ending(actions: Any) -> Any:
        observations, rewards, terminated, truncated, info = step(actions)
        if not np.any(terminated | truncated):
            final = np.empty(1, object)
            last = observation_row(core.single_observation_space, observations, 0)
            final[0] = copy.deepcopy(last)
            info = info | {"final_obs": final, "_final_obs": np.ones(1, bool)}
            truncated = np.ones(1, bool)
        return observations, rewards, terminated, truncated, info

    core.step = ending  # type: ignore[method-assign]


def _record(layer: VectorEnv, seen: list[tuple[Any, Any]]) -> None:
    """Has it add its observation and its last observation to `seen`, inner layers first."""
    step, space = layer.step, layer.single_observation_space

    def recording(actions: Any) -> Any:
        result = step(actions)
        last = final_step(space, result[4], 0, False, None)[0]
        seen.append(copy.deepcopy((observation_row(space, result[0], 0), last)))
        return result

    layer.step = recording  # type: ignore[method-assign]


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):  # of any two types
        return first.shape == second.shape and np.allclose(first, second)
    return data_equivalence(first, second)
