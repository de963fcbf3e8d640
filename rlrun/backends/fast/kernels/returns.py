"""The functions of `experience/returns.py` as compiled loops."""

from typing import Any

import numpy as np

from rlrun.backends.fast.runtime.jit import F32, Boolx2, F32x2, kernel, unchecked
from rlrun.experience.returns import ReturnFunctions


@unchecked
@kernel
def _fill_advantages(
    rewards: F32x2,
    values: F32x2,
    next_values: F32x2,
    terminated: Boolx2,
    cuts: Boolx2,
    gamma: float,
    gae_lambda: float,
    result: F32x2,
) -> None:
    steps, envs = rewards.shape
    for env in range(envs):
        advantage = ahead = 0.0
        for step in range(steps - 1, -1, -1):
            if step == steps - 1 or cuts[step, env]:
                advantage = 0.0
                ahead = 0.0 if terminated[step, env] else float(next_values[step, env])
            value = float(values[step, env])
            error = float(rewards[step, env]) + gamma * ahead - value
            advantage, ahead = error + gamma * gae_lambda * advantage, value
            result[step, env] = advantage


def _advantages(
    rewards: Any, values: Any, ahead: Any, terminated: Any, cuts: Any, gamma: float, lam: float
) -> np.ndarray:
    result = np.empty(rewards.shape, np.float32)
    _fill_advantages(rewards, values, ahead, terminated, cuts, gamma, lam, result)
    return result


@kernel
def _explained_variance(errors: F32, actual: F32) -> float:
    count, error_sum, actual_sum, missed, total = len(actual), 0.0, 0.0, 0.0, 0.0
    for index in range(count):
        error_sum += float(errors[index])
        actual_sum += float(actual[index])
    for index in range(count):
        missed += (float(errors[index]) - error_sum / count) ** 2
        total += (float(actual[index]) - actual_sum / count) ** 2
    return 1 - missed / total if total else 0.0


RETURNS = ReturnFunctions(_advantages, _explained_variance)
