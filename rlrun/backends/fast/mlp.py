"""The forward and backward passes of an MLP that lies in one flat array.

Layer l holds weights (sizes[l], padded(sizes[l + 1])) and then a padded bias. Padding starts at
zero and gets no gradient, so it stays there.
"""

from typing import NamedTuple

import numpy as np

from rlrun.backends.fast.elementwise import tanh
from rlrun.backends.fast.jit import F32, I64, F32x2, kernel, unchecked
from rlrun.backends.fast.tiles import LANES, product, transpose


class Mlp(NamedTuple):
    params: F32
    grads: F32
    sizes: I64
    relu: bool  # or else tanh
    acts: F32x2  # row l is layer l's output, (rows, padded)
    deltas: F32x2  # the loss's gradient at each of those, and a spare row
    out: F32x2  # the last layer's output as (rows, padded)
    d_out: F32x2  # and its row of `deltas`


@kernel
def padded(size: int) -> int:
    return (size + LANES - 1) // LANES * LANES


@kernel
def forward(net: Mlp, x: F32, rows: int) -> None:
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
def backward(net: Mlp, x: F32, rows: int, to_weights: bool) -> None:
    """Carries `net.d_out` down to every layer, and with `to_weights` fills `net.grads`."""
    end, no_bias, spare = len(net.params), net.params[:0], net.deltas[len(net.sizes) - 1]
    for layer in range(len(net.sizes) - 2, -1, -1):
        inputs, width = net.sizes[layer], net.sizes[layer + 1]
        columns, delta = padded(width), net.deltas[layer]
        start = end - (inputs + 1) * columns
        below, stride = (net.acts[layer - 1], padded(inputs)) if layer else (x, inputs)

        if layer:  # lower = (delta @ W.T) * activation'
            lower = net.deltas[layer - 1]
            transpose(net.params[start:], inputs, columns, spare, stride)
            product(delta, columns, 1, spare, no_bias, lower, rows, width, stride, False)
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
def clear_output_gradient(net: Mlp, rows: int) -> None:
    flat = net.deltas[len(net.sizes) - 2]
    for index in range(rows * net.d_out.shape[1]):
        flat[index] = 0


_forward = unchecked(forward)


def outputs(net: Mlp, x: np.ndarray) -> np.ndarray:
    """`forward`, from Python. The result (rows, padded) lasts until the net's next pass."""
    _forward(net, x.ravel(), len(x))
    return net.out[: len(x)]
