"""Adam with gradient clipping, and Polyak averaging, each over one flat array."""

import math

import numpy as np

from rlrun.backends.fast.jit import F32, vector_kernel
from rlrun.backends.fast.mlp import Mlp
from rlrun.state import State

# A dead unit's moments decay into denormals, which are up to 100 times slower to multiply.
_NEGLIGIBLE = np.float32(1e-30)


@vector_kernel
def adam_step(
    params: F32, grads: F32, mean: F32, square: F32, step: int, lr: float, eps: float, limit: float
) -> None:
    """`step` counts from 1. Gradients are scaled down to the global norm `limit`."""
    total = np.float32(0)
    for index in range(len(grads)):
        total += grads[index] * grads[index]
    scale = np.float32(min(limit / (math.sqrt(total) + 1e-6), 1.0))
    step_size = np.float32(lr / (1 - 0.9 ** float(step)))
    unbias = np.float32(1 / math.sqrt(1 - 0.999 ** float(step)))
    for index in range(len(params)):
        grad = grads[index] * scale
        m = np.float32(0.9) * mean[index] + np.float32(0.1) * grad
        v = np.float32(0.999) * square[index] + np.float32(0.001) * grad * grad
        m = np.float32(0) if abs(m) < _NEGLIGIBLE else m
        v = np.float32(0) if v < _NEGLIGIBLE else v
        mean[index], square[index] = m, v
        params[index] -= step_size * m / (np.sqrt(v) * unbias + np.float32(eps))


@vector_kernel
def blend(target: F32, source: F32, tau: float) -> None:
    for index in range(len(target)):
        target[index] = np.float32(1 - tau) * target[index] + np.float32(tau) * source[index]


class Adam:
    def __init__(self, layout: Mlp, eps: float = 1e-8, max_norm: float | None = None) -> None:
        self._layout, self._eps, self._limit = layout, eps, max_norm or math.inf
        self._mean, self._square, self._step = layout.zeros(), layout.zeros(), 0

    def step(self, params: np.ndarray, grads: np.ndarray, lr: float) -> None:
        self._step += 1
        adam_step(params, grads, self._mean, self._square, self._step, lr, self._eps, self._limit)

    def state_dict(self) -> State:
        mean, square = self._layout.export(self._mean), self._layout.export(self._square)
        return {"step": self._step, "mean": mean, "square": square}

    def load_state_dict(self, state: State) -> None:
        self._step = state["step"]
        self._layout.restore(self._mean, state["mean"])
        self._layout.restore(self._square, state["square"])
