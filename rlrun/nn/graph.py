"""Tensors that hold no numbers, and the graph of ops that a traced method leaves behind."""

import math
import traceback
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, NoReturn, TypeAlias

import numpy as np

from rlrun.errors import ConfigError, at_line, is_users_file

Operand: TypeAlias = "Tensor | float | np.ndarray"

# Their `detail` starts with a network's name.
WEIGHT_READERS = ("features", "recurrent", "mlp", "parameter")
_WEIGHT_WRITERS = ("minimize", "polyak_update")
_WITHOUT_GRADIENT = ("stop_gradient", "greater", "argmax", "sample", "memory", "sort")
_ON_SLOTS = ("to_items", "from_items", "sum_items", "repeat_for_items")
# How many of an op's first inputs have a gradient, if not all.
_MOVING_INPUTS = dict.fromkeys(("take", "take_block", "quantile_huber", *_ON_SLOTS), 1) | {
    "attention": 3
}

current_graph: ContextVar["Graph"] = ContextVar("current_graph")


class Tensor:
    """A matrix of float32 in a traced method, and a node of that method's graph.

    It has a row for each sample of a batch, or else `rows` is None and its one row holds for
    them all. In arithmetic, such a row repeats down a batch, and a single column repeats across.
    A tensor of items has a row for each item of each sample's set, whose slots `present` flags.
    """

    __slots__ = ("detail", "graph", "inputs", "op", "present", "rows", "weights_version", "width")
    __array_ufunc__ = None  # so that `array * tensor` comes to __rmul__

    def __init__(
        self, op: str, inputs: tuple["Tensor", ...], rows: int | None, width: int, detail: Any
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.rows, self.width = rows, width
        self.detail = detail  # what the op needs besides its inputs, such as a range of columns
        self.present: Tensor | None = _set_of(op, inputs)
        self.graph = active_graph()
        self.weights_version = self.graph.versions[detail[0]] if op in WEIGHT_READERS else 0

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns."""
        return self.rows or 1, self.width

    def __repr__(self) -> str:
        return f"Tensor{self.shape}"

    def __add__(self, other: Operand) -> "Tensor":
        return elementwise("add", self, other)

    def __radd__(self, other: float) -> "Tensor":
        return elementwise("add", other, self)

    def __sub__(self, other: Operand) -> "Tensor":
        return elementwise("subtract", self, other)

    def __rsub__(self, other: float) -> "Tensor":
        return elementwise("subtract", other, self)

    def __mul__(self, other: Operand) -> "Tensor":
        return elementwise("multiply", self, other)

    def __rmul__(self, other: float) -> "Tensor":
        return elementwise("multiply", other, self)

    def __truediv__(self, other: Operand) -> "Tensor":
        return elementwise("divide", self, other)

    def __rtruediv__(self, other: float) -> "Tensor":
        return elementwise("divide", other, self)

    def __neg__(self) -> "Tensor":
        return self * -1

    def __pow__(self, exponent: int) -> "Tensor":
        if type(exponent) is not int or exponent < 1:
            raise ConfigError(
                "** takes a whole exponent from 1 up. Use ops.sqrt, or ops.exp(p * ops.log(x))."
            )
        return self if exponent == 1 else self ** (exponent - 1) * self

    def __gt__(self, other: "Tensor | float") -> "Tensor":
        return elementwise("greater", self, other)

    def __lt__(self, other: "Tensor | float") -> "Tensor":
        return elementwise("greater", other, self)

    def __ge__(self, other: "Tensor | float") -> "Tensor":
        return 1 - (self < other)

    def __le__(self, other: "Tensor | float") -> "Tensor":
        return 1 - (self > other)

    def __eq__(self, other: Any) -> "Tensor":  # type: ignore[override]
        return (self >= other) * (self <= other)

    def __ne__(self, other: Any) -> "Tensor":  # type: ignore[override]
        return 1 - (self == other)

    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise ConfigError(
            "A tensor has no value while a method is traced, so `if`, `and`, `min` and `max` "
            "cannot look at it. Use ops.where, ops.minimum or ops.maximum."
        )

    def __float__(self) -> NoReturn:
        raise ConfigError(
            "A tensor has no value while a method is traced. Compute with rlrun.nn.ops, and "
            "return the tensor to get its value."
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise ConfigError("NumPy cannot work on a traced tensor. Use rlrun.nn.ops.")

    def __getitem__(self, _: Any) -> NoReturn:
        raise ConfigError(
            "A tensor cannot be indexed. Use ops.columns(x, start, stop) or ops.take(x, index). "
            "One number for each sample stays a column, of shape (batch, 1)."
        )


class Graph:
    """The ops of one traced method, in the order in which they were written.

    If `expected` is given, it is the `outline` of an earlier trace that this one must repeat.
    """

    def __init__(self, expected: list[Hashable] | None = None) -> None:
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.outline: list[Hashable] = []
        self.versions: Counter[str] = Counter()  # how often each network has been changed so far
        # From the network, loss and rate of each `minimize` to the loss and rate that it takes.
        self.adjust_step: Callable[..., tuple[Tensor, Operand]] = lambda _, loss, lr: (loss, lr)
        self._expected = expected
        self._places: dict[Tensor, int] = {}
        self._known: dict[Hashable, Tensor] = {}

    def add(self, node: Tensor) -> Tensor:
        """Returns the node, or an earlier one that computes the same."""
        if any(each.graph is not self for each in node.inputs):
            raise ConfigError("This tensor was kept from another call. Pass it as an argument.")
        places = tuple(self._places[each] for each in node.inputs)
        key = node.op, places, node.detail, node.weights_version
        if key in self._known and node.op not in _WEIGHT_WRITERS:
            return self._known[key]
        if self._expected is not None and self._expected[len(self.outline) :][:1] != [key]:
            raise changed_since_traced()
        self._places[node] = len(self.outline)
        self._known[key] = node
        self.outline.append(key)
        return node

    def needed_nodes(self) -> list[Tensor]:
        """The nodes that an output or a change of weights depends on, in order."""
        writers = [node for node in self._places if node.op in _WEIGHT_WRITERS]
        needed = ancestors([*self.outputs, *writers])
        return [node for node in self._places if node in needed]

    def gradient_path(self, loss: Tensor, network: str) -> list[Tensor]:
        """The nodes through which a network's weights move `loss`, in order."""
        moved: dict[Tensor, None] = {}
        for node in self._places:
            is_its_own = node.op in WEIGHT_READERS and node.detail[0] == network
            if is_its_own or any(each in moved for each in _differentiable_inputs(node)):
                moved[node] = None
        reached = {loss}
        for node in reversed(moved):
            if node in reached:
                reached.update(_differentiable_inputs(node))
        return [node for node in moved if node in reached]


def active_graph() -> Graph:
    """The graph that is being traced. It is an error if there is none."""
    if (graph := current_graph.get(None)) is None:
        frames = traceback.extract_stack()
        frame = next((each for each in reversed(frames) if is_users_file(each.filename)), frames[0])
        text = "Networks and ops work only in `policy` and in methods that are marked @traced."
        raise at_line(frame.filename, frame.lineno or 0, text)
    return graph


def changed_since_traced() -> ConfigError:
    """The error for a method that gives another graph than it did before."""
    return ConfigError(
        "This depends on a Python value that has changed since the method was traced. Pass that "
        "value as an argument, and draw random numbers outside the method."
    )


def ancestors(
    nodes: Iterable[Tensor], inputs_of: Callable[[Tensor], Iterable[Tensor]] = attrgetter("inputs")
) -> set[Tensor]:
    """These nodes, and all that they are computed from."""
    found: set[Tensor] = set()
    waiting = list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += inputs_of(node)
    return found


def has_gradient(node: Tensor) -> bool:
    """Whether it moves smoothly with some network's weights."""
    return any(each.op in WEIGHT_READERS for each in ancestors([node], _differentiable_inputs))


def record(
    op: str, inputs: Iterable[Tensor], rows: int | None, width: int, detail: Hashable = None
) -> Tensor:
    """Adds an op to the graph that is being traced. Returns its result."""
    return active_graph().add(Tensor(op, tuple(inputs), rows, width, detail))


def as_tensor(value: Operand) -> Tensor:
    """A tensor as it is. A number or a 1-D array becomes a constant row."""
    if isinstance(value, Tensor):
        if value.op == "image":
            raise ConfigError("Only a network can take an image. Give it the whole observation.")
        return value
    if isinstance(value, np.ndarray) and value.ndim > 1:
        raise ConfigError(
            f"This array of shape {value.shape} would be fixed for good when the method is "
            "traced. Pass it as an argument."
        )
    if not isinstance(value, int | float | np.number | np.ndarray):
        raise ConfigError(f"This needs a tensor or a number, and got a {type(value).__name__}.")
    row = np.ravel(value).astype(np.float32)
    return record("constant", [], None, len(row), row.tobytes())


def constant_row(node: Tensor) -> np.ndarray:
    """The values of a constant, with shape (1, width)."""
    return np.frombuffer(node.detail, np.float32).reshape(1, -1).copy()


def elementwise(op: str, *operands: Operand) -> Tensor:
    """Records an op that works on each element, after repeating single rows and columns."""
    tensors = [as_tensor(each) for each in operands]
    rows = {each.rows for each in tensors} - {None}
    widths = {each.width for each in tensors} - {1}
    if len(rows) > 1 or len(widths) > 1:
        shapes = " and ".join(str(each.shape) for each in tensors)
        raise ConfigError(
            f"The shapes {shapes} do not fit together. Their rows must be of one batch, and "
            "their widths equal or 1."
        )
    return record(op, tensors, rows.pop() if rows else None, math.prod(widths))


def _differentiable_inputs(node: Tensor) -> tuple[Tensor, ...]:
    if node.op in _WITHOUT_GRADIENT:
        return ()
    return node.inputs[1:] if node.op == "where" else node.inputs[: _MOVING_INPUTS.get(node.op)]


def _set_of(op: str, inputs: tuple[Tensor, ...]) -> Tensor | None:
    """The flags of the set whose items are the rows of an op's result, if they are."""
    if op in _ON_SLOTS:
        return inputs[1] if op in ("to_items", "repeat_for_items") else None
    if op == "attention":
        return inputs[0].present
    sets = {each.present for each in inputs if each.rows}
    if len(sets) > 1:
        raise ConfigError("The items of one set fit only each other. Use ops.repeat_for_items.")
    present = sets.pop() if sets else None
    if present is not None and op in ("mean", "rows"):
        raise ConfigError(f"ops.{op} cannot take items. Use ops.sum_items or ops.from_items first.")
    return present
