"""An MLP in one flat array, and its forward and backward passes.

Layer l holds weights (sizes[l], padded(sizes[l + 1])) and then a padded bias. Padding starts at
zero and gets no gradient, so it stays there.
"""

import itertools
import math

import numpy as np

from rlrun.backends.fast.jit import F32, I64, F32x2, aligned_zeros, kernel
from rlrun.backends.fast.tiles import LANES, product
from rlrun.state import State


@kernel
def padded(size: int) -> int:
    return (size + LANES - 1) // LANES * LANES


@kernel
def forward(params: F32, sizes: I64, relu: bool, x: F32, rows: int, acts: F32x2) -> None:
    """Leaves layer l's output, (rows, padded), in acts[l]. `x` is (rows, sizes[0])."""
    start, stride, last = 0, sizes[0], len(sizes) - 2
    for layer in range(last + 1):
        inner, columns, out = sizes[layer], padded(sizes[layer + 1]), acts[layer]
        bias = params[start + inner * columns :]
        product(
            x, stride, 1, params[start:], bias, out, rows, inner, columns, relu and layer < last
        )
        if not relu and layer < last:
            for index in range(rows * columns):
                out[index] = math.tanh(out[index])
        x, stride, start = out, columns, start + (inner + 1) * columns


@kernel
def backward(
    params: F32, sizes: I64, relu: bool, x: F32, rows: int, acts: F32x2, deltas: F32x2, grads: F32
) -> None:
    """Fills `grads` from the loss's gradient at the output, in that layer's row of `deltas`."""
    end, no_bias = len(params), params[:0]
    for layer in range(len(sizes) - 2, -1, -1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        columns, delta = padded(outputs), deltas[layer]
        start = end - (inputs + 1) * columns
        below, stride = (acts[layer - 1], padded(inputs)) if layer else (x, inputs)

        if layer:
            # lower = (delta @ W.T) * activation', with W.T in the spare row of `deltas`.
            weights, transposed, lower = params[start:], deltas[len(sizes) - 1], deltas[layer - 1]
            for j in range(outputs):
                line = transposed[j * stride :]
                for i in range(inputs):
                    line[i] = weights[np.uint64(i * columns + j)]
                for i in range(inputs, stride):
                    line[i] = 0
            product(delta, columns, 1, transposed, no_bias, lower, rows, outputs, stride, False)
            if relu:
                for index in range(rows * stride):
                    lower[index] = lower[index] if below[index] > 0 else np.float32(0)
            else:
                for index in range(rows * stride):
                    lower[index] *= np.float32(1) - below[index] * below[index]

        # dW = below.T @ delta, and db is delta summed over the batch.
        product(below, 1, stride, delta, no_bias, grads[start:], inputs, rows, columns, False)
        bias_grad = grads[end - columns : end]
        for j in range(columns):
            bias_grad[j] = 0
        for row in range(rows):
            line = delta[row * columns :]
            for j in range(columns):
                bias_grad[j] += line[j]
        end = start


class Mlp:
    """The layout of one network. Its arrays, such as weights and gradients, are kept apart."""

    def __init__(self, name: str, sizes: list[int], activation: str) -> None:
        self.sizes, self.relu = np.array(sizes, np.int64), activation == "relu"
        self._name, self._layers = name, list(itertools.pairwise(sizes))
        self._widest = padded(max(sizes[1:]))

    def zeros(self) -> np.ndarray:
        return aligned_zeros(
            sum((inputs + 1) * padded(outputs) for inputs, outputs in self._layers)
        )

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Uniform within 1 / sqrt(inputs), like torch.nn.Linear."""
        flat = self.zeros()
        for index, view in enumerate(self._views(flat).values()):
            bound = 1 / math.sqrt(self.sizes[index // 2])
            view[...] = rng.uniform(-bound, bound, view.shape)
        return flat

    def activations(self, rows: int) -> np.ndarray:
        return aligned_zeros(len(self._layers), rows * self._widest)

    def deltas(self, rows: int) -> np.ndarray:
        return aligned_zeros(len(self._layers) + 1, max(rows, self._widest) * self._widest)

    def export(self, flat: np.ndarray) -> State:
        """Under the names, and in the shapes, of the torch backend."""
        return {name: view.copy() for name, view in self._views(flat).items()}

    def restore(self, flat: np.ndarray, state: State) -> None:
        for name, view in self._views(flat).items():
            if state[name].shape != view.shape:
                raise ValueError(f"{name} has shape {state[name].shape}, not {view.shape}")
            view[...] = state[name]

    def _views(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        views, start = {}, 0
        for index, (inputs, outputs) in enumerate(self._layers):
            end = start + (inputs + 1) * padded(outputs)
            block = flat[start:end].reshape(inputs + 1, -1)[:, :outputs]
            views[f"{self._name}.{index}.weight"] = block[:-1].T
            views[f"{self._name}.{index}.bias"] = block[-1]
            start = end
        return views
