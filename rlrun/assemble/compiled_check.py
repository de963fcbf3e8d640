"""Plays a `CompiledEnv` both compiled and as Python, to see that the two agree."""

import time
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rlrun.assemble.plan import Plan
from rlrun.assemble.sources import CompiledSource, EnvSource
from rlrun.backend import Backend
from rlrun.core.schedules import Schedule
from rlrun.core.state import State
from rlrun.errors import ConfigError, RunError
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.buffer.columns import Column
from rlrun.experience.collector import Agent
from rlrun.experience.exploration import Exploration
from rlrun.policy import Policy
from rlrun.usercode.sandbox import lingering

COMPARED_STEPS = 2000

_COMPARED = {
    "vector": "observation",
    "mask": "mask",
    "reward": "reward",
    "terminated": "termination",
    "next_vector": "observation",
    "info": "info",
}


class Agreement(NamedTuple):
    """What the same random actions gave in the two forms of an env."""

    notice: str | None  # of the first difference beyond rounding
    compiled_rate: float  # steps a second
    python_rate: float


def compare_forms(plan: Plan, policy: Policy, steps: int = COMPARED_STEPS) -> Agreement | None:
    """Takes random actions from one seed in each form.

    Returns None unless the run compiles an env of the user's.
    """
    if not (plan.native and plan.env.is_compiled_env):
        return None
    config = replace(plan.config, n_envs=1)
    try:
        compiled, compiled_rate = _play(
            CompiledSource(config, plan.env), policy, plan.backend, steps
        )
        python, python_rate = _play(EnvSource(config, plan.env), policy, plan.backend, steps)
    except RunError as error:
        raise ConfigError(f"With random actions: {error}") from None
    first, difference = steps, None
    for column, name in _COMPARED.items():
        ours, theirs = (each.get(column, np.zeros(steps)) for each in (compiled, python))
        is_same = np.isclose(ours, theirs, rtol=1e-4, atol=1e-6).reshape(steps, -1).all(axis=1)
        if not is_same[:first].all():
            first = int(is_same.argmin())
            difference = (
                f"at step {first + 1:,}, the {name} is {ours[first]} compiled, and "
                f"{theirs[first]} as Python"
            )
    notice = difference and (
        f"The env runs as Python, since its two forms differ: {difference}. numba treats "
        "overlapping slices, sums of booleans and huge whole numbers otherwise than Python. In a "
        "chaotic env, rounding is enough"
    )
    return Agreement(notice, compiled_rate, python_rate)


def _play(source: EnvSource, policy: Policy, backend: Backend, steps: int) -> tuple[State, float]:
    keys = source.env.compiled_info_keys
    info = Column((len(keys),), "float64", source=tuple(f"info.{key}" for key in keys))
    buffer = Buffer(policy.spaces, steps, n_envs=1, extra_columns={"info": info} if keys else {})
    exploration = Exploration(policy, 1, source.config.seed, epsilon=Schedule(1.0))
    with closing(source.make_envs(keys)) as envs, lingering():
        collector = backend.collector(envs, Agent(exploration, buffer))
        collector.collect(1, until_episode=False)  # the first step traces the policy
        began = time.perf_counter()
        while buffer.time < steps:
            collector.collect(steps - buffer.time, until_episode=False)
        return buffer.columns._asdict() | buffer.extra, (steps - 1) / (time.perf_counter() - began)
