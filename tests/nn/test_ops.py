"""Every op's value and gradient, on each backend, against torch's autograd in float64."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from rlrun.nn import ops
from tests.nn.probe import probe
from tests.support import BACKENDS

# By op: how many operands it takes, the op, and the same in torch.
ELEMENTWISE = {
    "+": (2, lambda a, b: a + b, torch.add),
    "-": (2, lambda a, b: a - b, torch.sub),
    "*": (2, lambda a, b: a * b, torch.mul),
    "/": (2, lambda a, b: a / (b * b + 0.5), lambda a, b: a / (b * b + 0.5)),
    "numbers": (1, lambda x: (2 - x) * 3 + 1 / (1 + x**2), lambda x: 6 - 3 * x + 1 / (1 + x * x)),
    "**": (1, lambda x: -(x**3), lambda x: -(x**3)),
    ">": (2, lambda a, b: (a > b) * a + (a <= b), lambda a, b: (a > b) * a + (a <= b)),
    "<": (2, lambda a, b: (a < b) * b + (a >= b), lambda a, b: (a < b) * b + (a >= b)),
    "==": (2, lambda a, b: (a == a) * b + (a != b), lambda a, b: (a == a) * b + (a != b)),
    "exp": (1, ops.exp, torch.exp),
    "log": (1, lambda x: ops.log(x * x + 0.1), lambda x: torch.log(x * x + 0.1)),
    "sqrt": (1, lambda x: ops.sqrt(x * x + 0.1), lambda x: torch.sqrt(x * x + 0.1)),
    "tanh": (1, ops.tanh, torch.tanh),
    "sigmoid": (1, ops.sigmoid, torch.sigmoid),
    "softplus": (1, lambda x: ops.softplus(40 * x), lambda x: functional.softplus(40 * x)),
    "abs": (1, ops.abs, torch.abs),
    "huber": (1, ops.huber, lambda x: functional.huber_loss(x, 0 * x.detach(), "none")),
    "minimum": (2, ops.minimum, torch.minimum),
    "maximum": (2, ops.maximum, torch.maximum),
    "clip": (3, ops.clip, lambda x, low, high: x.maximum(low).minimum(high)),
    "where": (3, lambda c, a, b: ops.where(c > 0, a, b), lambda c, a, b: torch.where(c > 0, a, b)),
    "stop_gradient": (1, lambda x: x * ops.stop_gradient(x), lambda x: x * x.detach()),
}


def illegal(x, mask, value=-torch.inf):
    return x.masked_fill(mask == 0, value)


def quantile_huber(x, samples):
    errors = samples[:, None] - x[:, :, None]
    fractions = (torch.arange(x.shape[1])[:, None] + 0.5) / x.shape[1]
    huber = torch.where(errors.abs() < 1, errors**2 / 2, errors.abs() - 0.5)
    return ((fractions - (errors < 0).double()).abs() * huber).mean(2).sum(1, keepdim=True)


# Each takes a batch, a mask and a column of indices.
ROWWISE = {
    "sum": (lambda x, m, i: ops.sum(x), lambda x, m, i: x.sum(1, keepdim=True)),
    "mean": (lambda x, m, i: ops.mean(x, i) * x, lambda x, m, i: (x * i).mean() * x),
    "standardize": (
        lambda x, m, i: ops.standardize(x),
        lambda x, m, i: (x - x.mean()) / (x.std() + 1e-8) if x.numel() > 1 else x,
    ),
    "argmax": (
        lambda x, m, i: x * ops.argmax(x, m),
        lambda x, m, i: x * illegal(x, m).argmax(1, keepdim=True),
    ),
    "max": (
        lambda x, m, i: ops.max(x, m if x.width > 1 else None),
        lambda x, m, i: illegal(x, m).amax(1, keepdim=True),
    ),
    "take": (lambda x, m, i: ops.take(x, i), lambda x, m, i: x.gather(1, i.long())),
    "softmax": (lambda x, m, i: ops.softmax(x, m), lambda x, m, i: illegal(x, m).softmax(1)),
    "log_softmax": (
        lambda x, m, i: ops.log_softmax(x, m) * m,
        lambda x, m, i: illegal(illegal(x, m).log_softmax(1), m, 0),
    ),
    "logsumexp": (
        lambda x, m, i: ops.logsumexp(x, m),
        lambda x, m, i: illegal(x, m).logsumexp(1, keepdim=True),
    ),
    "columns": (
        lambda x, m, i: ops.columns(x, x.width // 3, x.width - x.width // 4),
        lambda x, m, i: x[:, x.shape[1] // 3 : x.shape[1] - x.shape[1] // 4],
    ),
    "rows": (
        lambda x, m, i: ops.rows(x, x.shape[0] // 3, x.shape[0] - x.shape[0] // 4),
        lambda x, m, i: x[len(x) // 3 : len(x) - len(x) // 4],
    ),
    "take_block": (
        lambda x, m, i: ops.take_block(ops.concat(x, x * x, x), i, 3),
        lambda x, m, i: torch.cat([x, x * x, x], 1).view(len(x), -1, 3)[
            range(len(x)), i[:, 0].long()
        ],
    ),
    "block_sums": (
        lambda x, m, i: ops.block_sums(ops.concat(x, x * x), x.width),
        lambda x, m, i: torch.stack([x.sum(1), (x * x).sum(1)], 1),
    ),
    "sort": (  # the mask makes ties
        lambda x, m, i: x + ops.sort(x * m),
        lambda x, m, i: x + torch.tensor(np.sort((x * m).detach())),
    ),
    "quantile_huber": (
        lambda x, m, i: ops.quantile_huber(x, ops.concat(i, m, x)),
        lambda x, m, i: quantile_huber(x, torch.cat([i, m, x.detach()], 1)),
    ),
    "concat": (
        lambda x, m, i: ops.concat(x, i, x * x),
        lambda x, m, i: torch.cat([x, i, x * x], 1),
    ),
}
SHAPES = st.tuples(st.integers(1, 35), st.integers(1, 35) | st.sampled_from([1, 16, 32]))


def check(op, reference, operands, data, rng):
    leaves = [torch.tensor(np.atleast_2d(x), dtype=float, requires_grad=True) for x in operands]
    expected = reference(*leaves, *(torch.tensor(each, dtype=float) for each in data))
    seed = rng.standard_normal(expected.shape, np.float32)
    loss = (expected * torch.tensor(seed)).mean()
    gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
    for backend in BACKENDS:
        value, found = probe(backend, op, operands, data, seed)
        np.testing.assert_allclose(np.atleast_2d(value), expected.detach(), 2e-5, 1e-5)
        for ours, theirs in zip(found, gradients, strict=True):
            slack = 1e-6 + 1e-5 * theirs.abs().max().item()
            theirs = theirs.detach()
            np.testing.assert_allclose(np.atleast_2d(ours), theirs, 1e-4, slack, err_msg=backend)


def test_every_op_that_torch_runs_has_a_translation_to_onnx():
    export = pytest.importorskip("rlrun.export.ops", exc_type=ImportError)
    from rlrun.backends.torch.rules import VALUES, VALUES_WITH_DETAIL

    translated = {*export._SAME, *export._COMPOSED, *export._ON_BLOCKS, *export.ON_ITEMS, "columns"}
    not_for_a_policy = {"mean", "rows"}
    assert {*VALUES, *VALUES_WITH_DETAIL} - translated == not_for_a_policy


def test_every_public_op_is_tested():
    on_items = {"to_items", "from_items", "sum_items", "repeat_for_items", "attention"}
    assert set(ops.__all__) - on_items <= ELEMENTWISE.keys() | ROWWISE.keys()  # see test_item_ops


@pytest.mark.sampled
@pytest.mark.parametrize("name", ELEMENTWISE)
@settings(max_examples=15)
@given(SHAPES, st.lists(st.sampled_from(["all", "column", "row", "one"]), min_size=3, max_size=3))
def test_an_elementwise_op_with_any_broadcast(name, shape, kinds):
    count, op, reference = ELEMENTWISE[name]
    rng = np.random.default_rng(shape)
    shapes = {"all": shape, "column": (shape[0], 1), "row": shape[1:], "one": (1,)}
    operands = [rng.standard_normal(shapes[kind], np.float32) for kind in kinds[:count]]
    check(op, reference, operands, [], rng)


@pytest.mark.sampled
@pytest.mark.parametrize("name", ROWWISE)
@settings(max_examples=15)
@given(SHAPES)
def test_an_op_along_rows(name, shape):
    rng = np.random.default_rng(shape)
    index, mask = rng.integers(shape[1], size=(shape[0], 1)), rng.random(shape) < 0.6
    np.put_along_axis(mask, index, True, axis=1)
    check(*ROWWISE[name], [3 * rng.standard_normal(shape, np.float32)], [mask, index], rng)


def test_the_gradient_at_a_tie():
    x, rng = np.float32([[0, 1, -1]]), np.random.default_rng(0)
    check(ops.minimum, torch.minimum, [x, x.copy()], [], rng)
    check(ops.abs, torch.abs, [x], [], rng)
    check(lambda x: ops.clip(x, -1, 1), lambda x: 1 * x, [x], [], rng)  # the bounds are inside


@pytest.mark.parametrize("backend", BACKENDS)
def test_equal_values_standardize_to_zero(backend):
    assert not probe(backend, ops.standardize, [np.full((7, 1), 0.1, np.float32)])[0].any()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "op", [ops.exp, ops.tanh, ops.softplus, ops.huber, ops.abs, ops.max, ops.logsumexp, ops.sort]
)
def test_nan_is_never_swallowed(backend, op):
    data = np.float32([[1, np.nan, 2]])
    value, _ = probe(backend, lambda x, data: op(x + data), [np.zeros((1, 3), np.float32)], [data])
    assert np.isnan(value).any()
