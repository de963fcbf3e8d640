"""The matrix product, as tiles of accumulators that stay in registers, and the transpose.

The tiles use LLVM's generic vectors, which it maps onto whatever the CPU has. Every element is
summed in the same order in every tile, so a row's result does not depend on its batch.
"""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from rlrun.backends.fast.jit import Floats, instruction

LANES = 16  # the rows of `b` and `out` are padded to a multiple of this

# Six rows of four vectors need 24 registers of 16 floats. With fewer, one vector fills them.
_WIDE = 4 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 1
_TALL = 8 if _WIDE > 1 else 6  # rows of one vector; fewer would wait for each other's sums
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZERO = ir.Constant(_VECTOR, [0.0] * LANES)


def _at(builder: Any, base: Any, line: Any, stride: Any, column: Any) -> Any:
    address = builder.gep(base, [builder.add(builder.mul(line, stride), column)])
    return builder.bitcast(address, _VECTOR.as_pointer())


def _shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        left, right, ir.Constant(ir.VectorType(ir.IntType(32), LANES), order)
    )


def _tile(height: int, width: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, bias, out = values[:4]
        a_row, a_column, inner, columns, has_bias, relu = cgutils.unpack_tuple(builder, values[4])
        number = values[5].type
        rows = [builder.add(values[5], number(index)) for index in range(height)]
        starts = [builder.add(values[6], number(LANES * index)) for index in range(width)]
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        )

        sums = [[cgutils.alloca_once_value(builder, _ZERO) for _ in starts] for _ in rows]
        with builder.if_then(has_bias):
            for line, (index, start) in itertools.product(sums, enumerate(starts)):
                builder.store(
                    builder.load(_at(builder, bias, number(0), columns, start), align=4),
                    line[index],
                )
        with cgutils.for_range(builder, inner) as loop:
            rights = [
                builder.load(_at(builder, b, loop.index, columns, s), align=4) for s in starts
            ]
            for row, line in zip(rows, sums, strict=True):
                offset = builder.add(builder.mul(row, a_row), builder.mul(loop.index, a_column))
                first = builder.insert_element(
                    _ZERO, builder.load(builder.gep(a, [offset])), number(0)
                )
                left = _shuffle(builder, first, _ZERO, [0] * LANES)
                for right, total in zip(rights, line, strict=True):
                    builder.store(
                        builder.call(multiply_add, [left, right, builder.load(total)]), total
                    )
        for row, line in zip(rows, sums, strict=True):
            for start, total in zip(starts, line, strict=True):
                value = builder.load(total)
                rectified = builder.select(builder.fcmp_ordered("<", value, _ZERO), _ZERO, value)
                builder.store(
                    builder.select(relu, rectified, value),
                    _at(builder, out, row, columns, start),
                    align=4,
                )
        return context.get_dummy_value()

    def tile(_: Any, a: Any, b: Any, bias: Any, out: Any, job: Any, row: Any, column: Any) -> Any:
        return types.void(a, b, bias, out, job, types.int64, types.int64), emit

    return intrinsic(tile)


_six_wide, _two_wide, _one_wide = (_tile(height, _WIDE) for height in (6, 2, 1))
_tall, _two, _one = (_tile(height, 1) for height in (_TALL, 2, 1))


@intrinsic  # type: ignore[untyped-decorator]
def _transpose_square(_: Any, source: Any, target: Any, strides: Any, corner: Any) -> Any:
    """Interleaving the upper eight rows with the lower eight, four times over, transposes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, target = values[:2]
        source_stride, target_stride = cgutils.unpack_tuple(builder, values[2])
        row, column = cgutils.unpack_tuple(builder, values[3])
        half = LANES // 2
        rows = [builder.add(row, row.type(i)) for i in range(LANES)]
        lines = [
            builder.load(_at(builder, source, i, source_stride, column), align=4) for i in rows
        ]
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
    a_row: int,
    a_column: int,
    rows: int,
    inner: int,
    columns: int,
    has_bias: int,
    relu: int,
) -> None:
    """out (rows, columns) = a (rows, inner) @ b (inner, columns) + bias.

    Element (i, k) of `a` is at i * a_row + k * a_column, so a transposed `a` costs nothing.
    """
    job = a_row, a_column, inner, columns, has_bias != 0, relu != 0
    sixes, pairs, wide = rows - rows % 6, rows - rows % 2, columns - columns % (_WIDE * LANES)
    for column in range(0, wide, _WIDE * LANES):
        for row in range(0, sixes, 6):
            _six_wide(a, b, bias, out, job, row, column)
        for row in range(sixes, pairs, 2):
            _two_wide(a, b, bias, out, job, row, column)
        if pairs < rows:
            _one_wide(a, b, bias, out, job, pairs, column)
    tall = rows - rows % _TALL
    for column in range(wide, columns, LANES):
        for row in range(0, tall, _TALL):
            _tall(a, b, bias, out, job, row, column)
        for row in range(tall, pairs, 2):
            _two(a, b, bias, out, job, row, column)
        if pairs < rows:
            _one(a, b, bias, out, job, pairs, column)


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
