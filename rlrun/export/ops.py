"""Translates the graph of a traced policy to ONNX, one op at a time."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from rlrun.core.state import State
from rlrun.export.graph import Graph
from rlrun.export.items import ON_ITEMS
from rlrun.nn.cnn import cnn_layers
from rlrun.nn.graph import Tensor, constant_row
from rlrun.nn.networks import (
    CELL_BLOCKS,
    LAYER_NORM_EPS,
    RENORM_EPS,
    Activation,
    Cell,
    Mlp,
    Network,
    all_parts,
    cells_of,
)
from rlrun.spaces.observations import Observations

_ONE, _HALF = np.float32(1), np.float32(0.5)
_ACROSS = np.array([1], np.int64)

# The ops that ONNX has as they are.
_SAME = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "minimum": "Min",
    "maximum": "Max",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "tanh": "Tanh",
    "softplus": "Softplus",
    "stop_gradient": "Identity",
    "log_softmax": "LogSoftmax",
}


def _huber(graph: Graph, x: str) -> str:
    slope = graph.clip(x, -_ONE, _ONE)
    return graph.op("Mul", slope, graph.op("Sub", x, graph.op("Mul", slope, _HALF)))


def _sample(graph: Graph, weights: str, uniform: str) -> str:
    """Counts the choices whose running sums are at or below the drawn level."""
    running = graph.op("CumSum", weights, np.int64(1))
    level = graph.op("Mul", uniform, graph.op("ReduceSum", weights, _ACROSS))
    is_passed = graph.op("LessOrEqual", graph.columns(running, 0, -1), level)
    return graph.op("ReduceSum", graph.cast(is_passed, "float32"), _ACROSS)


_COMPOSED: dict[str, Callable[..., str]] = {
    "sample": _sample,
    "greater": lambda g, a, b: g.cast(g.op("Greater", a, b), "float32"),
    "clip": Graph.clip,
    "where": lambda g, condition, a, b: g.op("Where", g.cast(condition, "bool"), a, b),
    "huber": _huber,
    "sum": lambda g, x: g.op("ReduceSum", x, _ACROSS),
    "argmax": lambda g, x: g.cast(g.op("ArgMax", x, axis=1), "float32"),
    "take": lambda g, x, index: g.op("GatherElements", x, g.cast(index, "int64"), axis=1),
    "concat": lambda g, *parts: g.op("Concat", *parts, axis=1),
}


def _block_sums(graph: Graph, node: Tensor, x: str) -> str:
    blocks = graph.reshape(x, node.width, node.detail)
    return graph.op("ReduceSum", blocks, np.array([2], np.int64), keepdims=0)


def _take_block(graph: Graph, node: Tensor, x: str, index: str) -> str:
    start = graph.op("Mul", graph.cast(index, "int64"), np.int64(node.width))
    return graph.op("GatherElements", x, graph.op("Add", start, np.arange(node.width)), axis=1)


def _sort(graph: Graph, node: Tensor, x: str) -> str:
    return graph.op("TopK", x, np.array([node.width], np.int64), axis=1, largest=0)


def _quantile_huber(graph: Graph, node: Tensor, quantiles: str, samples: str) -> str:
    width, count = (each.width for each in node.inputs)
    error = graph.op("Sub", graph.reshape(quantiles, width, 1), graph.reshape(samples, 1, count))
    fractions = (np.arange(width, dtype=np.float32)[:, None] + _HALF) / np.float32(width)
    weight = graph.op("Where", graph.op("Greater", error, np.float32(0)), 1 - fractions, fractions)
    terms = graph.reshape(graph.op("Mul", weight, _huber(graph, error)), width * count)
    return graph.op("Div", graph.op("ReduceSum", terms, _ACROSS), np.float32(count))


_ON_BLOCKS: dict[str, Callable[..., str]] = {
    "block_sums": _block_sums,
    "take_block": _take_block,
    "sort": _sort,
    "quantile_huber": _quantile_huber,
}


def translate(
    graph: Graph,
    nodes: Iterable[Tensor],
    known: dict[Tensor, str],
    network: Network,
    weights: State,
    encode: Callable[[dict[str, str]], str],
) -> dict[Tensor, str]:
    """Adds the `nodes`, in their order, and returns the ONNX value of each.

    `known` has the values of the inputs, and `encode` adds the encoder for an observation's parts.
    """
    values, states = dict(known), {}
    for node in nodes:
        if node in values:
            continue
        operands = [values[each] for each in node.inputs]
        if node.op == "constant":
            values[node] = graph.constant(constant_row(node))
        elif node.op == "features":
            values[node] = encode(dict(zip(node.detail[1], operands, strict=True)))
        elif node.op in ON_ITEMS:
            values[node] = ON_ITEMS[node.op](graph, node, *operands)
        elif node.op == "parameter":
            values[node] = graph.constant(weights[node.detail[1]][None])
        elif node.op == "recurrent":
            name = node.detail[1]
            blocks = [weights[f"cells.{name}.{block}"] for block in CELL_BLOCKS]
            states[node] = _cell(graph, cells_of(network)[name], blocks, *operands)
            values[node] = states[node][0]
        elif node.op == "memory":
            values[node] = graph.op("Concat", *states[node.inputs[0]], axis=1)
        elif node.op == "mlp":
            x = graph.op("Concat", *operands, axis=1) if len(operands) > 1 else operands[0]
            name = node.detail[1]
            spec = all_parts(network)[name]
            assert isinstance(spec, Mlp)
            values[node] = _mlp(graph, x, spec, name, weights)
        elif node.op == "columns":
            values[node] = graph.columns(operands[0], *node.detail)
        elif node.op in _ON_BLOCKS:
            values[node] = _ON_BLOCKS[node.op](graph, node, *operands)
        elif node.op in _SAME:
            values[node] = graph.op(_SAME[node.op], *operands)
        else:
            values[node] = _COMPOSED[node.op](graph, *operands)
    return values


def encoder(graph: Graph, obs: dict[str, str], observations: Observations, weights: State) -> str:
    """The vector as it is, beside the built-in CNN's features for each image."""
    parts = [obs["vector"]] if "vector" in obs else []
    for name, entry in observations.images.items():
        x = graph.op("Div", obs[name], np.float32(entry.brightest))
        *convolutions, dense = cnn_layers(observations, name)
        for layer in convolutions:
            learned = weights[f"{layer.name}.weight"], weights[f"{layer.name}.bias"]
            x = graph.op("Relu", graph.op("Conv", x, *learned, strides=[layer.stride] * 2))
        learned = weights[f"{dense.name}.weight"], weights[f"{dense.name}.bias"]
        parts.append(graph.op("Relu", graph.op("Gemm", graph.op("Flatten", x), *learned, transB=1)))
    return graph.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]


def _mlp(graph: Graph, x: str, spec: Mlp, name: str, weights: State) -> str:
    for index in range(len(spec.hidden) + 1):
        layer = f"{name}.{index}"
        if spec.renorm:
            names = "weight", "bias", "mean", "variance"
            blocks = (weights[f"{layer}.renorm.{block}"] for block in names)
            x = graph.op("BatchNormalization", x, *blocks, epsilon=RENORM_EPS)
        x = graph.op("Gemm", x, weights[f"{layer}.weight"], weights[f"{layer}.bias"], transB=1)
        if index == len(spec.hidden):
            break
        if spec.layer_norm:
            gain, bias = weights[f"{layer}.norm.weight"], weights[f"{layer}.norm.bias"]
            x = graph.op("LayerNormalization", x, gain, bias, epsilon=LAYER_NORM_EPS)
        x = _activation(graph, x, spec.activation)
    return x


def _cell(graph: Graph, cell: Cell, blocks: list[np.ndarray], x: str, state: str) -> list[str]:
    """One step of a cell. Returns the hidden state, and an LSTM's cell state."""
    size, op = cell.size, graph.op

    def split(value: str, width: int) -> list[str]:
        return [graph.columns(value, start, start + size) for start in range(0, width, size)]

    input_weight, hidden_weight, input_bias, hidden_bias = blocks
    hidden, *rest = split(state, cell.state_size)
    given = op("Gemm", x, input_weight, input_bias, transB=1)
    recalled = op("Gemm", hidden, hidden_weight, hidden_bias, transB=1)
    total = op("Add", given, recalled)
    gates = split(op("Sigmoid", total), cell.gates)
    if cell.kind == "lstm":
        candidate = op("Tanh", split(total, cell.gates)[2])
        kept = op("Add", op("Mul", gates[1], rest[0]), op("Mul", gates[0], candidate))
        return [op("Mul", gates[3], op("Tanh", kept)), kept]
    passed = op("Mul", gates[0], split(recalled, cell.gates)[2])
    new = op("Tanh", op("Add", split(given, cell.gates)[2], passed))
    return [op("Add", new, op("Mul", gates[1], op("Sub", hidden, new)))]


def _activation(graph: Graph, x: str, kind: Activation) -> str:
    if kind == "silu":
        return graph.op("Mul", x, graph.op("Sigmoid", x))
    if kind == "gelu":
        erf = graph.op("Erf", graph.op("Div", x, np.float32(math.sqrt(2))))
        return graph.op("Mul", graph.op("Mul", x, graph.op("Add", erf, _ONE)), _HALF)
    return graph.op(kind.capitalize(), x)
