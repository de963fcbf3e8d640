"""Plays a `CompiledEnv` both compiled and as Python, to see that the two agree."""

import time
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rlrun.assemble.plan import Plan
from rlrun.assemble.sources import Agent, EnvSource, LocalSource, NativeSource
from rlrun.core.schedules import Schedule
from rlrun.experience.buffer import Buffer, Columns
from rlrun.experience.exploration import Exploration
from rlrun.isolation.sandbox import lingering
from rlrun.policy import Policy

STEPS = 2000
_COMPARED = {
    "vector": "observation",
    "mask": "mask",
    "reward": "reward",
    "terminated": "termination",
    "next_vector": "observation",
}


class Agreement(NamedTuple):
    """What the same random actions gave in the two forms of an env."""

    difference: str | None  # the first, beyond rounding
    compiled_rate: float  # steps a second
    python_rate: float


def compare_forms(plan: Plan, policy: Policy) -> Agreement:
    """Takes `STEPS` random actions from one seed in each form."""
    config = replace(plan.config, n_envs=1)
    compiled, compiled_rate = _play(NativeSource(config, plan.env), policy, config.seed)
    python, python_rate = _play(LocalSource(config, plan.env), policy, config.seed)
    first, difference = STEPS, None
    for column, name in _COMPARED.items():
        ours, theirs = getattr(compiled, column), getattr(python, column)
        is_same = np.isclose(ours, theirs, rtol=1e-4, atol=1e-6).reshape(STEPS, -1).all(axis=1)
        if not is_same[:first].all():
            first = int(is_same.argmin())
            difference = (
                f"at step {first + 1:,}, the {name} is {ours[first]} compiled, and "
                f"{theirs[first]} as Python"
            )
    return Agreement(difference, compiled_rate, python_rate)


def _play(source: EnvSource, policy: Policy, seed: int) -> tuple[Columns, float]:
    buffer = Buffer(policy.spaces, STEPS, n_envs=1)
    exploration = Exploration(policy, 1, seed, epsilon=Schedule(1.0))
    agent = Agent(policy, exploration, buffer, nullcontext(), acts_by_tape=True)
    with closing(source.make_collector(agent, lambda: False)) as collector, lingering():
        collector.collect(1, until_episode=False)  # the first step traces the policy
        began = time.perf_counter()
        while buffer.time < STEPS:
            collector.collect(STEPS - buffer.time, until_episode=False)
        return buffer.columns, (STEPS - 1) / (time.perf_counter() - began)
