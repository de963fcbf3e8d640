"""Builds the learning of a cast: an algorithm and a buffer for each role."""

import numpy as np

from rlrun.algos.base.deep import DeepAlgorithm
from rlrun.algos.base.roles import RoleAlgorithms
from rlrun.assemble.plan import Plan
from rlrun.cast import Cast
from rlrun.core.seeding import derive_seed
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.buffer.roles import CastBuffer, RoleBuffer
from rlrun.nn.learner import GraphLearner
from rlrun.spaces.scalers import RewardScaler


def learning_of(plan: Plan, cast: Cast) -> tuple[RoleAlgorithms, CastBuffer]:
    config, env, algorithms, buffers = plan.config, plan.env, {}, {}
    for name, policy in cast.policies.items():
        learner = policy.learner
        assert isinstance(learner, GraphLearner) and isinstance(learner.algo, DeepAlgorithm)
        algorithm = learner.algo
        rows = np.arange(plan.n_rows)  # in a game, a row has one seat after the other
        if env.is_team:
            rows = np.flatnonzero(np.tile([role == name for role in env.roles], config.n_envs))
        scaler = RewardScaler(len(rows), algorithm.gamma) if config.normalize.reward else None
        buffer = Buffer(policy.spaces, plan.buffer_length, len(rows), policy.scaler, scaler)
        algorithms[name] = algorithm
        seed = derive_seed(config.seed, f"role {name}")
        algorithm.attach(learner, plan.backend, buffer, seed, config.horizon)
        buffers[name] = RoleBuffer(buffer, cast.parts[name], rows, policy.memory_size)
    whole = RoleAlgorithms(name=plan.algorithm.name, algorithms=algorithms)  # type: ignore[arg-type]
    return whole, CastBuffer(env.spaces, plan.n_rows, buffers)
