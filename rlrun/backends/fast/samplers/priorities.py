"""Prioritised replay with compiled loops, which draw the rows that the NumPy ones do."""

import numpy as np

from rlrun.backends.fast.runtime.jit import F32, F64, I64, Bool, kernel, part, unchecked
from rlrun.backends.fast.samplers.uniform import Gathering
from rlrun.experience.samplers.priorities import LEAST_ERROR, PrioritizedSampler


@part
def _set_leaf(tree: F64, row: int, priority: float) -> None:
    node = len(tree) // 2 + row
    tree[node] = priority
    while node > 1:
        priority += tree[node ^ 1]
        node >>= 1
        tree[node] = priority


@unchecked
@kernel
def _admit(tree: F64, valid: Bool, first: int, count: int, priority: float) -> None:
    for index in range(first, first + count):
        row = index % len(valid)
        _set_leaf(tree, row, priority if valid[row] else 0.0)


@unchecked
@kernel
def _set_errors(tree: F64, rows: I64, errors: F32, alpha: float, highest: float) -> float:
    """Returns the highest priority so far."""
    for i in range(len(rows)):
        priority = (abs(float(errors[i])) + LEAST_ERROR) ** alpha
        highest = priority if priority > highest else highest
        _set_leaf(tree, rows[i], priority)
    return highest


@unchecked
@kernel
def _draw(rows: I64, weights: F32, tree: F64, levels: F64, beta: float) -> None:
    """`levels` holds uniform numbers, and is overwritten. All rows go down the tree together, so
    that no read waits for the one before."""
    count, n_leaves = len(rows), len(tree) // 2
    for i in range(count):
        rows[i] = 1
        levels[i] = (i + levels[i]) * (tree[1] / count)
    while rows[0] < n_leaves:
        for i in range(count):
            node = 2 * rows[i]
            goes_right = (levels[i] >= tree[node]) & (tree[node + 1] > 0)
            levels[i] -= tree[node] * goes_right
            rows[i] = node + goes_right
    lowest = tree[rows[0]]
    for i in range(count):
        lowest = min(lowest, tree[rows[i]])
    for i in range(count):
        weights[i] = np.float32(lowest / tree[rows[i]]) ** np.float32(beta)
        rows[i] -= n_leaves


class FastPrioritizedSampler(Gathering, PrioritizedSampler):
    """Gives the same batches as its base class, but for the rounding of the weights."""

    def _admit(self, vector_steps: int) -> None:
        buffer = self.buffer
        steps = min(vector_steps, buffer.length)
        rows = (buffer.time - steps) * buffer.n_envs, steps * buffer.n_envs
        _admit(self.tree, buffer.columns.valid, *rows, self.highest)

    def _set_errors(self, rows: np.ndarray, errors: np.ndarray) -> None:
        errors = np.ascontiguousarray(errors, np.float32).ravel()
        rows = np.ascontiguousarray(rows, np.int64)
        self.highest = _set_errors(self.tree, rows, errors, self.alpha, self.highest)

    def _draw(self, uniform: np.ndarray, beta: float) -> tuple[np.ndarray, np.ndarray]:
        rows, weights = np.empty(len(uniform), np.int64), np.empty(len(uniform), np.float32)
        _draw(rows, weights, self.tree, uniform, beta)
        return rows, weights
