"""The ops on items, on each backend, against plain loops under torch's autograd."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlrun import ConfigError
from rlrun.nn import ops
from tests.nn.probe import probe
from tests.nn.test_ops import check


def flags(rng, batch, slots):
    """Some samples have no item, and the others have gaps."""
    return rng.random((batch, slots)) < rng.choice([0, 0.5, 1], (batch, 1))


@settings(max_examples=10)
@given(st.integers(1, 5), st.integers(1, 19), st.sampled_from([1, 3, 16]))
def test_moving_between_samples_and_items(batch, slots, width):
    def op(x, own, row, present):
        items = ops.to_items(x, present)
        items = ops.tanh(items * row + ops.repeat_for_items(own, items))
        return ops.concat(ops.from_items(items), ops.sum_items(items * ops.sum(items)))

    def reference(x, own, row, present):
        items = (x.view(batch, slots, width) * row + own[:, None]).tanh() * present[..., None]
        return torch.cat([items.flatten(1), (items * items.sum(2, keepdim=True)).sum(1)], 1)

    rng = np.random.default_rng([batch, slots, width])
    shapes = (batch, slots * width), (batch, width), (width,)
    operands = [rng.standard_normal(shape, np.float32) for shape in shapes]
    check(op, reference, operands, [flags(rng, batch, slots)], rng)


def attend(query, key, value, asking, answering, heads, edges=None, reverse=False):
    query, key, value = (
        x.view(len(x), present.shape[1], -1)
        for x, present in ((query, asking), (key, answering), (value, answering))
    )
    width, out = key.shape[2], 0 * query + 0 * (key.sum() + value.sum())
    size, extra = width // heads, (query.shape[2] - width) // heads
    for sample, i, head in np.ndindex(*asking.shape, heads):
        own = [*range(head * size, (head + 1) * size)]
        columns = [*own, *range(width + head * extra, width + (head + 1) * extra)]
        keys, values = [], []
        for j in np.flatnonzero(answering[sample] * asking[sample, i]):
            edge = torch.ones(1)
            if edges is not None:
                pairs = edges[sample].view(asking.shape[1], asking.shape[1], -1)
                edge = pairs[i, j] if reverse else pairs[j, i]
            if edge[0]:
                keys.append(torch.cat([key[sample, j, own], edge[1:]]))
                values.append(torch.cat([value[sample, j, own], edge[1:]]))
        if keys:
            scores = torch.stack(keys) @ query[sample, i, columns] / math.sqrt(size + extra)
            out[sample, i, columns] = scores.softmax(0) @ torch.stack(values)
    return out.flatten(1)


@pytest.mark.parametrize(("n_queries", "n_keys"), [(1, 1), (3, 18), (17, 2)])
@pytest.mark.parametrize(("heads", "size"), [(1, 3), (2, 16), (2, 20)])
def test_attention_to_another_set(n_queries, n_keys, heads, size):
    def op(query, key, value, asking, answering):
        items = map(ops.to_items, (query, key, value), (asking, answering, answering))
        return ops.from_items(ops.attention(*items, heads))

    rng = np.random.default_rng([n_queries, size])
    slots = n_queries, n_keys, n_keys
    operands = [rng.standard_normal((4, n * heads * size), np.float32) for n in slots]
    present = [flags(rng, 4, n) for n in slots[:2]]
    present[0][0] = present[1][0] = True
    check(op, lambda *each: attend(*each, heads), operands, present, rng)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("features", [0, 2])
def test_attention_along_edges(reverse, features):
    def op(query, key, value, present, edges):
        items = (ops.to_items(x, present) for x in (query, key, value))
        return ops.from_items(ops.attention(*items, 2, edges, reverse))

    def reference(query, key, value, present, edges):
        return attend(query, key, value, present, present, 2, edges, reverse)

    rng = np.random.default_rng(features)
    widths = 8 + 2 * features, 8, 8
    operands = [rng.standard_normal((3, 5 * width), np.float32) for width in widths]
    edges = rng.standard_normal((3, 5, 5, 1 + features), np.float32)
    edges[..., 0] = edges[..., 0] > 0
    check(op, reference, operands, [rng.random((3, 5)) < 0.8, edges.reshape(3, -1)], rng)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda items, x: items, "cannot return items"),
        (lambda items, x: ops.mean(items), "cannot take items"),
        (lambda items, x: items + ops.to_items(x, x > 1), "fit only each other"),
        (lambda items, x: ops.sum_items(x), "needs the items"),
        (lambda items, x: ops.attention(items, items, items, 2), "divide into 2 heads"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ConfigError, match=message):
        probe("fast", lambda x: mistake(ops.to_items(x, x > 0), x), [np.ones((2, 3), np.float32)])
