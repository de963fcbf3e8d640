"""The matrix product, as tiles of accumulators that stay in registers.

The tiles use LLVM's generic vectors, which it maps onto whatever the CPU has. Every element is
summed in the same order in every tile, so a row's result does not depend on its batch.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlrun.backends.fast.jit import F32, kernel

LANES = 16  # columns of a tile; the rows of `b` and `out` are padded to a multiple


def _tile(height: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, bias, out = (
            context.make_array(signature.args[index])(context, builder, values[index]).data
            for index in range(4)
        )
        a_row, a_column, row, column, inner, columns, has_bias, relu = values[4:]
        vector = ir.VectorType(ir.FloatType(), LANES)
        zero = ir.Constant(vector, [0.0] * LANES)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f32"
        )

        def lanes(base: Any, line: Any) -> Any:
            offset = builder.add(builder.mul(line, columns), column)
            return builder.bitcast(builder.gep(base, [offset]), vector.as_pointer())

        def splat(scalar: Any) -> Any:
            first = builder.insert_element(zero, scalar, ir.IntType(32)(0))
            indices = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [0] * LANES)
            return builder.shuffle_vector(first, zero, indices)

        start = cgutils.alloca_once_value(builder, zero)
        with builder.if_then(has_bias):
            builder.store(builder.load(lanes(bias, row.type(0)), align=4), start)
        rows = [builder.add(row, row.type(index)) for index in range(height)]
        sums = [cgutils.alloca_once_value(builder, builder.load(start)) for _ in rows]
        with cgutils.for_range(builder, inner) as loop:
            right = builder.load(lanes(b, loop.index), align=4)
            for line, total in zip(rows, sums, strict=True):
                offset = builder.add(builder.mul(line, a_row), builder.mul(loop.index, a_column))
                left = splat(builder.load(builder.gep(a, [offset])))
                builder.store(builder.call(multiply_add, [left, right, builder.load(total)]), total)
        for line, total in zip(rows, sums, strict=True):
            value = builder.load(total)
            rectified = builder.select(builder.fcmp_ordered("<", value, zero), zero, value)
            builder.store(builder.select(relu, rectified, value), lanes(out, line), align=4)
        return context.get_dummy_value()

    def tile(  # type: ignore[no-untyped-def]  # numba reads these arguments as types
        _, a, b, bias, out, a_row, a_column, row, column, inner, columns, has_bias, relu
    ):
        flags = [types.boolean] * 2
        return types.void(a, b, bias, out, *[types.int64] * 6, *flags), emit

    return intrinsic(tile)


_six_rows, _four_rows, _one_row = _tile(6), _tile(4), _tile(1)


@kernel
def product(
    a: F32,
    a_row: int,
    a_column: int,
    b: F32,
    bias: F32,
    out: F32,
    rows: int,
    inner: int,
    columns: int,
    relu: bool,
) -> None:
    """out (rows, columns) = a (rows, inner) @ b (inner, columns) + bias, which may be empty.

    Element (i, k) of `a` is at i * a_row + k * a_column, so a transpose costs nothing.
    """
    has_bias = len(bias) > 0
    for column in range(0, columns, LANES):
        row = 0
        while rows - row >= 6 and rows - row != 8:
            _six_rows(a, b, bias, out, a_row, a_column, row, column, inner, columns, has_bias, relu)
            row += 6
        while rows - row >= 4:
            _four_rows(
                a, b, bias, out, a_row, a_column, row, column, inner, columns, has_bias, relu
            )
            row += 4
        while row < rows:
            _one_row(a, b, bias, out, a_row, a_column, row, column, inner, columns, has_bias, relu)
            row += 1
