"""Turns a call of a method into a graph, and arrays and numbers into that graph's inputs."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from rlrun.core.handles import Handle
from rlrun.errors import ConfigError
from rlrun.nn.graph import Graph, Tensor, as_tensor, changed_since_traced, current_graph, record
from rlrun.nn.mistakes import at_the_users_line

Builder = Callable[[Iterator[Any]], Any]  # puts leaves back into the tuples and dicts they were in

_NUMBERS = (float, int, np.number)
_SEQUENCES = (tuple, list)


def traced(method: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a method of an algorithm that works on tensors, and runs on every backend.

    The caller passes arrays and numbers, alone or in tuples and dicts, and the method gets
    tensors in their place. An array of shape (batch,) becomes a column. None, booleans and text
    arrive as they are. The tensors that it returns come back as numbers, or as arrays of shape
    (batch, width).

    Its Python code runs only when the method is traced, which is once for each set of shapes.
    """

    @functools.wraps(method)
    def call(self: Any, *arguments: Any, **named: Any) -> Any:
        if current_graph.get(None):
            return method(self, *arguments, **named)
        if self.learners:
            raise ConfigError(
                f"{method.__qualname__} is traced, so it cannot run on a learner of your own. "
                "Drop `learners`, or write an `update` that calls your learner."
            )
        return self.learner.call(method, arguments, named)

    return call


def flatten(values: Iterable[Any], leaves: list[Any], signature: list[Any]) -> None:
    """Adds the arrays and numbers among `values` to `leaves`, and to `signature` all else that a
    graph depends on. It runs on every call, so the usual types come first."""
    for value in values:
        kind = type(value)
        if kind is np.ndarray:
            leaves.append(value)
            signature.append(value.shape)
        elif value is None or kind is bool or kind is str:
            signature.append(value)
        elif kind is dict:
            signature.append((dict, *value))
            if value:
                flatten(value.values(), leaves, signature)
        elif isinstance(value, _SEQUENCES):
            signature.append((kind, len(value)))
            flatten(value, leaves, signature)
        elif isinstance(value, Handle):
            leaves.append(value)
            signature.append(value.shape)
        elif isinstance(value, _NUMBERS):
            leaves.append(value)
            signature.append(())
        elif kind is Tensor:
            leaves.append(value)
        else:
            raise ConfigError(
                "A traced method takes and returns arrays and numbers, alone or in tuples, lists "
                f"and dicts, and got a {kind.__name__}."
            )


def builder_of(value: Any) -> Builder:
    """The inverse of `flatten`, for values that are laid out like this one."""
    if value is None or isinstance(value, bool | str):
        return lambda _: value
    if isinstance(value, dict) and all(isinstance(each, Tensor) for each in value.values()):
        keys = list(value)
        return lambda leaves: dict(zip(keys, leaves, strict=False))  # the usual metrics, at speed
    if isinstance(value, dict):
        builders = [(key, builder_of(each)) for key, each in value.items()]
        return lambda leaves: {key: build(leaves) for key, build in builders}
    if isinstance(value, tuple | list):
        make, items = getattr(value, "_make", type(value)), [builder_of(each) for each in value]
        return lambda leaves: make([build(leaves) for build in items])
    return next


def trace(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    named: dict[str, Any],
    earlier: Graph | None = None,
    blamed: Callable[..., Any] | None = None,
) -> tuple[Graph, Builder]:
    """The graph of one call, and what builds its result from the graph's outputs.

    It is an error if the graph differs from an `earlier` one. An error that has no line of the
    user's is shown at `blamed`, or else at `function`.
    """
    graph = Graph(earlier.outline if earlier else None)
    token = current_graph.set(graph)
    try:
        with at_the_users_line(blamed or function):
            graph.inputs = [
                _input(index, np.shape(leaf))
                for index, leaf in enumerate(_leaves_of([arguments, named]))
            ]
            tensors, named_tensors = builder_of([arguments, named])(iter(graph.inputs))
            result = function(*tensors, **named_tensors)
            graph.outputs = [as_tensor(leaf) for leaf in _leaves_of([result])]
            if any(each.present is not None for each in graph.outputs):
                raise ConfigError("A traced method cannot return items. Use ops.from_items.")
            if earlier and graph.outline != earlier.outline:
                raise changed_since_traced()
    finally:
        current_graph.reset(token)
    return graph, builder_of(result)


def _leaves_of(values: list[Any]) -> list[Any]:
    leaves: list[Any] = []
    flatten(values, leaves, [])
    return leaves


def _input(index: int, shape: tuple[int, ...]) -> Tensor:
    if 0 in shape:
        raise ConfigError(f"A traced method cannot take an empty array, of shape {shape}.")
    op = "image" if len(shape) > 2 else "input"
    return record(op, [], shape[0] if shape else None, math.prod(shape[1:]), (index, shape))
