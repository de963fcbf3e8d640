"""Writes LLVM's code for vectors of floats, which it maps onto whatever the CPU has."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

LANES = 16  # the rows of a product and of its right factor are padded to a multiple of this
HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
VECTOR = ir.VectorType(ir.FloatType(), LANES)
ZERO = ir.Constant(VECTOR, [0.0] * LANES)


def address(builder: Any, base: Any, line: Any, stride: Any, column: Any) -> Any:
    found = builder.gep(base, [builder.add(builder.mul(line, stride), column)])
    return builder.bitcast(found, VECTOR.as_pointer())


def load(builder: Any, base: Any, line: Any, stride: Any, column: Any) -> Any:
    return builder.load(address(builder, base, line, stride, column), align=4)


def shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        left, right, ir.Constant(ir.VectorType(ir.IntType(32), LANES), order)
    )


def add_scaled(builder: Any, totals: list[Any], factor: Any, vectors: list[Any]) -> None:
    """Adds each vector to its total, times the float that `factor` points to."""
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(VECTOR, [VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
    )
    first = builder.insert_element(ZERO, builder.load(factor), ir.IntType(64)(0))
    spread = shuffle(builder, first, ZERO, [0] * LANES)
    for vector, total in zip(vectors, totals, strict=True):
        builder.store(builder.call(multiply_add, [spread, vector, builder.load(total)]), total)


class Tile:
    """The sums of a product for some `rows` and `width` vectors, which stay in registers.

    `right` is (b, its first place, its stride). `sums` is (out, the first column, its stride, what
    the sums begin as, the stride of that, whether to apply a ReLU).
    """

    def __init__(self, builder: Any, right: Any, sums: Any, rows: list[Any], width: int) -> None:
        self._builder, self._rows = builder, rows
        self._b, b_start, self._b_stride = cgutils.unpack_tuple(builder, right)
        self._out, column, self._stride, *begun, self._relu = cgutils.unpack_tuple(builder, sums)
        steps = [column.type(LANES * index) for index in range(width)]
        self._places = [builder.add(column, step) for step in steps]
        self._b_places = [builder.add(b_start, step) for step in steps]
        self._totals = [
            [
                cgutils.alloca_once_value(builder, load(builder, begun[0], row, begun[1], place))
                for place in self._places
            ]
            for row in rows
        ]

    def add(self, term: Any, factors: list[Any]) -> None:
        """Adds that row of `b` to each row's sums, times the float that its factor points to."""
        builder = self._builder
        line = builder.gep(self._b, [builder.mul(term, self._b_stride)])
        zero = term.type(0)
        vectors = [load(builder, line, zero, zero, place) for place in self._b_places]
        for factor, totals in zip(factors, self._totals, strict=True):
            add_scaled(builder, totals, factor, vectors)

    def store(self) -> None:
        builder = self._builder
        for row, totals in zip(self._rows, self._totals, strict=True):
            for place, total in zip(self._places, totals, strict=True):
                value = builder.load(total)
                rectified = builder.select(builder.fcmp_ordered("<", value, ZERO), ZERO, value)
                target = address(builder, self._out, row, self._stride, place)
                builder.store(builder.select(self._relu, rectified, value), target, align=4)
