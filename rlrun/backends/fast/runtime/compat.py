"""What needs to know how numba lays out its values, which numba does not document."""

import ctypes
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
_BIT_GENERATOR = types.NumPyRandomBitGeneratorType("bit_generator")
_DRAWING = ("next_uint64", "next_uint32", "next_double")


def addresses_of(rng: np.random.Generator) -> np.ndarray:
    """Those of a generator's state and of the functions that draw from it, for `generator_at`.
    They hold for as long as `rng` lives."""
    interface = rng.bit_generator.ctypes
    functions = (ctypes.cast(getattr(interface, name), ctypes.c_void_p).value for name in _DRAWING)
    return np.array([interface.state_address, *functions], np.int64)


@intrinsic  # type: ignore[untyped-decorator]
def generator_at(_: Any, addresses: Any) -> Any:
    """The NumPy generator that `addresses_of` described. Passing the object itself would take
    longer than a step."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = cgutils.create_struct_proxy(_BIT_GENERATOR)(context, builder)
        for index, field in enumerate(["state", *(f"fnptr_{name}" for name in _DRAWING)]):
            setattr(bits, field, builder.load(builder.gep(values[0], [cgutils.intp_t(index)])))
        generator = cgutils.create_struct_proxy(_GENERATOR)(context, builder)
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    return _GENERATOR(addresses), emit


@intrinsic  # type: ignore[untyped-decorator]
def read_only(_: Any, array: Any) -> Any:
    """An array that `carray` made, with a type that no code can write to."""
    return array.copy(readonly=True)(array), lambda context, builder, signature, values: values[0]
