"""The ops on blocks of rows or columns, which distributional critics are made of."""

import math
from dataclasses import replace

import numpy as np

from rlrun.backends.fast.compiler.matrix import Matrix
from rlrun.backends.fast.runtime.jit import Floats, instruction, vector_instruction
from rlrun.nn.graph import Tensor

OPS = ("rows", "block_sums", "take_block", "sort", "quantile_huber")

_ZERO, _HALF, _ONE, _NAN = map(np.float32, (0, 0.5, 1, math.nan))


@instruction
def _take_block(out: Floats, x: Floats, index: Floats, rows: int, blocks: int, size: int) -> None:
    """An index outside the row gives NaN."""
    for row in range(rows):
        is_inside = _ZERO <= index[row] < blocks
        start = (row * blocks + (int(index[row]) if is_inside else 0)) * size
        for j in range(size):
            out[row * size + j] = x[start + j] if is_inside else _NAN


@instruction
def _put_block(out: Floats, x: Floats, index: Floats, rows: int, blocks: int, size: int) -> None:
    """The gradient of `_take_block`."""
    for i in range(rows * blocks * size):
        out[i] = _ZERO
    for row in range(rows):
        if _ZERO <= index[row] < blocks:
            start = (row * blocks + int(index[row])) * size
            for j in range(size):
                out[start + j] = x[row * size + j]


@vector_instruction
def _sort(out: Floats, ranks: Floats, x: Floats, rows: int, width: int) -> None:
    """Counts how many elements lie below each one. That vectorises, and so beats a sort with
    branches on rows of some dozen. Equal elements share a rank, and leave gaps to be filled."""
    for row in range(rows):
        start = row * width
        for j in range(width):
            ranks[j] = _ZERO
            out[start + j] = _NAN
        for k in range(width):
            other = x[start + k]
            for j in range(width):
                ranks[j] += _ONE if other < x[start + j] else _ZERO
        has_nan = False
        for j in range(width):
            out[start + int(ranks[j])] = x[start + j]
            has_nan |= x[start + j] != x[start + j]
        for j in range(1, width):
            if out[start + j] != out[start + j]:
                out[start + j] = out[start + j - 1]
        if has_nan:
            for j in range(width):
                out[start + j] = _NAN


@vector_instruction
def _quantile_huber(
    loss: Floats,
    slope: Floats,
    quantiles: Floats,
    samples: Floats,
    fractions: Floats,
    rows: int,
    width: int,
    count: int,
) -> None:
    """The terms of each quantile's `loss`, and its `slope`, summed over the `count` samples."""
    for row in range(rows):
        start = row * width
        for i in range(width):
            loss[start + i] = slope[start + i] = _ZERO
        for j in range(count):
            sample = samples[row * count + j]
            for i in range(width):
                error = quantiles[start + i] - sample
                weight = _ONE - fractions[i] if error > _ZERO else fractions[i]
                clipped = _ONE if error > _ONE else (-_ONE if error < -_ONE else error)
                pull = weight * clipped
                slope[start + i] += pull
                loss[start + i] += pull * (error - _HALF * clipped)


def value(node: Tensor, operands: list[Matrix]) -> Matrix:
    """The result of a node."""
    x, writer = operands[0], operands[0].writer
    out = writer.empty(*node.shape)
    if node.op == "rows":
        start = node.detail[0] * x.width
        _flat(out).fill(_flat(x), 0, out.rows * out.width, start)
    elif node.op == "block_sums":
        blocks = out.rows * out.width
        out = x.shaped(blocks, node.detail).sum_to(blocks, 1).shaped(*node.shape)
    elif node.op == "take_block":
        writer.emit(_take_block, out, *operands, x.rows, x.width // out.width, out.width)
    elif node.op == "sort":
        writer.emit(_sort, out, writer.empty(1, x.width), x, x.rows, x.width)
    else:
        out = _quantile_terms(*operands)[0].sum_to(x.rows, 1) / operands[1].width
    return out


def gradient(node: Tensor, grad: Matrix, operands: list[Matrix]) -> Matrix:
    """The gradient at a node's first input. The others have none."""
    x = operands[0]
    if node.op == "rows":
        padded = _flat(grad).surrounded(node.detail[0] * x.width, x.rows * x.width)
        return padded.shaped(x.rows, x.width)
    if node.op == "block_sums":
        blocks = grad.rows * grad.width
        return grad.shaped(blocks, 1).broadcast(blocks, node.detail).shaped(x.rows, x.width)
    if node.op == "take_block":
        out = x.writer.empty(x.rows, x.width)
        sizes = x.rows, x.width // grad.width, grad.width
        x.writer.emit(_put_block, out, grad, operands[1], *sizes)
        return out
    return _quantile_terms(*operands)[1] * (grad / operands[1].width)


def _quantile_terms(quantiles: Matrix, samples: Matrix) -> tuple[Matrix, Matrix]:
    """The losses and the slopes, which one step computes for the forward and the backward pass."""
    writer, key = quantiles.writer, (quantiles.storage, samples.storage)
    if key not in writer.shared:
        own = quantiles.padded()  # whole vectors leave the inner loop no remainder
        fractions = (np.arange(own.width, dtype=np.float32) + _HALF) / quantiles.width
        loss, slope = (writer.empty(own.rows, own.width) for _ in range(2))
        sizes = own.rows, own.width, samples.width
        writer.emit(
            replace(_quantile_huber, n_results=2), loss, slope, own, samples, fractions, *sizes
        )
        writer.shared[key] = loss.columns(0, quantiles.width), slope.columns(0, quantiles.width)
    return writer.shared[key]


def _flat(x: Matrix) -> Matrix:
    return x.shaped(1, x.rows * x.width)
