"""Reads the data in a pickle, without making any of its objects or running any of its code."""

import base64
import io
import pickle
from typing import Any

import numpy as np


class _Inert(dict[Any, Any]):
    """Stands for every class and function that a pickle names, and only keeps what it is given."""

    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> "_Inert":
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert(*arguments)

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def extend(self, items: Any) -> None:
        pass


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        # A new class each time, since a pickle can set a class's attributes.
        return type("Inert", (_Inert,), {})


def read_inertly(raw: bytes) -> Any:
    """Each object comes back with the `arguments` and the `state` that would have made it."""
    return _InertUnpickler(io.BytesIO(raw)).load()


def read_attribute(attribute: Any) -> Any:
    """One that SB3 has pickled into a model's JSON."""
    return read_inertly(base64.b64decode(attribute[":serialized:"]))


def as_array(pickled: Any) -> np.ndarray:
    """A number, or any of the three forms in which NumPy pickles floats."""
    if isinstance(pickled, int | float):
        return np.array(float(pickled))
    if pickled.state:
        _, shape, dtype, is_by_column, raw = pickled.state
        order = "F" if is_by_column else "C"
    elif len(pickled.arguments) == 2:
        (dtype, raw), shape, order = pickled.arguments, (), "C"
    else:
        raw, dtype, shape, order = pickled.arguments
    kind = {"f4": "f4", "f8": "f8"}[dtype.arguments[0]]
    values = np.frombuffer(raw, dtype.state[1] + kind).astype(np.float64)
    return values.reshape(shape[::-1]).T if order == "F" else values.reshape(shape)
