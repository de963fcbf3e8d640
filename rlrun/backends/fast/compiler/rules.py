"""Each op's value and gradient, in terms of the instructions."""

from collections.abc import Callable

from rlrun.backends.fast.compiler import blocks
from rlrun.backends.fast.compiler.matrix import Matrix
from rlrun.backends.fast.kernels import elementwise, rowwise
from rlrun.nn.graph import Tensor


def _log_softmax(x: Matrix) -> Matrix:
    shifted = x - x.take(x.argmax())
    return shifted - x.writer.apply(elementwise.log, shifted.exp().sum_to(x.rows, 1))


def _huber(x: Matrix) -> Matrix:
    slope = x.maximum(-1).minimum(1)
    return slope * (x - slope * 0.5)


VALUES: dict[str, Callable[..., Matrix]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "greater": lambda a, b: a > b,
    "minimum": Matrix.minimum,
    "maximum": Matrix.maximum,
    "clip": lambda x, low, high: x.maximum(low).minimum(high),
    "where": Matrix.choose,
    "exp": Matrix.exp,
    "log": lambda x: x.writer.apply(elementwise.log, x),
    "sqrt": lambda x: x.writer.apply(elementwise.sqrt, x),
    "tanh": lambda x: x.writer.apply(elementwise.tanh, x),
    "softplus": lambda x: x.writer.apply(elementwise.softplus, x),
    "huber": _huber,
    "stop_gradient": lambda x: x,
    "sum": lambda x: x.sum_to(x.rows, 1),
    "mean": lambda x: x.sum_to(1, 1, divided_by=x.rows * x.width),
    "argmax": Matrix.argmax,
    "take": Matrix.take,
    "sample": lambda weights, uniform: weights.reduce_rows(rowwise.sample, uniform),
    "log_softmax": _log_softmax,
    "concat": lambda *parts: parts[0].writer.concat(list(parts)),
}


def _share_of_higher(a: Matrix, b: Matrix) -> Matrix:
    """1 where `a` is higher and 0 where `b` is. A tie splits the gradient, as in torch."""
    return (a > b).choose(1, (b > a).choose(0, 0.5))


def _take_gradient(grad: Matrix, _: Matrix, x: Matrix, index: Matrix) -> Matrix:
    out = x.writer.empty(x.rows, x.width)
    x.writer.emit(rowwise.scatter, out, grad, index, x.rows, x.width)
    return out


# For each input of an op: its gradient, from the gradient g at the result y, and the inputs.
_GRADIENTS: dict[str, list[Callable[..., Matrix]]] = {
    "add": [lambda g, y, a, b: g, lambda g, y, a, b: g],
    "subtract": [lambda g, y, a, b: g, lambda g, y, a, b: g * -1],
    "multiply": [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a],
    "divide": [lambda g, y, a, b: g / b, lambda g, y, a, b: g * y / b * -1],
    "minimum": [
        lambda g, y, a, b: g * _share_of_higher(b, a),
        lambda g, y, a, b: g * _share_of_higher(a, b),
    ],
    "maximum": [
        lambda g, y, a, b: g * _share_of_higher(a, b),
        lambda g, y, a, b: g * _share_of_higher(b, a),
    ],
    "clip": [
        lambda g, y, x, low, high: ((low > x) + (x > high)).choose(0, g),
        lambda g, y, x, low, high: ((low > x) * (high > low)).choose(g, 0),
        lambda g, y, x, low, high: ((x > high) + (low > high)).choose(g, 0),
    ],
    "where": [
        lambda g, y, condition, a, b: g * 0,
        lambda g, y, condition, a, b: condition.choose(g, 0),
        lambda g, y, condition, a, b: condition.choose(0, g),
    ],
    "exp": [lambda g, y, x: g * y],
    "log": [lambda g, y, x: g / x],
    "sqrt": [lambda g, y, x: g / (y * 2)],
    "tanh": [lambda g, y, x: g.writer.apply(elementwise.tanh_gradient, g, y)],
    "softplus": [lambda g, y, x: g * (x - y).exp()],
    "huber": [lambda g, y, x: g * x.maximum(-1).minimum(1)],
    "sum": [lambda g, y, x: g.broadcast(x.rows, x.width)],
    "mean": [lambda g, y, x: (g / (x.rows * x.width)).broadcast(x.rows, x.width)],
    "take": [_take_gradient, lambda g, y, x, index: g * 0],
    "log_softmax": [lambda g, y, x: g - y.exp() * g.sum_to(g.rows, 1)],
}


def gradient(
    node: Tensor, index: int, grad: Matrix, result: Matrix, inputs: list[Matrix]
) -> Matrix:
    """The gradient at input `index` of a node, from the gradient at its result."""
    x = inputs[index]
    if node.op in blocks.OPS:
        return blocks.gradient(node, grad, inputs) if index == 0 else x * 0
    if node.op == "columns":
        return grad.surrounded(node.detail[0], x.width)
    if node.op == "concat":
        start = sum(each.width for each in inputs[:index])
        return grad.columns(start, start + x.width)
    # Where the op repeated a row or a column, the gradients of the copies add up.
    return _GRADIENTS[node.op][index](grad, result, *inputs).sum_to(x.rows, x.width)
