"""Arithmetic that computes nothing yet: each operation adds steps to a tape."""

from collections.abc import Hashable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rlrun.backends.fast.kernels import elementwise, rowwise, sparse, tiles
from rlrun.backends.fast.runtime.jit import Instruction, aligned_zeros
from rlrun.backends.fast.runtime.tape import Live, Storage, TapeStep, step_on

Operand: TypeAlias = "Matrix | float"

NARROW = 4  # up to this many columns, dot products are quicker than tiles


class TapeWriter:
    """Collects the steps of one tape, and makes the matrices that they work on."""

    def __init__(self) -> None:
        self.steps: list[TapeStep] = []
        self.shared: dict[Hashable, Any] = {}  # results that more than one rule needs
        self._constants: dict[tuple[float, int, int], Matrix] = {}
        self._multiples: dict[tuple[int, int], np.ndarray] = {}

    def emit(self, instruction: Instruction, *arguments: "Matrix | np.ndarray | int") -> None:
        words = (each.storage if isinstance(each, Matrix) else each for each in arguments)
        self.steps.append(step_on(instruction, *words))

    def multiples(self, step: int, count: int) -> np.ndarray:
        """0, step, 2 * step, and so on."""
        return self._multiples.setdefault((step, count), np.arange(count) * step)

    def empty(self, rows: int, width: int) -> "Matrix":
        return Matrix(self, rows, width, Storage(rows * width))

    def wrap(self, array: np.ndarray) -> "Matrix":
        """A matrix in the memory of a contiguous array of shape (rows, width)."""
        assert array.flags.c_contiguous
        return Matrix(self, len(array), array.shape[1], Storage(array.size, array))

    def constant(self, value: float, rows: int = 1, width: int = 1) -> "Matrix":
        if (value, rows, width) not in self._constants:
            array = aligned_zeros(rows, width)
            array[...] = value
            self._constants[value, rows, width] = matrix = self.wrap(array)
            matrix.constant = value
        return self._constants[value, rows, width]

    def apply(self, instruction: Instruction, *operands: Operand) -> "Matrix":
        """An elementwise instruction, after repeating single rows and columns."""
        given = [each if isinstance(each, Matrix) else self.constant(each) for each in operands]
        out = self.empty(max(each.rows for each in given), max(each.width for each in given))
        spread = [each.broadcast(out.rows, out.width) for each in given]
        self.emit(instruction, out, *spread, out.rows * out.width)
        return out

    def concat(self, parts: list["Matrix"]) -> "Matrix":
        if len(parts) == 1:
            return parts[0]
        out, start = self.empty(parts[0].rows, sum(part.width for part in parts)), 0
        for part in parts:
            out.fill(part, start, part.width)
            start += part.width
        return out


class Matrix:
    """Float32 values of shape (rows, width), as they will be when the tape is run. For the items
    of a set, `rows` is `Live`."""

    def __init__(self, writer: TapeWriter, rows: int, width: int, storage: Storage) -> None:
        self.writer = writer
        self.rows, self.width = rows, width
        self.storage = storage
        self.constant: float | None = None  # what every element is, if that is known already
        self.is_sparse = False  # whether about half of it is zeros, or more

    def __add__(self, other: Operand) -> "Matrix":
        return self.writer.apply(elementwise.add, self, other)

    def __sub__(self, other: Operand) -> "Matrix":
        return self.writer.apply(elementwise.subtract, self, other)

    def __rsub__(self, other: Operand) -> "Matrix":
        return self.writer.apply(elementwise.subtract, other, self)

    def __mul__(self, other: Operand) -> "Matrix":
        return self.writer.apply(elementwise.multiply, self, other)

    def __truediv__(self, other: Operand) -> "Matrix":
        return self.writer.apply(elementwise.divide, self, other)

    def __rtruediv__(self, other: Operand) -> "Matrix":
        return self.writer.apply(elementwise.divide, other, self)

    def __gt__(self, other: Operand) -> "Matrix":
        return self.writer.apply(elementwise.greater, self, other)

    def exp(self) -> "Matrix":
        return self.writer.apply(elementwise.exp, self)

    def minimum(self, other: Operand) -> "Matrix":
        return self.writer.apply(elementwise.minimum, self, other)

    def maximum(self, other: Operand) -> "Matrix":
        return self.writer.apply(elementwise.maximum, self, other)

    def choose(self, a: Operand, b: Operand) -> "Matrix":
        """`a` where this matrix is not 0, and `b` elsewhere."""
        return self.writer.apply(elementwise.where, self, a, b)

    def fill(self, source: "Matrix", start: int, width: int, source_start: int = 0) -> None:
        """Copies into `width` columns from `start` on. A single row or column is repeated."""
        down = self.rows, self.width, source.width if source.rows > 1 else 0
        across = width, 1, int(source.width > 1)
        # A loop takes a while to get going, so a short one goes outside.
        outer, inner = (across, down) if width < min(self.rows, tiles.LANES) else (down, across)
        strides = start, outer[1], inner[1], source_start, outer[2], inner[2]
        self.writer.emit(rowwise.copy, self, source, outer[0], inner[0], *strides)

    def shaped(self, rows: int, width: int) -> "Matrix":
        """The same memory, read in rows of another length."""
        out = Matrix(self.writer, rows, width, self.storage)
        out.is_sparse = self.is_sparse
        return out

    def copy(self) -> "Matrix":
        out = self.writer.empty(self.rows, self.width)
        out.fill(self, 0, self.width)
        return out

    def store_in(self, array: np.ndarray) -> None:
        """Makes these values end up in `array`, with no copy if they have no memory yet."""
        if self.storage.array is None:
            self.storage.array = array
        else:
            self.writer.wrap(array).fill(self, 0, self.width)

    def broadcast(self, rows: int, width: int) -> "Matrix":
        if (rows, width) == (self.rows, self.width):
            return self
        if self.constant is not None:
            return self.writer.constant(self.constant, rows, width)
        out = self.writer.empty(rows, width)
        out.fill(self, 0, width)
        return out

    def columns(self, start: int, stop: int) -> "Matrix":
        if stop - start == self.width:
            return self
        out = self.writer.empty(self.rows, stop - start)
        out.fill(self, 0, out.width, start)
        return out

    def surrounded(self, before: int, width: int) -> "Matrix":
        """`width` columns: zeros, but for these after the first `before`."""
        if width == self.width:
            return self
        out, size = self.writer.empty(self.rows, width), self.rows * width
        out.shaped(1, size).fill(self.writer.constant(0), 0, size)
        out.fill(self, before, self.width)
        return out

    def padded(self) -> "Matrix":
        out = self.surrounded(0, tiles.padded(self.width))
        out.is_sparse = self.is_sparse
        return out

    def sum_to(self, rows: int, width: int, divided_by: int = 1) -> "Matrix":
        """Adds up the rows if `rows` is 1, and the columns if `width` is."""
        if (rows, width) == (self.rows, self.width):
            return self
        if rows * width == 1:
            lines = 1, self.rows * self.width, 0, 1
        elif rows == self.rows:
            lines = rows, self.width, self.width, 1
        elif width % tiles.LANES == 0:
            ones = self.writer.constant(1 / divided_by, 1, self.rows)
            return ones.indexed(self.rows).product(self)
        else:
            lines = width, self.rows, 1, width
        out = self.writer.empty(rows, width)
        self.writer.emit(rowwise.total, out, self, *lines, divided_by)
        return out

    def argmax(self) -> "Matrix":
        return self.reduce_rows(rowwise.argmax)

    def take(self, index: "Matrix") -> "Matrix":
        return self.reduce_rows(rowwise.take, index)

    def reduce_rows(self, instruction: Instruction, *columns: "Matrix") -> "Matrix":
        """An instruction that gives one number for each row."""
        out = self.writer.empty(self.rows, 1)
        self.writer.emit(instruction, out, self, *columns, self.rows, self.width)
        return out

    def product(
        self, right: "Matrix", bias: "Matrix | None" = None, relu: bool = False
    ) -> "Matrix":
        """self @ right + bias, where `right` is padded. Its spare rows are ignored."""
        return self.indexed().product(right, bias, relu)

    def transposed_product(self, right: "Matrix") -> "Matrix":
        """self.T @ right, where `right` is padded."""
        is_tall = self.rows >= sparse.RUN and not isinstance(self.rows, Live)
        if is_tall and self.suits_sparse_product(right):
            return self.transposed().indexed(self.rows).product(right)
        return self.indexed().transposed().product(right)

    def suits_sparse_product(self, right: "Matrix") -> bool:
        return self.is_sparse and self.width % tiles.LANES == 0 and right.width >= sparse.PANEL

    def indexed(self, width: int | None = None) -> "IndexedMatrix":
        """All its columns, or the first `width`."""
        multiples = self.writer.multiples
        shape = self.rows, width or self.width
        return IndexedMatrix(self, multiples(self.width, shape[0]), multiples(1, shape[1]), shape)

    def relu_gradient(self, result: "Matrix") -> "Matrix":
        """This gradient, carried back through the ReLU that gave `result`."""
        out = self.writer.apply(elementwise.relu_gradient, self, result)
        out.is_sparse = True
        return out

    def dots(self, right: "Matrix", bias: "Matrix | None" = None) -> "Matrix":
        """self @ right.T + bias, where `right` has few rows."""
        out = self.writer.empty(self.rows, right.rows)
        bias = bias or self.writer.constant(0, 1, right.rows)
        self.writer.emit(rowwise.dots, out, self, right, bias, self.rows, self.width, right.rows)
        return out

    def transposed(self) -> "Matrix":
        """The transpose of a padded matrix, itself padded."""
        out = self.writer.empty(self.width, tiles.padded(self.rows))
        self.writer.emit(tiles.transpose, out, self, self.rows, self.width, out.width)
        out.is_sparse = self.is_sparse
        return out


class IndexedMatrix(NamedTuple):
    """Its element (i, k) lies in the memory of `source`, at row_starts[i] + column_starts[k]."""

    source: Matrix
    row_starts: np.ndarray
    column_starts: np.ndarray
    in_use: tuple[int, int] | None = None  # how many of each, which may be `Live`; by default all

    @property
    def shape(self) -> tuple[int, int]:
        return self.in_use or (len(self.row_starts), len(self.column_starts))

    def transposed(self) -> "IndexedMatrix":
        return IndexedMatrix(self.source, self.column_starts, self.row_starts, self.shape[::-1])

    def product(self, right: Matrix, bias: Matrix | None = None, relu: bool = False) -> Matrix:
        """As `Matrix.product`."""
        out = self.source.writer.empty(self.shape[0], right.width)
        self.product_into(out, (0, out.rows), right, bias, relu)
        out.is_sparse = relu
        return out

    def product_into(
        self,
        out: Matrix,
        rows: tuple[int, int],
        right: Matrix,
        bias: Matrix | None = None,
        relu: bool = False,
    ) -> None:
        """Computes the `rows` of the product from the first to the second, which is left out."""
        writer, inner = self.source.writer, self.shape[1]
        factors = self.source, right, bias or writer.constant(0, 1, right.width)
        starts = self.row_starts, self.column_starts
        has_runs = self._run() == inner or self._run() % sparse.RUN == 0
        arguments = out, *factors, *starts, *rows, inner, right.width, relu
        columns_done = 0
        if has_runs and self.source.suits_sparse_product(right):
            writer.emit(sparse.sparse_product, *arguments)
            columns_done = right.width - right.width % sparse.PANEL
        if columns_done < right.width:
            writer.emit(tiles.product, *arguments, columns_done)

    def _run(self) -> int:
        """How many of a row's elements lie side by side, wherever it is cut into such pieces."""
        breaks = np.flatnonzero(np.diff(self.column_starts) != 1) + 1
        return int(np.gcd.reduce([*breaks, len(self.column_starts)]))

    def gradient_at_source(self, grad: Matrix) -> Matrix:
        """From the gradient at each element. Spare columns of `grad` are ignored."""
        writer = self.source.writer
        out = writer.empty(self.source.rows, self.source.width)
        sizes = out.rows * out.width, grad.rows, len(self.column_starts), grad.width, self._run()
        writer.emit(rowwise.add_up, out, grad, self.row_starts, self.column_starts, *sizes)
        return out
