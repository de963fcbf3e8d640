"""Checksums of the values that hold no other objects: primitives, arrays and compiled code."""

import functools
import marshal
import types
import zlib
from pathlib import Path
from typing import Any

import numpy as np

_HUGE = 100_000_000  # bytes


def of_primitives(value: Any) -> int:
    return zlib.crc32(marshal.dumps(value, 2))  # later versions also record object identity


def of_array(array: Any) -> int:
    """A huge file that is mapped read-only is known by its size and its time, and is not read."""
    start = of_primitives([array.shape, array.dtype.str])
    if array.nbytes > _HUGE and getattr(array, "mode", None) == "r" and array.filename:
        status = Path(array.filename).stat()
        return of_primitives([start, status.st_size, status.st_mtime_ns, of_array(array.flat[:99])])
    if array.dtype.type in (np.longdouble, np.clongdouble):  # their padding bytes are arbitrary
        return of_primitives([start, *map(str, array.flat)])
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, start)


@functools.lru_cache(maxsize=8192)
def names_in(code: types.CodeType) -> tuple[str, ...]:
    """The globals, attributes and imports that it and the functions inside it use."""
    inner = (names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return tuple(sorted({*code.co_names}.union(*inner)))


@functools.lru_cache(maxsize=8192)
def of_bytecode(code: types.CodeType) -> int:
    """Of the code that is running, which the file may no longer hold. Comments do not count."""
    constants = [_for_marshal(constant) for constant in code.co_consts]
    return of_primitives([code.co_code, code.co_names, constants])


def _for_marshal(constant: Any) -> Any:
    if isinstance(constant, types.CodeType):
        return of_bytecode(constant)
    if isinstance(constant, slice):  # from Python 3.14, the `:2` of `x[:2]` is a constant
        return ["slice", constant.start, constant.stop, constant.step]
    if isinstance(constant, tuple):
        return tuple(map(_for_marshal, constant))
    return constant
