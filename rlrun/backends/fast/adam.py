"""Adam with gradient clipping, and Polyak averaging, each over one flat array."""

import math

import numpy as np

from rlrun.backends.fast.jit import F32, unchecked, vector_kernel
from rlrun.backends.fast.model import Model
from rlrun.state import State

# A dead unit's moments decay into denormals, which are up to 100 times slower to multiply.
_NEGLIGIBLE = np.float32(1e-30)


@unchecked
@vector_kernel
def _step_adam(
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


@unchecked
@vector_kernel
def blend(target: F32, source: F32, tau: float) -> None:
    for index in range(len(target)):
        target[index] = np.float32(1 - tau) * target[index] + np.float32(tau) * source[index]


class Adam:
    def __init__(self, model: Model, eps: float = 1e-8, max_norm: float | None = None) -> None:
        self._model, self._eps, self._limit = model, eps, max_norm or math.inf
        self._mean, self._square, self._step = model.zeros(), model.zeros(), 0

    def step(self, lr: float) -> None:
        """One step down the model's `grads`."""
        self._step += 1
        arrays = self._model.params, self._model.grads, self._mean, self._square
        _step_adam(*arrays, self._step, lr, self._eps, self._limit)

    def state_dict(self) -> State:
        mean, square = self._model.export(self._mean), self._model.export(self._square)
        return {"step": self._step, "mean": mean, "square": square}

    def load_state_dict(self, state: State) -> None:
        self._step = state["step"]
        self._model.restore(state["mean"], self._mean)
        self._model.restore(state["square"], self._square)
