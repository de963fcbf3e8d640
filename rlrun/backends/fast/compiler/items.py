"""The ops on the items of sets, as steps on a tape.

A matrix of items has room for every slot, but only the items that are present have rows, so all
work on it follows their number.
"""

import math
from typing import Any

import numpy as np

from rlrun.backends.fast.compiler.matrix import Matrix
from rlrun.backends.fast.kernels import items as kernels
from rlrun.backends.fast.kernels.tiles import padded
from rlrun.backends.fast.runtime.jit import Instruction
from rlrun.backends.fast.runtime.tape import Live

# Each op, and the one that carries its gradient back.
MOVES = {
    "to_items": "from_items",
    "from_items": "to_items",
    "repeat_for_items": "sum_items",
    "sum_items": "repeat_for_items",
}


class Index:
    """Which rows belong to each sample, from the flags of its slots."""

    def __init__(self, present: Matrix) -> None:
        self.batch, self.capacity = present.rows, present.width
        self.starts = np.zeros(self.batch + 1, np.int64)
        self.slots = np.zeros(self.batch * self.capacity, np.int64)
        # A matrix with room for just one row would be taken for one that repeats.
        self.rows = Live(max(len(self.slots), 2), self.starts[-1:])
        arguments = self.starts, self.slots, present, self.batch, self.capacity
        present.writer.emit(kernels.index, *arguments)

    @staticmethod
    def of(present: Matrix) -> "Index":
        shared, key = present.writer.shared, ("index", present.storage)
        if key not in shared:
            shared[key] = Index(present)
        return shared[key]


def move(op: str, x: Matrix, present: Matrix) -> Matrix:
    """The result of one of the `MOVES`."""
    index, writer = Index.of(present), x.writer
    has_slots = op in ("to_items", "from_items")
    width = x.width // index.capacity if op == "to_items" else x.width
    stride, step = (width * index.capacity, width) if has_slots else (width, 0)
    if op in ("to_items", "repeat_for_items"):
        kernel, out = kernels.gather, writer.empty(index.rows, width)
    else:
        kernel, out = kernels.scatter, writer.empty(index.batch, stride)
    writer.emit(kernel, out, x, index.starts, index.slots, index.batch, width, stride, step)
    return out


class Attention:
    """Records the forward pass as it is made. The operands are those of the op `attention`."""

    def __init__(
        self,
        heads: int,
        reverse: bool,
        query: Matrix,
        key: Matrix,
        value: Matrix,
        asking: Matrix,
        answering: Matrix,
        edges: Matrix | None = None,
    ) -> None:
        self._writer, self._heads, self._edges = query.writer, heads, edges
        self._asking, self._answering = Index.of(asking), Index.of(answering)
        self._size = key.width // heads
        self._edge_size = (query.width - key.width) // heads
        self._sizes = self._asking.starts, self._answering.starts, self._asking.batch, heads
        slots, pair = self._asking.capacity, 1 + self._edge_size
        to_query, to_key = (slots * pair, pair) if reverse else (pair, slots * pair)
        self._steps = np.array([slots * slots * pair, to_query, to_key])

        self._query, self._key, self._value = map(self._in_whole_vectors, (query, key, value))
        self._weights = self._pairs(query, self._key, unlinked=-math.inf)
        self._writer.emit(kernels.softmax, self._weights, *self._sizes)
        self.output = self._for_queries(self._weights, self._value)

    def backward(self, grad: Matrix) -> list[Matrix]:
        """From the gradient at `output` to those at the query, the key and the value."""
        at_scores = self._pairs(grad, self._value, unlinked=0)
        self._writer.emit(kernels.softmax_gradient, at_scores, self._weights, *self._sizes)
        rows, mix = self._answering.rows, kernels.mix_backwards
        return [
            self._for_queries(at_scores, self._key),
            self._mixed(mix, rows, at_scores, self._query),
            self._mixed(mix, rows, self._weights, self._in_whole_vectors(grad)),
        ]

    def _pairs(self, a: Matrix, b: Matrix, unlinked: float) -> Matrix:
        """`a` is laid out like a query, and `b` is in whole vectors."""
        writer, line = self._writer, padded(self._answering.capacity)
        pairs = writer.empty(len(self._asking.slots) * self._heads, line)
        factors = writer.empty(b.width, line), self._in_whole_vectors(a), b
        writer.emit(kernels.pair_products, pairs, *factors, *self._sizes, padded(self._size))
        if self._edges:
            own = a.columns(self._heads * self._size, a.width) if self._edge_size else a
            arguments = *self._along_edges(self._edges), writer.constant(unlinked)
            writer.emit(kernels.add_edge_products, pairs, own, *arguments)
        return pairs

    def _for_queries(self, pairs: Matrix, b: Matrix) -> Matrix:
        out = self._mixed(kernels.mix, self._asking.rows, pairs, b)
        if not (self._edges and self._edge_size):
            return out
        more = self._writer.empty(out.rows, self._heads * self._edge_size)
        self._writer.emit(kernels.mix_edges, more, pairs, *self._along_edges(self._edges))
        return self._writer.concat([out, more])

    def _mixed(self, kernel: Instruction, rows: int, pairs: Matrix, x: Matrix) -> Matrix:
        out = self._writer.empty(rows * self._heads, padded(self._size))
        self._writer.emit(kernel, out, pairs, x, *self._sizes, out.width)
        return out.columns(0, self._size).shaped(rows, self._heads * self._size)

    def _in_whole_vectors(self, x: Matrix) -> Matrix:
        """Its heads, each padded, and without any columns for the edges."""
        heads = x.columns(0, self._heads * self._size).shaped(x.rows * self._heads, self._size)
        return heads.padded().shaped(x.rows, self._heads * padded(self._size))

    def _along_edges(self, edges: Matrix) -> tuple[Any, ...]:
        index = self._asking
        places = index.starts, index.slots, self._steps
        return edges, *places, index.batch, self._heads, self._edge_size
