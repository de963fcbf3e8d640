"""The matrix product for a left factor that is mostly zeros, as after a ReLU.

It adds the same terms in the same order as `tiles.product`, but for those that are zero. So the two
give the same numbers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlrun.backends.fast.kernels import vectors
from rlrun.backends.fast.kernels.tiles import FEW_ROWS, ROWS_AT_ONCE, pack, room_for_a_panel
from rlrun.backends.fast.kernels.vectors import LANES
from rlrun.backends.fast.runtime.jit import Floats, Integers, instruction

RUN = 64  # terms whose zeros are found at once, as the bits of a word
_VECTORS = 8 if vectors.HAS_AVX512 else 4  # eight registers of sums, so that none waits
PANEL = _VECTORS * LANES

_WORD = ir.IntType(RUN)


@intrinsic  # type: ignore[untyped-decorator]
def _room_for_words(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, _WORD, size=ROWS_AT_ONCE)

    return types.CPointer(types.int64)(), emit


@intrinsic  # type: ignore[untyped-decorator]
def _nonzero_bits(_: Any, a: Any, start: Any, depth: Any) -> Any:
    """Of `depth` floats from `start` on. It reads no further than the vector with the last."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, start, depth = values
        bits, last = _WORD(0), builder.and_(builder.sub(depth, _WORD(1)), _WORD(-LANES))
        for first in map(_WORD, range(0, RUN, LANES)):
            place = builder.select(builder.icmp_signed("<", first, last), first, last)
            vector = vectors.load(builder, a, start, _WORD(1), place)
            flags = builder.fcmp_unordered("!=", vector, vectors.ZERO)
            word = builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _WORD)
            bits = builder.or_(bits, builder.shl(word, first))
        return builder.and_(bits, builder.lshr(_WORD(-1), builder.sub(_WORD(RUN), depth)))

    return types.int64(a, types.int64, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _add_terms(_: Any, left: Any, right: Any, sums: Any, row: Any) -> Any:
    """Adds the terms whose bits are set to the sums of one row and `PANEL` columns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, start, bits = cgutils.unpack_tuple(builder, values[0])
        line = builder.gep(a, [start])
        tile = vectors.Tile(builder, values[1], values[2], [values[3]], _VECTORS)
        remaining = cgutils.alloca_once_value(builder, bits)
        test, body, done = map(builder.append_basic_block, ("test", "body", "done"))
        builder.branch(test)
        builder.position_at_end(test)
        bits = builder.load(remaining)
        builder.cbranch(builder.icmp_unsigned("!=", bits, _WORD(0)), body, done)
        builder.position_at_end(body)
        term = builder.cttz(bits, cgutils.true_bit)
        builder.store(builder.and_(bits, builder.sub(bits, _WORD(1))), remaining)
        tile.add(term, [builder.gep(line, [term])])
        builder.branch(test)
        builder.position_at_end(done)
        tile.store()
        return context.get_dummy_value()

    return types.void(left, right, sums, types.int64), emit


@instruction
def sparse_product(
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
    """As `tiles.product`, for the columns that fill whole panels. The terms lie side by side in
    runs of `RUN`, with any shorter one padded."""
    panel, bits = room_for_a_panel(), _room_for_words()
    is_packed = stop - first >= FEW_ROWS and columns > PANEL
    for top in range(first, stop, ROWS_AT_ONCE):
        bottom = min(top + ROWS_AT_ONCE, stop)
        for term in range(0, inner, RUN):
            depth, offset = min(RUN, inner - term), inner_starts[term]
            begun, begun_stride = (out, columns) if term else (bias, 0)
            is_rectified = relu != 0 and term + depth == inner
            for row in range(top, bottom):
                bits[row - top] = _nonzero_bits(a, row_starts[row] + offset, depth)
            for column in range(0, columns - columns % PANEL, PANEL):
                right = b, term * columns + column, columns
                if is_packed:
                    right = pack(panel, right, depth, PANEL)
                sums = out, column, columns, begun, begun_stride, is_rectified
                for row in range(top, bottom):
                    _add_terms((a, row_starts[row] + offset, bits[row - top]), right, sums, row)
