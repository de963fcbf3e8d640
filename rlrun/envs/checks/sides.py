"""Finds out from random play which agents of a PettingZoo env are opposed."""

import math
import time
from contextlib import suppress
from typing import Any

import numpy as np

from rlrun.core.seeding import stream
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.errors import RunError

_MOST_GAMES, _MOST_STEPS, _MOST_SECONDS = 60, 1500, 10.0
_CLEAR = 3.0  # standard errors by which two returns must go against each other


def find_sides(info: EnvInfo) -> list[list[str]]:
    """An agent joins the first side on which nobody loses by what it gains. The seed is fixed, so
    that all runs on an env find the same. There are none if the rewards never varied."""
    rng, returns = stream(0, "sides"), list[list[float]]()
    with info.trial_env(0) as env, suppress(RunError):  # which training will explain better
        seat = env.seat
        assert seat
        env.reset(0)
        deadline = time.perf_counter() + _MOST_SECONDS
        for step in range(1, _MOST_STEPS + 1):
            if env.step(env.random_action(rng))[2] or step % (_MOST_STEPS // 15) == 0:
                returns.append([seat.totals[name] for name in seat.agents.names])
                env.reset()
            if len(returns) == _MOST_GAMES or time.perf_counter() > deadline:
                break
    if not returns or not np.ptp(returns, axis=0).any():
        return []
    assert seat
    columns = dict(zip(seat.agents.names, np.array(returns, float).T, strict=True))
    sides: list[list[Any]] = []
    for name, own in columns.items():
        free = (side for side in sides if not any(_are_opposed(own, columns[n]) for n in side))
        if (joined := next(free, None)) is None:
            sides.append(joined := [])
        joined.append(name)
    return [[*map(str, side)] for side in sides]


def _are_opposed(first: np.ndarray, second: np.ndarray) -> bool:
    if not (np.ptp(first) and np.ptp(second)):
        return False
    correlation = np.corrcoef(first, second)[0, 1]
    return bool(correlation < -min(_CLEAR / math.sqrt(len(first)), 0.99))
