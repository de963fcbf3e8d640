"""Keeps Python's garbage collector away from the libraries, whose objects live to the end."""

import atexit
import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = 200_000  # new objects between two collections; Python's own number is 700 or 2,000
_LIBRARIES = {
    *("numpy", "numba", "llvmlite", "scipy", "torch", "sympy", "hydra", "omegaconf", "antlr4"),
    *("yaml", "rich", "pygments", "google", "tensorboard"),
}


def keep_libraries_for_good() -> None:
    """Spares a process taking them apart as it exits. It still tidies up all that may hold the
    user's objects, and so closes any file that they have left open."""
    libraries = [
        dict(getattr(module, "__dict__", {}))
        for name, module in sys.modules.copy().items()
        if name.partition(".")[0] in _LIBRARIES
    ]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(libraries))


def settle() -> None:
    """No collection looks at the present objects again. Call it before any of the user's code."""
    gc.freeze()
    atexit.register(keep_libraries_for_good)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For a stretch of imports, which make many objects and little garbage."""
    usual = gc.get_threshold()
    gc.set_threshold(_RARELY)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
