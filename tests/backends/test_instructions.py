"""The hand-written instructions, against NumPy in float64."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlrun.backends.fast import elementwise, tiles
from rlrun.backends.fast.jit import Floats, Instruction
from tests.backends.parity import run_instruction

GUARD = 12345.0  # fills the memory past an output, which no kernel may touch


def operands(rows, inner, columns):
    rng = np.random.default_rng([rows, inner, columns])
    shapes = (rows, inner), (inner, columns), (columns,)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


@given(
    rows=st.integers(1, 27),
    inner=st.integers(1, 70),
    vectors=st.integers(1, 11),
    transposed=st.booleans(),
    biased=st.booleans(),
    relu=st.booleans(),
)
def test_the_product_equals_numpys(rows, inner, vectors, transposed, biased, relu):
    columns = vectors * tiles.LANES
    a, b, bias = operands(rows, inner, columns)
    out = np.full((rows + 1) * columns, GUARD, np.float32)
    left, strides = (a.T.ravel(), (1, rows)) if transposed else (a, (inner, 1))
    run_instruction(tiles.product, out, left, b, bias, *strides, rows, inner, columns, biased, relu)

    expected = a.astype(float) @ b + bias * biased
    expected = np.maximum(expected, 0) if relu else expected
    np.testing.assert_allclose(out[:-columns].reshape(rows, columns), expected, atol=1e-4)
    assert (out[-columns:] == GUARD).all()


@pytest.mark.parametrize("height", [6, 2, 1])
def test_a_64_column_tile_equals_numpys_on_any_cpu(height):
    """`product` uses these only with AVX-512, but LLVM compiles them anywhere."""
    tile, (a, b, bias) = tiles._tile(height, 4), operands(9, 13, 96)
    out = np.full((9, 96), GUARD, np.float32)

    @numba.cfunc(numba.void(*[Floats.__metadata__[0]] * 4))
    def fill(a, b, bias, out):
        tile(a, b, bias, out, (13, 1, 13, 96, True, False), 2, 16)

    run_instruction(Instruction(fill, fill.address), a, b, bias, out)

    expected = np.full((9, 96), GUARD)
    expected[2 : 2 + height, 16:80] = (a.astype(float) @ b + bias)[2 : 2 + height, 16:80]
    np.testing.assert_allclose(out, expected, atol=1e-5)


@given(rows=st.integers(1, 50), vectors=st.integers(1, 5))
def test_the_transpose_equals_numpys(rows, vectors):
    columns, stride = vectors * tiles.LANES, -(-rows // tiles.LANES) * tiles.LANES
    source = operands(rows, columns, 1)[0]
    target = np.full((columns, stride), GUARD, np.float32)
    run_instruction(tiles.transpose, target, source, rows, columns, stride)
    np.testing.assert_array_equal(target, np.pad(source.T, [(0, 0), (0, stride - rows)]))


def applied(instruction, values):
    x = np.float32(values)
    run_instruction(instruction, out := np.empty_like(x), x, len(x))
    return x.astype(float), out


def test_tanh_is_right_to_float32_and_keeps_nan():
    x, found = applied(elementwise.tanh, [*np.linspace(-12, 12, 20_001), 1e-20, -np.inf, np.nan])
    np.testing.assert_allclose(found, np.tanh(x), rtol=5e-7)


def test_exp_is_right_to_float32_keeps_nan_and_gives_no_denormals():
    x, found = applied(elementwise.exp, [*np.linspace(-87, 88, 20_001), -1e-20, np.nan])
    np.testing.assert_allclose(found, np.exp(x), rtol=3e-7)
    _, extremes = applied(elementwise.exp, [-88, -1e30, -np.inf, 89, 1e30, np.inf])
    assert extremes.tolist() == [0] * 3 + [np.inf] * 3
