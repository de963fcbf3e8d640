"""The matrix product, as tiles of accumulators that stay in registers, and the transpose.

The tiles use LLVM's generic vectors, which it maps onto whatever the CPU has. Every element is
summed in the same order in every tile, so a row's result does not depend on its batch.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from rlrun.backends.fast.runtime.jit import Floats, Integers, instruction, part

LANES = 16  # the rows of `b` and `out` are padded to a multiple of this

# Six rows of four vectors need 24 registers of 16 floats. With fewer, one vector fills them.
_WIDE = 4 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 1
_TALL = 8 if _WIDE > 1 else 6  # rows of one vector; fewer would wait for each other's sums
_DEPTH = 256  # terms of each sum that are added in one go, so that their part of `b` stays cached
_FEW_ROWS = 24  # with fewer, packing `b` takes longer than it saves
_CACHED = 4096  # floats; a `b` of this size stays in the fastest cache however it is laid out
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZERO = ir.Constant(_VECTOR, [0.0] * LANES)


def _at(builder: Any, base: Any, line: Any, stride: Any, column: Any) -> Any:
    address = builder.gep(base, [builder.add(builder.mul(line, stride), column)])
    return builder.bitcast(address, _VECTOR.as_pointer())


def _load(builder: Any, base: Any, line: Any, stride: Any, column: Any) -> Any:
    return builder.load(_at(builder, base, line, stride, column), align=4)


def _shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        left, right, ir.Constant(ir.VectorType(ir.IntType(32), LANES), order)
    )


def _tile(height: int, width: int) -> Any:
    """Adds `depth` more terms to the sums of `height` rows and `width` vectors."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, sums, first_row = values
        a, row_starts, inner_starts, first_term, depth = cgutils.unpack_tuple(builder, left)
        b, b_start, b_stride = cgutils.unpack_tuple(builder, right)
        out, column, columns, begun, begun_stride, relu = cgutils.unpack_tuple(builder, sums)
        number = first_row.type
        rows = [builder.add(first_row, number(index)) for index in range(height)]
        lines = [builder.gep(a, [builder.load(builder.gep(row_starts, [row]))]) for row in rows]
        places = [builder.add(column, number(LANES * index)) for index in range(width)]
        b_places = [builder.add(b_start, number(LANES * index)) for index in range(width)]
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        )

        totals = [
            [
                cgutils.alloca_once_value(builder, _load(builder, begun, row, begun_stride, place))
                for place in places
            ]
            for row in rows
        ]
        with cgutils.for_range(builder, depth) as loop:
            vectors = [_load(builder, b, loop.index, b_stride, place) for place in b_places]
            offset = builder.load(builder.gep(inner_starts, [builder.add(first_term, loop.index)]))
            for line, line_totals in zip(lines, totals, strict=True):
                factor = builder.load(builder.gep(line, [offset]))
                first = builder.insert_element(_ZERO, factor, number(0))
                spread = _shuffle(builder, first, _ZERO, [0] * LANES)
                for vector, total in zip(vectors, line_totals, strict=True):
                    added = builder.call(multiply_add, [spread, vector, builder.load(total)])
                    builder.store(added, total)
        for row, line_totals in zip(rows, totals, strict=True):
            for place, total in zip(places, line_totals, strict=True):
                value = builder.load(total)
                rectified = builder.select(builder.fcmp_ordered("<", value, _ZERO), _ZERO, value)
                result = builder.select(relu, rectified, value)
                builder.store(result, _at(builder, out, row, columns, place), align=4)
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
def _room_for_a_panel(_: Any) -> Any:
    """It is on the stack, so each thread has its own."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        room = cgutils.alloca_once(builder, _VECTOR, size=_DEPTH * _WIDE)
        return builder.bitcast(room, ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(), emit


@intrinsic  # type: ignore[untyped-decorator]
def _copy_vector(_: Any, target: Any, to: Any, source: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, to, source, at = values
        zero = at.type(0)
        vector = _load(builder, source, zero, zero, at)
        builder.store(vector, _at(builder, target, zero, zero, to), align=4)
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
        lines = [_load(builder, source, i, source_stride, column) for i in rows]
        orders = [[start + i // 2 + i % 2 * LANES for i in range(LANES)] for start in (0, half)]
        for _ in range(4):
            lines = [
                _shuffle(builder, lines[i], lines[i + half], o) for i in range(half) for o in orders
            ]
        for index, line in enumerate(lines):
            new_row = builder.add(column, row.type(index))
            builder.store(line, _at(builder, target, new_row, target_stride, row), align=4)
        return context.get_dummy_value()

    return types.void(source, target, strides, corner), emit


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
) -> None:
    """The rows from `first` to `stop` of out = a @ b + bias, where `b` is (inner, columns).

    Element (i, k) of `a` is at row_starts[i] + inner_starts[k]. So neither a transpose nor the
    patches of an image are ever copied out.
    """
    panel = _room_for_a_panel()
    is_packed = stop - first >= _FEW_ROWS and inner * columns > _CACHED
    for term in range(0, inner, _DEPTH):
        depth = min(_DEPTH, inner - term)
        left = a, row_starts, inner_starts, term, depth
        begun, begun_stride = (out, columns) if term else (bias, 0)
        is_rectified = relu != 0 and term + depth == inner
        column = 0
        while column < columns:
            width = _WIDE * LANES if columns - column >= _WIDE * LANES else LANES
            right = b, term * columns + column, columns
            if is_packed and width < columns:  # rows that lie far apart evict each other
                for k in range(depth):
                    for j in range(0, width, LANES):
                        _copy_vector(panel, k * width + j, b, (term + k) * columns + column + j)
                right = panel, 0, width
            sums = out, column, columns, begun, begun_stride, is_rectified
            if _WIDE > 1 and width > LANES:
                _wide_tiles(left, right, sums, first, stop)
            else:
                _narrow_tiles(left, right, sums, first, stop)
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
