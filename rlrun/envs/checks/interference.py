"""Finds copies of an env that disturb each other when they share a process.

One copy plays a seeded script alone, and again while a second one is made, played and closed.
"""

import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlrun.core.seeding import derive_seed, stream
from rlrun.core.state import checksum
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.interface import wrappers_of
from rlrun.envs.local.checked import CheckedEnv
from rlrun.envs.recipe import CannotCoexist, Recipe, second_copy_failed
from rlrun.errors import ConfigError, located
from rlrun.resuming.inventory import BulkChecksums
from rlrun.resuming.keeper import Keeper
from rlrun.usercode.effects import SideEffect, forbidding_effects

_SHORT_SCRIPT, _LONG_SCRIPT, _MOST_SECONDS = 6, 5000, 3.0
_NEIGHBOUR_ARRIVES, _NEIGHBOUR_STEPS = 2, 3

# An unseeded env agrees with itself alone and disagrees in company this often by a chance of at
# most 1 in 4 to that power.
_CONFIRMATIONS = 6

Trace = dict[str, list[Any]]  # what each step gave, for each field


@dataclass
class _Play:
    trace: Trace
    error: Exception | None = None
    shared: list[str] = field(default_factory=list)  # the variables that the neighbour changed


def check_independent(env: EnvInfo, neighbour: Recipe, n_envs: int, thorough: bool) -> None:
    """Raises `ConfigError` if `neighbour` changes what a training copy gives.

    Unless it is `thorough`, a whole episode is played only if the two share variables.
    """
    steps = _LONG_SCRIPT if thorough else _SHORT_SCRIPT
    alone = _play(env, None, steps)
    if alone.error:
        return  # that fault is its own, and training will show it
    together = _play(env, neighbour, _length(alone))
    if together.shared and not thorough:
        return check_independent(env, neighbour, n_envs, thorough=True)

    suspects = _differing(alone, together)
    for _ in range(_CONFIRMATIONS):
        if suspects:
            suspects -= _differing(alone, _play(env, None, _length(alone)))
        if suspects:
            suspects &= _differing(alone, _play(env, neighbour, _length(alone)))
    if suspects:
        fields = " and ".join(sorted(suspects))
        effect = (
            f"fails with {located(together.error)}" if together.error else f"gives other {fields}"
        )
        shared = ", ".join(together.shared[:3]) or "something, such as a simulator"
        remedy = f"Give each its own process with env.workers={n_envs}."
        if not together.shared:
            remedy += " For one file or server, set n_envs=1 callbacks.eval=null instead."
        if env.recipe.vector:
            remedy = "The second is for evaluation, which callbacks.eval=null turns off."
        raise CannotCoexist(
            f"Copies of {env.recipe.id} interfere: while a second one is in use, the first "
            f"{effect}. They share {shared}. {remedy}"
            " If each needs its own port or slot, set env.index_kwarg."
        )


def why_not_to_copy(info: EnvInfo) -> str | None:
    """For copies that nobody has asked for: what keeps `check_independent` from being harmless, or
    from being sure. It takes no step that would act on the world."""
    traces = []
    for _ in range(2):
        rng, trace = stream(0, "interference"), []
        with info.trial_env(0) as env:
            try:
                Keeper(lambda: [env.env.unwrapped, *wrappers_of(env.env)]).refuse_open_connections()
                with forbidding_effects():
                    env.reset(0)
                    for _ in range(_SHORT_SCRIPT):
                        reward, _, ended = env.step(env.random_action(rng))
                        trace.append([repr(reward), *map(np.ndarray.tobytes, env.obs.values())])
                        if ended:
                            break
            except SideEffect as effect:
                return f"This env {effect}"
            except Exception:  # that fault is its own, and training will show it
                return None
        traces.append(trace)
    return None if traces[0] == traces[1] else "This env does not follow its seed"


def shared_state(info: EnvInfo) -> str | None:
    """Something of one copy that another changes, so that it matters which share a process."""
    with info.trial_env(0) as env:
        env.reset(0)
        keeper = Keeper(lambda: [env.env.unwrapped, *wrappers_of(env.env)])
        generators = {
            name: checksum({"of": each}) for name, each in keeper.generator_states().items()
        }
        _visit(info, info.recipe.for_copy(1), env)
        changed, now = keeper.changed(), keeper.generator_states()
    changed += [name for name, old in generators.items() if checksum({"of": now.get(name)}) != old]
    return next(iter(changed), None)


def _play(info: EnvInfo, neighbour: Recipe | None, steps: int) -> _Play:
    play = _Play({"observations": [], "rewards": [], "episode lengths": []})
    rng = stream(0, "interference")
    try:
        env = CheckedEnv(info.recipe.for_copy(0), info.spaces, derive_seed(0, "script"))
    except Exception as error:
        raise second_copy_failed(info.recipe, error) from None
    with closing(env):
        try:
            env.reset(derive_seed(0, "script"))
            deadline = time.perf_counter() + _MOST_SECONDS
            for step in range(steps):
                if neighbour and step == min(_NEIGHBOUR_ARRIVES, steps - 1):
                    play.shared = _be_visited(env, info, neighbour)
                reward, _, ended = env.step(env.random_action(rng))
                play.trace["observations"].append([part.tobytes() for part in env.obs.values()])
                play.trace["rewards"].append(repr(reward))
                play.trace["episode lengths"].append(ended)
                is_late = steps == _LONG_SCRIPT and not neighbour and time.perf_counter() > deadline
                if ended or is_late:
                    break
        except ConfigError:
            raise
        except Exception as error:
            play.error = error
    return play


def _be_visited(env: CheckedEnv, info: EnvInfo, neighbour: Recipe) -> list[str]:
    """Returns the variables that the visit changed. Random generators do not count: evaluation
    leaves those as it found them, and copies that draw in turn from one still draw at random."""
    bulk: BulkChecksums = {}
    keeper = Keeper(lambda: [env.env.unwrapped, *wrappers_of(env.env)], bulk)
    with keeper.shielding_generators():
        _visit(info, neighbour, env)
    return keeper.changed(bulk)


def _visit(info: EnvInfo, recipe: Recipe, first: CheckedEnv) -> None:
    """Does what an evaluation does, in brief."""
    rng = stream(1, "interference")
    try:
        second = CheckedEnv(recipe, info.spaces, derive_seed(1, "script"))
    except Exception as error:
        raise second_copy_failed(recipe, error) from None
    if second.env.unwrapped is first.env.unwrapped:
        raise CannotCoexist(
            "The env's factory gave the same object twice, but training and evaluation each need "
            "their own. Make the env inside the factory, as in `lambda: MyEnv()`."
        )
    with closing(second):
        try:
            second.reset(derive_seed(1, "script"))
        except Exception as error:
            raise second_copy_failed(recipe, error) from None
        with suppress(Exception):  # only what happens to the first one is in question
            for _ in range(_NEIGHBOUR_STEPS):
                if second.step(second.random_action(rng))[2]:
                    break


def _length(play: _Play) -> int:
    return len(play.trace["rewards"])


def _differing(first: _Play, second: _Play) -> set[str]:
    return {name for name, values in first.trace.items() if values != second.trace[name]}
