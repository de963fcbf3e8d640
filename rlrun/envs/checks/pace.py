"""Times a few steps of an env."""

import itertools
import time
from contextlib import suppress
from typing import NamedTuple

from rlrun.core.seeding import stream
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.interface import wrappers_of
from rlrun.resuming.keeper import Keeper
from rlrun.system.cpu import CPU_TICK
from rlrun.usercode.effects import SideEffect, forbidding_effects

_FEWEST_STEPS, _MOST_STEPS, _MOST_SECONDS = 4, 20, 0.03
_FEWEST_TICKS, _QUICK_STEP = 8, 0.0005  # a step of fewer seconds hardly waits for anything


class Pace(NamedTuple):
    """What a step costs. `obstacle` is what keeps the env in the trainer's process, if known."""

    seconds: float
    cores: float  # that it keeps busy; little for an env that mostly waits
    obstacle: str | None = None


def measure_pace(info: EnvInfo, may_act: bool) -> Pace:
    """Unless it `may_act` on the world, an env that would do so is not timed."""
    try:
        return _timed(info, spares_the_world=not info.is_well_known)
    except SideEffect as effect:
        return _timed(info, False) if may_act else Pace(0, 1, f"the env {effect}")


def _timed(info: EnvInfo, spares_the_world: bool) -> Pace:
    rng, readings = stream(0, "pace"), list[tuple[float, float]]()
    with info.trial_env(0) as env:
        if spares_the_world:
            Keeper(lambda: [env.env.unwrapped, *wrappers_of(env.env)]).refuse_open_connections()
        # A fault is the env's own, and training will show it.
        with forbidding_effects(spares_the_world), suppress(Exception):
            env.reset(0)
            for count in itertools.count(1):
                action = env.random_action(rng)
                began, used = time.perf_counter(), time.process_time()
                has_ended = env.step(action)[2]
                readings.append((time.perf_counter() - began, time.process_time() - used))
                if _is_enough(count, sum(wall for wall, _ in readings)):
                    break
                if has_ended:
                    env.reset()
    seconds, used = sorted(readings or [(0.0, 0.0)])[len(readings) // 2]
    if CPU_TICK:  # only the sum of many readings tells anything
        total, used = (sum(each[part] for each in readings) for part in (0, 1))
        return Pace(seconds, round(used / total, 2) if total >= _FEWEST_TICKS * CPU_TICK else 1)
    return Pace(seconds, round(used / seconds, 2) if seconds else 1)


def _is_enough(count: int, seconds: float) -> bool:
    is_timed = count >= _MOST_STEPS or (count >= _FEWEST_STEPS and seconds > _MOST_SECONDS)
    return is_timed and (seconds >= _FEWEST_TICKS * CPU_TICK or seconds < count * _QUICK_STEP)
