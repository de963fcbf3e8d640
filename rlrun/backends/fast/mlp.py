"""The forward and backward passes of an MLP that lies in one flat array.

Layer l holds weights (sizes[l], padded(sizes[l + 1])) and then a padded bias. Padding starts at
zero and gets no gradient, so it stays there.
"""

from typing import Annotated, NamedTuple

import numba
import numpy as np

from rlrun.backends.fast.jit import F32, kernel, vector_kernel
from rlrun.backends.fast.tiles import LANES, product, transpose


class Mlp(NamedTuple):
    params: np.ndarray
    grads: np.ndarray
    sizes: np.ndarray
    relu: bool  # or else tanh
    acts: np.ndarray  # row l is layer l's output, (rows, padded)
    deltas: np.ndarray  # the loss's gradient at each of those, and a spare row
    out: np.ndarray  # the last layer's output as (rows, padded)
    d_out: np.ndarray  # and its row of `deltas`


_FLAT, _MATRIX = numba.float32[::1], numba.float32[:, ::1]
_FIELDS = [_FLAT, _FLAT, numba.int64[::1], numba.boolean, *[_MATRIX] * 4]
Net = Annotated[Mlp, numba.types.NamedTuple(_FIELDS, Mlp)]


@kernel
def padded(size: int) -> int:
    return (size + LANES - 1) // LANES * LANES


@vector_kernel
def tanh(values: F32) -> None:
    """In place, and without the library call that would stop the loop vectorising.

    A Pade fraction n / d gives tanh(x / 4), and tanh(2y) = 2t / (1 + t^2) is applied twice.
    """
    one = np.float32(1)
    for index in range(len(values)):
        x = values[index]
        y = np.float32(0.25) * (np.float32(9) if x > 9 else np.float32(-9) if x < -9 else x)
        square = y * y
        n = y * (one + square * (np.float32(1 / 9) + square * np.float32(1 / 945)))
        d = one + square * (np.float32(4 / 9) + square * np.float32(1 / 63))
        n, d = (n + n) * d, d * d + n * n
        values[index] = (n + n) * d / (d * d + n * n)


@kernel
def forward(net: Net, x: F32, rows: int) -> None:
    """`x` is (rows, sizes[0]). The result is in `net.out`."""
    start, stride, last = 0, net.sizes[0], len(net.sizes) - 2
    for layer in range(last + 1):
        inner, columns, out = net.sizes[layer], padded(net.sizes[layer + 1]), net.acts[layer]
        weights, bias = net.params[start:], net.params[start + inner * columns :]
        product(x, stride, 1, weights, bias, out, rows, inner, columns, net.relu and layer < last)
        if not net.relu and layer < last:
            tanh(out[: rows * columns])
        x, stride, start = out, columns, start + (inner + 1) * columns


@kernel
def backward(net: Net, x: F32, rows: int, to_weights: bool) -> None:
    """Carries `net.d_out` down to every layer, and with `to_weights` fills `net.grads`."""
    end, no_bias, spare = len(net.params), net.params[:0], net.deltas[len(net.sizes) - 1]
    for layer in range(len(net.sizes) - 2, -1, -1):
        inputs, outputs = net.sizes[layer], net.sizes[layer + 1]
        columns, delta = padded(outputs), net.deltas[layer]
        start = end - (inputs + 1) * columns
        below, stride = (net.acts[layer - 1], padded(inputs)) if layer else (x, inputs)

        if layer:  # lower = (delta @ W.T) * activation'
            lower = net.deltas[layer - 1]
            transpose(net.params[start:], inputs, columns, spare, stride)
            product(delta, columns, 1, spare, no_bias, lower, rows, outputs, stride, False)
            if net.relu:
                for index in range(rows * stride):
                    lower[index] = lower[index] if below[index] > 0 else np.float32(0)
            else:
                for index in range(rows * stride):
                    lower[index] *= np.float32(1) - below[index] * below[index]

        if to_weights:  # dW = below.T @ delta, and db = ones @ delta
            grads = net.grads[start:]
            product(below, 1, stride, delta, no_bias, grads, inputs, rows, columns, False)
            spare[0] = 1
            product(spare, 0, 0, delta, no_bias, grads[inputs * columns :], 1, rows, columns, False)
        end = start


@kernel
def clear_output_gradient(net: Net, rows: int) -> None:
    flat = net.deltas[len(net.sizes) - 2]
    for index in range(rows * net.d_out.shape[1]):
        flat[index] = 0
