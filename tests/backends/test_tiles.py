"""The matrix product and the transpose, against NumPy in float64."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlrun.backends.fast import tiles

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
    left = (a.T.ravel(), 1, rows) if transposed else (a.ravel(), inner, 1)
    tiles.product(*left, b.ravel(), bias if biased else bias[:0], out, rows, inner, columns, relu)

    expected = a.astype(float) @ b + bias * biased
    expected = np.maximum(expected, 0) if relu else expected
    np.testing.assert_allclose(out[:-columns].reshape(rows, columns), expected, atol=1e-4)
    assert (out[-columns:] == GUARD).all()


@pytest.mark.parametrize("height", [6, 2, 1])
def test_a_64_column_tile_equals_numpys_on_any_cpu(height):
    """`product` uses these only with AVX-512, but LLVM compiles them anywhere."""
    tile, (a, b, bias) = tiles._tile(height, 4), operands(9, 13, 96)
    out = np.full((9, 96), GUARD, np.float32)
    fill = numba.njit(lambda *arrays: tile(*arrays, (13, 1, 13, 96, True, False), 2, 16))
    fill(a.ravel(), b.ravel(), bias, out.ravel())

    expected = np.full((9, 96), GUARD)
    expected[2 : 2 + height, 16:80] = (a.astype(float) @ b + bias)[2 : 2 + height, 16:80]
    np.testing.assert_allclose(out, expected, atol=1e-5)


@given(rows=st.integers(1, 50), vectors=st.integers(1, 5))
def test_the_transpose_equals_numpys(rows, vectors):
    columns, stride = vectors * tiles.LANES, -(-rows // tiles.LANES) * tiles.LANES
    source = operands(rows, columns, 1)[0]
    target = np.full((columns, stride), GUARD, np.float32)
    tiles.transpose(source.ravel(), rows, columns, target.ravel(), stride)
    np.testing.assert_array_equal(target, np.pad(source.T, [(0, 0), (0, stride - rows)]))
