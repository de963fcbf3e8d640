"""The instructions that know of rows and columns. A matrix lies row after row, with no gaps."""

import math

import numpy as np

from rlrun.backends.fast.runtime.jit import Floats, Integers, instruction, vector_instruction

_ZERO, _ONE, _NAN = np.float32(0), np.float32(1), np.float32(math.nan)


@instruction
def copy(
    out: Floats,
    x: Floats,
    lines: int,
    length: int,
    out_start: int,
    out_line: int,
    out_step: int,
    x_start: int,
    x_line: int,
    x_step: int,
) -> None:
    """Element j of line i is at start + i * line + j * step. A stride of 0 repeats."""
    for i in range(lines):
        target, source = out_start + i * out_line, x_start + i * x_line
        if out_step == 1 and x_step == 0:
            value = x[source]
            for j in range(length):
                out[target + j] = value
        else:
            for j in range(length):
                out[target + j * out_step] = x[source + j * x_step]


@vector_instruction
def total(out: Floats, x: Floats, lines: int, length: int, line: int, step: int, by: int) -> None:
    """The sum of each line, divided `by` a count. The strides are as in `copy`."""
    for i in range(lines):
        result = 0.0
        for j in range(length):
            result += x[i * line + j * step]
        out[i] = result / by


@vector_instruction
def dots(
    out: Floats, a: Floats, b: Floats, bias: Floats, rows: int, inner: int, columns: int
) -> None:
    """out (rows, columns) = a (rows, inner) @ b.T + bias. It is for a few columns, which would
    leave most of a tile empty."""
    for column in range(columns):
        for row in range(rows):
            result = _ZERO
            for k in range(inner):
                result += a[row * inner + k] * b[column * inner + k]
            out[row * columns + column] = result + bias[column]


@instruction
def argmax(out: Floats, x: Floats, rows: int, width: int) -> None:
    """The first of equals wins, and NaN beats any number, as in torch."""
    for row in range(rows):
        best, top = 0, x[row * width]
        for column in range(1, width):
            value = x[row * width + column]
            is_better = (value > top) | ((value != value) & (top == top))
            best = column if is_better else best
            top = value if is_better else top
        out[row] = best


@instruction
def take(out: Floats, x: Floats, index: Floats, rows: int, width: int) -> None:
    """An index outside the row gives NaN."""
    for row in range(rows):
        is_inside = _ZERO <= index[row] < width
        out[row] = x[row * width + int(index[row])] if is_inside else _NAN


@instruction
def scatter(out: Floats, x: Floats, index: Floats, rows: int, width: int) -> None:
    """The gradient of `take`: zeros, but for each row's `x` at its index."""
    for i in range(rows * width):
        out[i] = _ZERO
    for row in range(rows):
        if _ZERO <= index[row] < width:
            out[row * width + int(index[row])] = x[row]


@instruction
def add_up(
    out: Floats,
    x: Floats,
    row_starts: Integers,
    column_starts: Integers,
    size: int,
    rows: int,
    columns: int,
    stride: int,
    run: int,
) -> None:
    """`size` zeros, with each element (i, k) of `x` added at row_starts[i] + column_starts[k].
    The columns lie side by side in pieces of `run`."""
    for i in range(size):
        out[i] = _ZERO
    for row in range(rows):
        for column in range(0, columns, run):
            target, source = row_starts[row] + column_starts[column], row * stride + column
            for j in range(run):
                out[target + j] += x[source + j]


@instruction
def sample(out: Floats, weights: Floats, uniform: Floats, rows: int, width: int) -> None:
    """Inverts each row's distribution at its `uniform`. A weight of zero is never picked."""
    for row in range(rows):
        whole = 0.0
        for column in range(width):
            whole += weights[row * width + column]
        running, picked = 0.0, 0
        for column in range(width):
            if weights[row * width + column] != _ZERO and running <= uniform[row] * whole:
                picked = column
            running += weights[row * width + column]
        out[row] = picked


@vector_instruction
def normalize(out: Floats, scale: Floats, x: Floats, eps: Floats, rows: int, width: int) -> None:
    """Each row, less its mean and times `scale`, which gets 1 / sqrt(its variance + eps)."""
    for row in range(rows):
        start, mean, variance = row * width, _ZERO, _ZERO
        for j in range(width):
            mean += x[start + j]
        mean /= np.float32(width)
        for j in range(width):
            variance += (x[start + j] - mean) * (x[start + j] - mean)
        scale[row] = factor = _ONE / math.sqrt(variance / np.float32(width) + eps[0])
        for j in range(width):
            out[start + j] = (x[start + j] - mean) * factor


@vector_instruction
def normalize_gradient(
    out: Floats, grad: Floats, result: Floats, scale: Floats, rows: int, width: int
) -> None:
    """Neither a row's mean nor its spread reaches the result, so both are projected out."""
    for row in range(rows):
        start, shift, stretch = row * width, _ZERO, _ZERO
        for j in range(width):
            shift += grad[start + j]
            stretch += grad[start + j] * result[start + j]
        shift, stretch, factor = shift / np.float32(width), stretch / np.float32(width), scale[row]
        for j in range(width):
            out[start + j] = factor * (grad[start + j] - shift - stretch * result[start + j])
