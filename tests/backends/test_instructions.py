"""The hand-written instructions, against NumPy in float64."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlrun.backends.fast.kernels import elementwise, sparse, tiles
from rlrun.backends.fast.runtime.jit import Floats, Instruction, Integers
from tests.backends.parity import run_instruction

GUARD = 12345.0  # fills the memory past an output, which no kernel may touch


def operands(rows, inner, columns):
    rng = np.random.default_rng([rows, inner, columns])
    shapes = (rows, inner), (inner, columns), (columns,)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


@given(
    rows=st.integers(1, 60),
    inner=st.integers(1, 70) | st.sampled_from([256, 257, 600]),
    vectors=st.integers(1, 11),
    transposed=st.booleans(),
    relu=st.booleans(),
    skipped=st.integers(0, 3),
)
def test_the_product_equals_numpys(rows, inner, vectors, transposed, relu, skipped):
    columns, stop = vectors * tiles.LANES, skipped + rows
    a, b, bias = operands(stop, inner, columns)
    out = np.full((stop + 1, columns), GUARD, np.float32)
    left, (down, across) = (a.T.ravel(), (1, stop)) if transposed else (a, (inner, 1))
    starts = np.arange(stop) * down, np.arange(inner) * across
    sizes = skipped, stop, inner, columns
    run_instruction(tiles.product, out, left, b, bias, *starts, *sizes, relu, 0)

    expected = np.full(out.shape, GUARD)
    expected[skipped:stop] = (a.astype(float) @ b + bias)[skipped:]
    np.testing.assert_allclose(out, np.maximum(expected, 0) if relu else expected, atol=3e-4)


@pytest.mark.parametrize("height", [6, 4, 1])
def test_a_64_column_tile_equals_numpys_on_any_cpu(height):
    """`product` uses these only with AVX-512, but LLVM compiles them anywhere."""
    tile, (a, b, bias) = tiles._tile(height, 4), operands(9, 13, 96)
    out = np.full((9, 96), GUARD, np.float32)

    @numba.cfunc(numba.void(*[Floats.__metadata__[0]] * 4, *[Integers.__metadata__[0]] * 2))
    def fill(a, b, bias, out, rows, terms):
        tile((a, rows, terms, 0, 13), (b, 16, 96), (out, 16, 96, bias, 0, False), 2)

    starts = np.arange(9) * 13, np.arange(13)
    run_instruction(Instruction(fill, lambda: fill.address), a, b, bias, out, *starts)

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


@given(
    rows=st.integers(1, 30) | st.just(400),
    inner=st.integers(1, 200),
    panels=st.integers(1, 3),
    spare_vectors=st.integers(0, 3),
    density=st.sampled_from([0, 0.3, 1]),
    relu=st.booleans(),
)
def test_skipping_zeros_changes_no_number(rows, inner, panels, spare_vectors, density, relu):
    columns, width = panels * sparse.PANEL + spare_vectors * tiles.LANES, tiles.padded(inner)
    a, b, bias = operands(rows, inner, columns)
    a *= np.random.default_rng(0).random(a.shape) < density
    a[-1, -1] = np.nan
    left = np.pad(a, [(0, 0), (0, width - inner)], constant_values=GUARD)
    starts = np.arange(rows) * width, np.arange(inner)
    arguments = left, b, bias, *starts, 0, rows, inner, columns, relu
    dense, skipping = np.full((2, rows + 1, columns), GUARD, np.float32)
    run_instruction(tiles.product, dense, *arguments, 0)
    run_instruction(sparse.sparse_product, skipping, *arguments)
    assert (skipping[:, panels * sparse.PANEL :] == GUARD).all()
    run_instruction(tiles.product, skipping, *arguments, panels * sparse.PANEL)
    np.testing.assert_array_equal(skipping, dense)
    assert np.isnan(dense[-2]).all()
