"""The graph's two ends: what `Observations.encode` and `Actions.decode` do, in ONNX."""

import math

import numpy as np

from rlrun.export.graph import Graph
from rlrun.spaces.actions import Actions
from rlrun.spaces.observations import Entry, Observations
from rlrun.spaces.structured import Leaf, leaves_of_actions


def input_name(entry: Entry) -> str:
    return ".".join(["obs", *map(str, entry.path)])


def input_type(entry: Entry) -> str:
    return "int64" if entry.kind == "one_hot" else entry.dtype


def encode(graph: Graph, observations: Observations) -> dict[str, str]:
    """Adds an input for each entry. Returns the parts, shaped as `observations.shapes` says."""
    frames = [observations.stack] if observations.stack > 1 else []
    raw = {
        input_name(entry): graph.input(input_name(entry), input_type(entry), frames + entry.shape)
        for entry in observations.entries
    }
    # Until the last reshape, each frame is a row of its own.
    parts = {}
    if observations.flat:
        pieces = [
            _flat(graph, raw[input_name(e)], e, observations.dtype) for e in observations.flat
        ]
        parts["vector"] = graph.op("Concat", *pieces, axis=1)
    for name, entry in observations.images.items():
        parts[name] = raw[input_name(entry)]
        if entry.channels_last:
            planes = graph.reshape(parts[name], *entry.shape[-3:])
            parts[name] = graph.op("Transpose", planes, perm=[0, 3, 1, 2])
    return {name: graph.reshape(part, *observations.shapes[name]) for name, part in parts.items()}


def output_name(leaf: Leaf) -> str:
    return ".".join(["action", *map(str, leaf.path)])


def legal(graph: Graph, action: str, mask: str, actions: Actions) -> str:
    """With the first legal choice in place of an illegal one, which NaN among the scores gives."""
    rows, parts = graph.cast(graph.reshape(action, actions.size), "float32"), []
    for index, head in enumerate(actions.heads):
        allowed = graph.cast(graph.columns(mask, head.start, head.stop), "float32")
        chosen = graph.columns(rows, index, index + 1)
        is_legal = graph.op("GatherElements", allowed, graph.cast(chosen, "int64"), axis=1)
        first = graph.cast(graph.op("ArgMax", allowed, axis=1), "float32")
        parts.append(graph.op("Where", graph.cast(is_legal, "bool"), chosen, first))
    if actions.has_reals:
        parts.append(graph.columns(rows, len(parts), actions.size))
    return graph.op("Concat", *parts, axis=1)


def add_outputs(graph: Graph, action: str, actions: Actions) -> None:
    """Adds an output for each space that is no Dict or Tuple."""
    rows = graph.reshape(action, actions.size)
    for leaf in leaves_of_actions(actions):
        own = graph.columns(rows, leaf.columns.start, leaf.columns.stop)
        value = _decode(graph, own, leaf.actions)
        graph.output(output_name(leaf), value, leaf.actions.dtype, leaf.actions.shape)


def _decode(graph: Graph, action: str, actions: Actions) -> str:
    """From choices that count from 0, or reals in [-1, 1], to the env's own actions."""
    if not actions.continuous:
        return graph.op("Add", graph.cast(action, "int64"), np.array(actions.low, np.int64))
    # Some runtimes have no float64, so it is used only where the env's own actions are.
    dtype = "float64" if actions.dtype == "float64" else "float32"
    low, high, centre, radius = (bound.astype(dtype) for bound in actions.bounds)
    value = graph.op("Add", graph.op("Mul", graph.cast(action, dtype), radius), centre)
    value = graph.clip(value, low, high)
    return value if actions.dtype.startswith("float") else graph.op("Round", value)


def _flat(graph: Graph, raw: str, entry: Entry, dtype: str) -> str:
    value = graph.reshape(raw, math.prod(entry.shape))
    if entry.kind == "one_hot":
        owners = np.repeat(np.arange(len(entry.counts)), entry.counts)
        ranges = zip(entry.starts, entry.counts, strict=True)
        meanings = np.concatenate([start + np.arange(count) for start, count in ranges])
        value = graph.op("Equal", graph.op("Gather", value, owners, axis=1), meanings)
    return graph.cast(value, dtype)
