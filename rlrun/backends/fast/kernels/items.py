"""The instructions on the items of sets. Only those that are present have a row.

The rows of sample b are those from starts[b] to starts[b + 1], and `slots` has each row's place in
its set. A matrix of *pairs* has a line for each query and head, with a number for each key of the
same sample. Its lines are padded to whole vectors.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlrun.backends.fast.kernels.elementwise import exp_of
from rlrun.backends.fast.kernels.vectors import LANES, ZERO, add_scaled, address, load
from rlrun.backends.fast.runtime.jit import (
    Floats,
    Integers,
    inlined,
    instruction,
    vector_instruction,
)

_ZERO, _ONE, _NEVER = np.float32(0), np.float32(1), np.float32(-math.inf)


@instruction
def index(starts: Integers, slots: Integers, present: Floats, batch: int, capacity: int) -> None:
    row = 0
    for sample in range(batch):
        for slot in range(capacity):
            if present[sample * capacity + slot] != _ZERO:
                slots[row] = slot
                row += 1
        starts[sample + 1] = row


@instruction
def gather(
    out: Floats,
    x: Floats,
    starts: Integers,
    slots: Integers,
    batch: int,
    width: int,
    stride: int,
    step: int,
) -> None:
    """Each item's columns of `x`, whose slots lie `step` apart. A step of 0 repeats the sample."""
    for sample in range(batch):
        for row in range(starts[sample], starts[sample + 1]):
            source = sample * stride + slots[row] * step
            for j in range(width):
                out[row * width + j] = x[source + j]


@instruction
def scatter(
    out: Floats,
    x: Floats,
    starts: Integers,
    slots: Integers,
    batch: int,
    width: int,
    stride: int,
    step: int,
) -> None:
    """The gradient of `gather`. A step of 0 sums each sample's items."""
    for i in range(batch * stride):
        out[i] = _ZERO
    for sample in range(batch):
        for row in range(starts[sample], starts[sample + 1]):
            target = sample * stride + slots[row] * step
            for j in range(width):
                out[target + j] += x[row * width + j]


@intrinsic  # type: ignore[untyped-decorator]
def _weighted_sum(_: Any, target: Any, weights: Any, vectors: Any, count: Any) -> Any:
    """Stores the sum of `count` vectors, each times a weight. The target is (pointer, place), and
    the others are (pointer, first place, step)."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, place = cgutils.unpack_tuple(builder, values[0])
        factors, first, step = cgutils.unpack_tuple(builder, values[1])
        source, start, stride = cgutils.unpack_tuple(builder, values[2])
        total = cgutils.alloca_once_value(builder, ZERO)
        with cgutils.for_range(builder, values[3]) as loop:
            factor = builder.gep(factors, [builder.add(first, builder.mul(loop.index, step))])
            add_scaled(builder, [total], factor, [load(builder, source, loop.index, stride, start)])
        zero = place.type(0)
        builder.store(builder.load(total), address(builder, out, zero, zero, place), align=4)
        return context.get_dummy_value()

    return types.void(target, weights, vectors, types.int64), emit


@inlined
def _extent(starts: Integers, sample: int) -> tuple[int, int, int]:
    """A sample's first row, its number of rows, and that number as padded."""
    count = starts[sample + 1] - starts[sample]
    return starts[sample], count, (count + LANES - 1) // LANES * LANES


@instruction
def pair_products(
    pairs: Floats,
    turned: Floats,
    a: Floats,
    b: Floats,
    a_starts: Integers,
    b_starts: Integers,
    batch: int,
    heads: int,
    size: int,
) -> None:
    """Each head of a row of `a`, times that of each row of `b`. `turned` is scratch space."""
    at, width = 0, heads * size
    for sample in range(batch):
        first, count, line = _extent(b_starts, sample)
        for i in range(width * line):
            turned[i] = _ZERO
        for j in range(count):
            for column in range(width):
                turned[column * line + j] = b[(first + j) * width + column]
        for row in range(a_starts[sample], a_starts[sample + 1]):
            for head in range(0, width, size):
                for j in range(0, line, LANES):
                    weights, vectors = (a, row * width + head, 1), (turned, head * line + j, line)
                    _weighted_sum((pairs, at + j), weights, vectors, size)
                at += line


@instruction
def mix(
    out: Floats,
    pairs: Floats,
    b: Floats,
    a_starts: Integers,
    b_starts: Integers,
    batch: int,
    heads: int,
    size: int,
) -> None:
    """For each query and head, the rows of `b` as weighted by its line."""
    at, width = 0, heads * size
    for sample in range(batch):
        first, count, line = _extent(b_starts, sample)
        for row in range(a_starts[sample], a_starts[sample + 1]):
            for head in range(0, width, size):
                for column in range(head, head + size, LANES):
                    vectors = b, first * width + column, width
                    _weighted_sum((out, row * width + column), (pairs, at, 1), vectors, count)
                at += line


@instruction
def mix_backwards(
    out: Floats,
    pairs: Floats,
    a: Floats,
    a_starts: Integers,
    b_starts: Integers,
    batch: int,
    heads: int,
    size: int,
) -> None:
    """For each key and head, the rows of `a` as weighted by its column."""
    at, width = 0, heads * size
    for sample in range(batch):
        first_query, n_queries, _ = _extent(a_starts, sample)
        first, count, line = _extent(b_starts, sample)
        for j in range(count):
            for head in range(heads):
                weights = pairs, at + head * line + j, heads * line
                for column in range(head * size, (head + 1) * size, LANES):
                    vectors = a, first_query * width + column, width
                    _weighted_sum((out, (first + j) * width + column), weights, vectors, n_queries)
        at += n_queries * heads * line


@instruction
def softmax(pairs: Floats, a_starts: Integers, b_starts: Integers, batch: int, heads: int) -> None:
    """Of each line, in place. One in which all is -inf becomes zeros."""
    at = 0
    for sample in range(batch):
        _, count, line = _extent(b_starts, sample)
        n_lines = _extent(a_starts, sample)[1] * heads
        for i in range(n_lines):
            start, top = at + i * line, _NEVER
            for j in range(count):
                top = pairs[start + j] if pairs[start + j] > top else top
            top = _ZERO if top == _NEVER else top
            for j in range(line):
                pairs[start + j] = pairs[start + j] - top if j < count else _NEVER
        for i in range(n_lines * line):
            pairs[at + i] = exp_of(pairs[at + i])
        for i in range(n_lines):
            start, total = at + i * line, _ZERO
            for j in range(line):
                total += pairs[start + j]
            scale = _ZERO if total == _ZERO else _ONE / total
            for j in range(line):
                pairs[start + j] *= scale
        at += n_lines * line


@vector_instruction
def softmax_gradient(
    grad: Floats, result: Floats, a_starts: Integers, b_starts: Integers, batch: int, heads: int
) -> None:
    """In place."""
    at = 0
    for sample in range(batch):
        line = _extent(b_starts, sample)[2]
        for _ in range(_extent(a_starts, sample)[1] * heads):
            mean = _ZERO
            for j in range(line):
                mean += grad[at + j] * result[at + j]
            for j in range(line):
                grad[at + j] = result[at + j] * (grad[at + j] - mean)
            at += line


@instruction
def add_edge_products(
    pairs: Floats,
    a: Floats,
    edges: Floats,
    starts: Integers,
    slots: Integers,
    steps: Integers,
    batch: int,
    heads: int,
    size: int,
    unlinked: Floats,
) -> None:
    """Adds each head of `a` times the `size` features of the pair's edge. A pair without an edge
    becomes `unlinked`. The `steps` in `edges` are those of a sample, a query and a key."""
    at = 0
    for sample in range(batch):
        first, count, line = _extent(starts, sample)
        for row in range(first, first + count):
            for head in range(heads):
                for j in range(count):
                    edge = sample * steps[0] + slots[row] * steps[1] + slots[first + j] * steps[2]
                    if edges[edge] == _ZERO:
                        pairs[at + j] = unlinked[0]
                        continue
                    for k in range(size):
                        pairs[at + j] += a[(row * heads + head) * size + k] * edges[edge + 1 + k]
                at += line


@instruction
def mix_edges(
    out: Floats,
    pairs: Floats,
    edges: Floats,
    starts: Integers,
    slots: Integers,
    steps: Integers,
    batch: int,
    heads: int,
    size: int,
) -> None:
    """For each query and head, the features of its edges as weighted by its line."""
    at = 0
    for sample in range(batch):
        first, count, line = _extent(starts, sample)
        for row in range(first, first + count):
            for head in range(heads):
                target = (row * heads + head) * size
                for k in range(size):
                    out[target + k] = _ZERO
                for j in range(count):
                    edge = sample * steps[0] + slots[row] * steps[1] + slots[first + j] * steps[2]
                    if edges[edge] != _ZERO:
                        for k in range(size):
                            out[target + k] += pairs[at + j] * edges[edge + 1 + k]
                at += line
