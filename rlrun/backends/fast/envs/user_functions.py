"""Makes a plain function of the user's ready for numba, with all the helpers that it calls."""

import dis
import hashlib
import inspect
import random
import sys
import types
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import Any

import numba
import numpy as np

from rlrun.errors import ConfigError, at_line
from rlrun.resuming.kinds import is_generator, package_of

Path = tuple[str, ...]  # the attributes that code reads of a value, one after the other

_KNOWN_TO_NUMBA = sys.stdlib_module_names | {"numpy", "numba", "scipy"}
_CONSTANTS = (int, float, complex, str, bytes, tuple, np.generic, np.ndarray, Enum, type(None))


class UserFunction:
    """`compiled` is a copy of the function that calls compiled copies of its helpers.

    `digest` covers their code, and the constants that they read, since numba builds those in. It
    does not cover comments, or where the files are.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._hash = hashlib.sha256()
        self._copies: dict[Any, Any] = {}
        self.compiled = self._copy_of(function)
        self.digest = self._hash.hexdigest()[:24]
        # Two versions of one function may meet in a process, which links code by its name.
        for index, each in enumerate(self._copies.values()):
            each.py_func.__qualname__ = f"{each.py_func.__name__}_{index}_{self.digest}"

    def _copy_of(self, function: Any) -> Any:
        function = getattr(function, "py_func", function)  # it may be marked @njit already
        if function in self._copies:
            self._note(list(self._copies).index(function))
            return self._copies[function]
        code, namespace = function.__code__, {"__name__": __name__}
        cells = {name: types.CellType() for name in code.co_freevars}
        copy = types.FunctionType(
            code, namespace, function.__name__, function.__defaults__, tuple(cells.values())
        )
        jit = numba.njit(boundscheck=True, error_model="python", _nrt=True)
        self._copies[function] = compiled = jit(copy)
        self._note((code, function.__defaults__))

        visible = function.__globals__ | inspect.getclosurevars(function).nonlocals
        _refuse_unchecked_indexing(code)
        paths: defaultdict[str, list[Path]] = defaultdict(list)
        for (name, *path), line in _reads(code):
            if name in visible:
                if _is_a_global_generator(visible[name], path):
                    text = "No seed or checkpoint reaches this generator. Draw from `rng` instead."
                    raise at_line(code.co_filename, line, text)
                paths[name].append(tuple(path))
        for name, found in paths.items():
            value = self._stand_in(visible[name], found)
            if name in cells:
                cells[name].cell_contents = value
            else:
                namespace[name] = value
        return compiled

    def _stand_in(self, value: Any, paths: list[Path]) -> Any:
        """What the compiled code sees in place of a value, of which it reads these paths."""
        is_known = callable(value) or isinstance(value, types.ModuleType)
        is_known = is_known and package_of(value) in _KNOWN_TO_NUMBA
        if hasattr(value, "py_func") or (inspect.isfunction(value) and not is_known):
            return self._copy_of(value)
        if is_known or isinstance(value, _CONSTANTS) or not all(paths):
            self._note(value)
            return value
        # numba reads no attribute of a class or an object, but it does those of a module.
        module = types.ModuleType("attributes")
        for name in sorted({path[0] for path in paths if hasattr(value, path[0])}):
            rest = [path[1:] for path in paths if path[0] == name]
            setattr(module, name, self._stand_in(getattr(value, name), rest))
        return module

    def _note(self, value: Any) -> None:
        if isinstance(value, types.CodeType):
            names = value.co_names, value.co_varnames, value.co_freevars, value.co_argcount
            self._note((value.co_code, value.co_consts, names))
        elif isinstance(value, tuple):
            self._hash.update(repr([len(value), getattr(value, "_fields", ())]).encode())
            for each in value:
                self._note(each)
        elif isinstance(value, np.ndarray):
            self._note((value.dtype.str, value.shape))
            self._hash.update(value.tobytes())
        elif isinstance(value, frozenset):
            self._note(tuple(sorted(value, key=repr)))
        elif isinstance(value, _CONSTANTS):
            self._hash.update(repr(value).encode() + b",")
        else:
            self._note(_description(value))


def _description(value: Any) -> tuple[Any, ...]:
    """All that compiled code can depend on, of a value that is neither a function nor a number."""
    if isinstance(value, type) and issubclass(value, tuple | Enum | Exception):
        members = [(each.name, each.value) for each in value] if issubclass(value, Enum) else []
        fields = getattr(value, "_fields", ()), repr(getattr(value, "_field_defaults", {}))
        return value.__name__, *fields, *members
    if not (callable(value) or isinstance(value, types.ModuleType)):
        return (repr(value),)
    name = getattr(value, "__name__", type(value).__name__)
    if package_of(value) not in _KNOWN_TO_NUMBA or not hasattr(value, "__name__"):
        raise ConfigError(
            f"A compiled env cannot use {name}, because rlrun could not tell when its code "
            "changes. Make it a plain function, with no decorator but @numba.njit."
        )
    return package_of(value), name


def _refuse_unchecked_indexing(code: types.CodeType) -> None:
    for each in dis.get_instructions(code):
        if each.opname == "LOAD_ATTR" and each.argval == "flat":
            line = (each.positions and each.positions.lineno) or code.co_firstlineno
            text = "numba does not check the indices of .flat. Use .ravel() instead."
            raise at_line(code.co_filename, line, text)
        if isinstance(each.argval, types.CodeType):
            _refuse_unchecked_indexing(each.argval)


def _reads(code: types.CodeType) -> Iterator[tuple[list[str], int]]:
    """Each dotted name that begins with a global or a variable of a closure, and its line."""
    chain: list[str] = []
    line = 0
    for each in dis.get_instructions(code):
        if chain and each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(each.argval)
        elif each.opname != "EXTENDED_ARG":
            if chain:
                yield chain, line
            chain = [each.argval] if each.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else []
            line = (each.positions and each.positions.lineno) or line
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _reads(inner)


def _is_a_global_generator(value: Any, path: Iterable[str]) -> bool:
    along = [value]
    for name in path:
        along.append(getattr(along[-1], name, None))
    return any(
        each is random or each is np.random or is_generator(getattr(each, "__self__", each))
        for each in along
    )
