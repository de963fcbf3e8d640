"""The graph's two ends: what `Observations.encode` and `Actions.decode` do, in ONNX."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rlrun.export.graph import Graph
from rlrun.spaces.actions import Actions
from rlrun.spaces.masks import ITEMS
from rlrun.spaces.observations import Entry, Observations
from rlrun.spaces.sets import SetEntry, picked_set
from rlrun.spaces.spaces import Spaces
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
        for entry in [each for whole in observations.entries for each in inputs_of(whole)]
    }
    # Until the last reshape, each frame is a row of its own.
    parts = {}
    if observations.flat:
        pieces = [
            _set(graph, raw, e)
            if isinstance(e, SetEntry)
            else _flat(graph, raw[input_name(e)], e, observations.dtype)
            for e in observations.flat
        ]
        parts["vector"] = graph.op("Concat", *pieces, axis=1)
    for name, entry in observations.images.items():
        parts[name] = raw[input_name(entry)]
        if entry.channels_last:
            planes = graph.reshape(parts[name], *entry.shape[-3:])
            parts[name] = graph.op("Transpose", planes, perm=[0, 3, 1, 2])
    return {name: graph.reshape(part, *observations.shapes[name]) for name, part in parts.items()}


def add_mask(graph: Graph, spaces: Spaces, parts: dict[str, str]) -> str | None:
    """An input, unless the present items are all that makes the mask."""
    if not spaces.mask:
        return None
    choices, picked = sum(spaces.actions.counts), picked_set(spaces.observations.acting)
    if spaces.mask.place != ITEMS or not picked:
        return graph.input("mask", "bool", [choices])
    flags = graph.columns(parts["vector"], picked.flags.start, picked.flags.stop)
    spare = np.array([0, 0, 0, choices - picked.entry.capacity], np.int64)
    return graph.cast(graph.op("Pad", flags, spare, np.float32(1)), "bool")


def inputs_of(entry: Entry) -> list[Entry]:
    """Its inputs to the graph. A set has those of its items, then their flags, and for a Graph
    then the flags of its pairs and those of its edges."""
    if not isinstance(entry, SetEntry):
        return [entry]

    def padded(leaves: list[Entry], name: list[Any], axes: int) -> list[Entry]:
        slots = [entry.capacity] * axes
        return [
            replace(leaf, path=[*entry.path, *name, *leaf.path], shape=[*slots, *leaf.shape])
            for leaf in leaves
        ]

    flag, found = [Entry([], "binary", [], dtype="bool")], padded(entry.item, [], 1)
    if entry.form != "padded":
        found += padded(flag, ["present"], 1)
    if entry.form == "graph":
        found += padded(flag, ["linked"], 2) + padded(entry.edge, ["edges"], 2)
    return found


def _set(graph: Graph, raw: dict[str, str], entry: SetEntry) -> str:
    given, slots = (raw[input_name(each)] for each in inputs_of(entry)), entry.capacity

    def encoded(leaves: list[Entry]) -> list[str]:
        return [_flat(graph, next(given), leaf, "float32") for leaf in leaves]

    flag, items = [Entry([], "binary", [])], graph.op("Concat", *encoded(entry.item), axis=1)
    if entry.form == "padded":
        largest = graph.op("ReduceMax", graph.op("Abs", items), np.array([1], np.int64))
        present = graph.cast(graph.cast(largest, "bool"), "float32")
    else:
        (present,) = encoded(flag)
    parts = [graph.reshape(items, slots * entry.item_width), graph.reshape(present, slots)]
    if entry.form == "graph":
        pairs = graph.op("Concat", *encoded([*flag, *entry.edge]), axis=1)
        parts.append(graph.reshape(pairs, slots * slots * entry.pair_width))
    return graph.op("Concat", *parts, axis=1)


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
