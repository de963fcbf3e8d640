"""The ops on the items of sets, in ONNX. Every slot has a row."""

from collections.abc import Callable

import numpy as np

from rlrun.export.graph import Graph
from rlrun.nn.graph import Tensor

_ZERO, _UNHEARD = np.float32(0), np.float32(-1e30)


def _only_present(graph: Graph, x: str, present: str) -> str:
    return graph.op("Where", graph.cast(graph.reshape(present, 1), "bool"), x, _ZERO)


def _to_items(graph: Graph, node: Tensor, x: str, present: str) -> str:
    return _only_present(graph, graph.reshape(x, node.width), present)


def _from_items(graph: Graph, node: Tensor, x: str, present: str) -> str:
    return graph.reshape(_only_present(graph, x, present), node.width)


def _sum_items(graph: Graph, node: Tensor, x: str, present: str) -> str:
    slots = graph.reshape(_only_present(graph, x, present), node.inputs[1].width, node.width)
    return graph.op("ReduceSum", slots, np.array([1], np.int64), keepdims=0)


def _repeat_for_items(graph: Graph, node: Tensor, x: str, present: str) -> str:
    repeats = np.array([1, node.inputs[1].width], np.int64)
    return graph.reshape(graph.op("Tile", x, repeats), node.width)


def _attention(
    graph: Graph,
    node: Tensor,
    query: str,
    key: str,
    value: str,
    asking: str,
    answering: str,
    edges: str | None = None,
) -> str:
    (heads, reverse), op, width = node.detail, graph.op, node.inputs[1].width
    n_queries, n_keys = (each.width for each in node.inputs[3:5])
    size, edge_size = width // heads, (node.width - width) // heads

    def by_head(x: str, slots: int, order: tuple[int, ...] = (0, 2, 1, 3)) -> str:
        return op("Transpose", graph.reshape(x, slots, heads, size), perm=order)

    def swapped(x: str) -> str:
        return op("Transpose", x, perm=[0, 2, 1, 3])

    own = by_head(graph.columns(query, 0, width), n_queries)
    # From here on the axes are the sample, the query, the head and the key.
    scores = swapped(op("MatMul", own, by_head(key, n_keys, (0, 2, 3, 1))))
    is_heard, features = graph.cast(graph.reshape(answering, 1, 1, n_keys), "bool"), None
    if edges:
        pairs = graph.reshape(edges, n_keys, n_keys, 1 + edge_size)
        pairs = pairs if reverse else swapped(pairs)
        flags = graph.reshape(op("Gather", pairs, np.int64(0), axis=3), n_queries, 1, n_keys)
        is_heard = op("And", is_heard, graph.cast(flags, "bool"))
        if edge_size:
            features = op("Gather", pairs, np.arange(1, 1 + edge_size), axis=3)
            more = graph.columns(query, width, node.width)
            more = graph.reshape(more, n_queries, heads, edge_size)
            turned = op("Transpose", features, perm=[0, 1, 3, 2])
            scores = op("Add", scores, op("MatMul", more, turned))
    weights = op("Softmax", op("Where", is_heard, scores, _UNHEARD), axis=3)
    weights = op("Where", is_heard, weights, _ZERO)
    heard = graph.reshape(swapped(op("MatMul", swapped(weights), by_head(value, n_keys))), width)
    if not features:
        return heard
    of_edges = graph.reshape(op("MatMul", weights, features), heads * edge_size)
    return op("Concat", heard, of_edges, axis=1)


ON_ITEMS: dict[str, Callable[..., str]] = {
    "to_items": _to_items,
    "from_items": _from_items,
    "sum_items": _sum_items,
    "repeat_for_items": _repeat_for_items,
    "attention": _attention,
}
