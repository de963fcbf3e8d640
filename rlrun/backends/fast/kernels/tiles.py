"""The matrix product, as tiles of accumulators that stay in registers, and the transpose.

Every element is summed in the same order in every tile, so a row's result does not depend on its
batch.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlrun.backends.fast.kernels.vectors import HAS_AVX512, VECTOR, Tile, address, load, shuffle
from rlrun.backends.fast.kernels.vectors import LANES as LANES
from rlrun.backends.fast.runtime.jit import Floats, Integers, inlined, instruction, part

# Six rows of four vectors need 24 registers of 16 floats. With fewer, one vector fills them.
_WIDE = 4 if HAS_AVX512 else 1
_TALL = 8 if _WIDE > 1 else 6  # rows of one vector; fewer would wait for each other's sums
_DEPTH = 256  # terms of each sum that are added in one go, so that their part of `b` stays cached
ROWS_AT_ONCE = 384  # so that their part of `a` stays cached while all columns are done
FEW_ROWS = 24  # with fewer, packing `b` takes longer than it saves
_CACHED = 4096  # floats; a `b` of this size stays in the fastest cache however it is laid out


def _tile(height: int, width: int) -> Any:
    """Adds `depth` more terms to the sums of `height` rows and `width` vectors."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, sums, first_row = values
        a, row_starts, inner_starts, first_term, depth = cgutils.unpack_tuple(builder, left)
        rows = [builder.add(first_row, first_row.type(index)) for index in range(height)]
        lines = [builder.gep(a, [builder.load(builder.gep(row_starts, [row]))]) for row in rows]
        sums = Tile(builder, right, sums, rows, width)
        with cgutils.for_range(builder, depth) as loop:
            offset = builder.load(builder.gep(inner_starts, [builder.add(first_term, loop.index)]))
            sums.add(loop.index, [builder.gep(line, [offset]) for line in lines])
        sums.store()
        return context.get_dummy_value()

    def tile(_: Any, left: Any, right: Any, sums: Any, row: Any) -> Any:
        return types.void(left, right, sums, types.int64), emit

    return intrinsic(tile)


def _column_of_tiles(tallest: int, width: int) -> Any:
    """Covers the rows from `first` to `stop` with tiles of `width` vectors."""
    tall, four, one = _tile(tallest, width), _tile(4, width), _tile(1, width)

    def cover(left: Any, right: Any, sums: Any, first: int, stop: int) -> None:
        row = first
        # Two tiles of four rows are quicker than one of six with two single rows.
        while stop - row >= tallest and (tallest, stop - row) != (6, 8):
            tall(left, right, sums, row)
            row += tallest
        while stop - row >= 4:
            four(left, right, sums, row)
            row += 4
        while row < stop:
            one(left, right, sums, row)
            row += 1

    return part(cover)


_wide_tiles, _narrow_tiles = _column_of_tiles(6, _WIDE), _column_of_tiles(_TALL, 1)


@intrinsic  # type: ignore[untyped-decorator]
def room_for_a_panel(_: Any) -> Any:
    """It is on the stack, so each thread has its own."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        room = cgutils.alloca_once(builder, VECTOR, size=_DEPTH * 4)
        return builder.bitcast(room, ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(), emit


@intrinsic  # type: ignore[untyped-decorator]
def _copy_vector(_: Any, target: Any, to: Any, source: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, to, source, at = values
        zero = at.type(0)
        vector = load(builder, source, zero, zero, at)
        builder.store(vector, address(builder, target, zero, zero, to), align=4)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _transpose_square(_: Any, source: Any, target: Any, strides: Any, corner: Any) -> Any:
    """Interleaving the upper eight rows with the lower eight, four times over, transposes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, target = values[:2]
        source_stride, target_stride = cgutils.unpack_tuple(builder, values[2])
        row, column = cgutils.unpack_tuple(builder, values[3])
        half = LANES // 2
        rows = [builder.add(row, row.type(i)) for i in range(LANES)]
        lines = [load(builder, source, i, source_stride, column) for i in rows]
        orders = [[start + i // 2 + i % 2 * LANES for i in range(LANES)] for start in (0, half)]
        for _ in range(4):
            lines = [
                shuffle(builder, lines[i], lines[i + half], o) for i in range(half) for o in orders
            ]
        for index, line in enumerate(lines):
            new_row = builder.add(column, row.type(index))
            builder.store(line, address(builder, target, new_row, target_stride, row), align=4)
        return context.get_dummy_value()

    return types.void(source, target, strides, corner), emit


@inlined
def pack(panel: Any, right: Any, depth: int, width: int) -> tuple[Any, int, int]:
    """Copies a part of `b` to one place, since rows that lie far apart evict each other."""
    b, start, stride = right
    for k in range(depth):
        for j in range(0, width, LANES):
            _copy_vector(panel, k * width + j, b, start + k * stride + j)
    return panel, 0, width


def padded(size: int) -> int:
    """The next whole number of vectors."""
    return -(-size // LANES) * LANES


@instruction
def product(
    out: Floats,
    a: Floats,
    b: Floats,
    bias: Floats,
    row_starts: Integers,
    inner_starts: Integers,
    first: int,
    stop: int,
    inner: int,
    columns: int,
    relu: int,
    first_column: int,
) -> None:
    """The rows from `first` to `stop` of out = a @ b + bias, where `b` is (inner, columns). The
    columns before `first_column` are left as they are.

    Element (i, k) of `a` is at row_starts[i] + inner_starts[k]. So neither a transpose nor the
    patches of an image are ever copied out.
    """
    panel = room_for_a_panel()
    is_packed = stop - first >= FEW_ROWS and inner * columns > _CACHED
    for top in range(first, stop, ROWS_AT_ONCE):
        bottom = min(top + ROWS_AT_ONCE, stop)
        for term in range(0, max(inner, 1), _DEPTH):  # a sum of no terms is stored too
            depth = min(_DEPTH, inner - term)
            left = a, row_starts, inner_starts, term, depth
            begun, begun_stride = (out, columns) if term else (bias, 0)
            is_rectified = relu != 0 and term + depth == inner
            column = first_column
            while column < columns:
                width = _WIDE * LANES if columns - column >= _WIDE * LANES else LANES
                right = b, term * columns + column, columns
                if is_packed and width < columns:
                    right = pack(panel, right, depth, width)
                sums = out, column, columns, begun, begun_stride, is_rectified
                if _WIDE > 1 and width > LANES:
                    _wide_tiles(left, right, sums, top, bottom)
                else:
                    _narrow_tiles(left, right, sums, top, bottom)
                column += width


@instruction
def transpose(target: Floats, source: Floats, rows: int, columns: int, stride: int) -> None:
    """From (rows, columns) to (columns, stride). Both widths are padded, and padding is zeroed."""
    whole = rows - rows % LANES
    for i in range(0, whole, LANES):
        for j in range(0, columns, LANES):
            _transpose_square(source, target, (columns, stride), (i, j))
    for i in range(whole, stride):
        for j in range(columns):
            target[j * stride + i] = source[i * columns + j] if i < rows else 0
