"""What needs to know how numba lays out its values and loads its cache, which it does not
document."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.caching import Cache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic

_GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
_BIT_GENERATOR = types.NumPyRandomBitGeneratorType("bit_generator")
_DRAWING = ("next_uint64", "next_uint32", "next_double")


@contextmanager
def loading_without_the_compiler(allocates: bool) -> Iterator[None]:
    """Before it reads its cache, numba imports all that it could compile, which takes half a
    second. Finished code needs none of that, and the compiler sets itself up if it has to run."""
    if allocates:
        rtsys.initialize(cpu_target.target_context)
    usual, Cache.load_overload = Cache.load_overload, Cache._load_overload
    try:
        yield
    finally:
        Cache.load_overload = usual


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
