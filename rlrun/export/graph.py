"""A small builder of ONNX graphs. A value is its name, and an array becomes a constant."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rlrun.core.version import __version__

OPSET, _IR_VERSION = 18, 10


class Graph:
    """An ONNX graph that is being built. Its values are known by their names."""

    def __init__(self) -> None:
        self._graph = helper.make_graph([], "policy", [], [])

    def input(self, name: str, dtype: str, shape: list[int]) -> str:
        self._graph.input.append(_batched(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: str, shape: list[int]) -> None:
        self.name(name, self.cast(self.reshape(value, *shape), dtype))
        self._graph.output.append(_batched(name, dtype, shape))

    def name(self, name: str, value: str) -> str:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        result = f"{kind}_{len(self._graph.node)}"
        results = [result, f"{result}_indices"] if kind == "TopK" else [result]
        # onnxruntime 1.20 derives names from these when it fuses nodes, and refuses equal ones.
        self._graph.node.append(helper.make_node(kind, names, results, result, **attributes))
        return result

    def cast(self, value: str, dtype: str) -> str:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, value: str, *shape: int) -> str:
        """`shape` is of one row of the batch."""
        return self.op("Reshape", value, np.array([-1, *shape], np.int64))

    def columns(self, value: str, start: int, stop: int) -> str:
        return self.op("Slice", value, *np.array([[start], [stop], [1]], np.int64))

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self.op("Min", self.op("Max", value, low), high)

    def splice(self, model: onnx.ModelProto, inputs: dict[str, str]) -> str:
        """Takes in another model, fed from `inputs`. Returns its output."""
        prefix = f"encoder_{len(self._graph.node)}/"
        other = onnx.compose.add_prefix(model, prefix).graph
        for name, value in inputs.items():
            self.name(prefix + name, value)
        self._graph.node.extend(other.node)
        self._graph.initializer.extend(other.initializer)
        return str(other.output[0].name)

    def model(self, facts: dict[str, str]) -> onnx.ModelProto:
        model = helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="rlrun",
            producer_version=__version__,
        )
        helper.set_model_props(model, facts)
        onnx.checker.check_model(model)
        return model

    def constant(self, value: Any) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _batched(name: str, dtype: str, shape: list[int]) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["batch", *shape])


def signature(model: onnx.ModelProto) -> Iterator[list[str]]:
    """A row of text for each input and output of a model."""
    for side, values in (("input", model.graph.input), ("output", model.graph.output)):
        for value in values:
            tensor = value.type.tensor_type
            shape = ", ".join(size.dim_param or str(size.dim_value) for size in tensor.shape.dim)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            yield [side, value.name, str(dtype), f"({shape})"]
