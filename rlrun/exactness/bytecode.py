"""Checksums of compiled Python code, and the names that it uses."""

import functools
import marshal
import types
import zlib
from typing import Any


def of_primitives(value: Any) -> int:
    return zlib.crc32(marshal.dumps(value, 2))  # later versions also record object identity


@functools.lru_cache(maxsize=8192)
def names_in(code: types.CodeType) -> tuple[str, ...]:
    """The globals, attributes and imports that it and the functions inside it use."""
    inner = (names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return tuple(sorted({*code.co_names}.union(*inner)))


@functools.lru_cache(maxsize=8192)
def of_bytecode(code: types.CodeType) -> int:
    """Of the code that is running, which the file may no longer hold. Comments do not count."""
    constants = [of_bytecode(c) if isinstance(c, types.CodeType) else c for c in code.co_consts]
    return of_primitives([code.co_code, code.co_names, constants])
