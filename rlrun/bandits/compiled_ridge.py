"""The bandits' ridge learner, compiled. The NumPy learner that it extends has the maths."""

import functools
import math

import numpy as np

from rlrun.backends.fast.runtime.jit import F64, Boolx2, F64x2, F64x3, I64x2, vector_kernel
from rlrun.bandits import ridge
from rlrun.spaces.observations import Obs


@vector_kernel
def _dot(a: F64, b: F64) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@vector_kernel
def _project(root: F64x2, x: F64, f: F64) -> None:
    """f = S' x, four rows of S at a time."""
    size = len(x)
    for j in range(size):
        f[j] = 0
    for i in range(0, size - 3, 4):
        r0, r1, r2, r3 = root[i], root[i + 1], root[i + 2], root[i + 3]
        x0, x1, x2, x3 = x[i], x[i + 1], x[i + 2], x[i + 3]
        for j in range(size):
            f[j] += x0 * r0[j] + x1 * r1[j] + x2 * r2[j] + x3 * r3[j]
    for i in range(size - size % 4, size):
        for j in range(size):
            f[j] += x[i] * root[i, j]


@vector_kernel
def _act(
    theta: F64x2,
    root: F64x3,
    shared: bool,
    samples: bool,
    alpha: float,
    contexts: F64x3,
    mask: Boolx2,
    noise: F64x2,
    f: F64,
    scores: F64,
    chosen: I64x2,
) -> None:
    """An empty `mask` allows every arm, and an empty `noise` asks for the greedy one."""
    for env in range(len(contexts)):
        best, tied = -math.inf, 0
        for arm in range(len(scores)):
            model, x = (0, contexts[env, arm]) if shared else (arm, contexts[env, 0])
            if len(mask) and not mask[env, arm]:
                scores[arm] = math.nan
                continue
            score = _dot(theta[model], x)
            if len(noise):
                _project(root[model], x, f)
                if shared and samples:
                    score += alpha * _dot(f, noise[env, 1:])
                else:
                    score += alpha * math.sqrt(_dot(f, f)) * (noise[env, 1 + arm] if samples else 1)
            scores[arm] = score
            best, tied = (score, 1) if score > best else (best, tied + (score == best))
        passed_over = int(noise[env, 0] * tied) if len(noise) else 0
        for arm in range(len(scores)):
            if scores[arm] == best and passed_over >= 0:
                chosen[env, 0], passed_over = arm, passed_over - 1


@vector_kernel
def _fit(theta: F64, to_one: F64, root: F64x2, x: F64, reward: float, f: F64) -> float:
    _project(root, x, f)
    s, error = 1 + _dot(f, f), reward - _dot(x, theta)
    step, step_to_one, shrink = error / s, (1 - _dot(x, to_one)) / s, 1 / (s + math.sqrt(s))
    for i in range(len(x)):
        row = root[i]
        gain = _dot(row, f)
        theta[i] += gain * step
        to_one[i] += gain * step_to_one
        for j in range(len(x)):
            row[j] -= gain * shrink * f[j]
    return error


_NO_MASK, _NO_NOISE = np.zeros((0, 0), bool), np.zeros((0, 0))


class CompiledRidgeLearner(ridge.RidgeLearner):
    """The bandits' linear model, with its arithmetic compiled."""

    @functools.cached_property
    def _scratch(self) -> tuple[np.ndarray, np.ndarray]:
        """For S' x, and for the arms' scores."""
        return np.empty(self._theta.shape[1]), np.empty(self._spaces.actions.counts[0])

    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        contexts, shared = self.contexts(obs), self._items is not None
        chosen = np.zeros((len(contexts), 1), np.int64)
        _act(
            self._theta,
            self._root,
            shared,
            self.algo.samples,
            self._exploration,
            contexts if shared else contexts[:, None],
            _NO_MASK if mask is None else mask,
            _NO_NOISE if noise is None else noise,
            *self._scratch,
            chosen,
        )
        return chosen

    def _regress(self, model: int, x: np.ndarray, target: float) -> float:
        fits = self._theta[model], self._fit_to_one[model]
        return _fit(*fits, self._root[model], x, target, self._scratch[0])
