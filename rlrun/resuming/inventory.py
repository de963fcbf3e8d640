"""Checksums of everything that some objects can reach: attributes, closures, globals and code."""

import contextvars
import copyreg
import enum
import functools
import itertools
import sys
import threading
import types
import warnings
import weakref
from collections import deque
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.resuming import kinds
from rlrun.resuming.checksums import names_in, of_array, of_bytecode, of_primitives

CODE = "the code of "  # begins the name of a file's checksum

_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
_MOST_OBJECTS = 100_000  # about a second's work
_MANY_ITEMS, _MANY_BYTES = 5000, 100_000

# Gymnasium's own records, which hold the constructor's arguments again, or clock readings.
_OF_GYMNASIUM = frozenset(
    {"_np_random_seed", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"}
)
_SKIPPED = _OF_GYMNASIUM | {"__annotate_func__"}  # where Python 3.14 keeps a class's annotations
_SKIPPED_OF_STATISTICS = frozenset({"episode_start_time", "time_queue"})

BulkChecksums = dict[Any, tuple[int, Any]]
"""Lets the copies of an env go once through a large array or list that they share. Each entry
holds its object, so that the address in its key stays that object's."""


@dataclass
class Slot:
    """An attribute of an object, a class or a module, or a variable of a closure."""

    holder: Any
    attribute: str
    value: Any
    is_shared: bool = False  # another slot reaches the same memory, so this one cannot be replaced


class Inventory:
    """A chain of attributes gives a name to each slot, such as `Shop.market.price`. Whatever lies
    inside a list or a dict counts towards the slot that holds it."""

    def __init__(self, roots: Iterable[Any], bulk: BulkChecksums | None = None) -> None:
        self.checksums: dict[str, int] = {}
        self.slots: dict[str, Slot] = {}
        self.holders: dict[str, Any] = {}
        self.generators: dict[str, Any] = {}
        self.hidden: dict[str, str] = {}  # slots that cannot be seen into, with the type at fault
        self.outside: list[str] = []  # slots through which the code can act on the world

        self._bulk = {} if bulk is None else bulk
        self._seen: dict[int, tuple[Any, int, str]] = {}  # the object, its checksum and its slot
        self._waiting: deque[tuple[Any, str, dict[str, Any]]] = deque()
        self._memory_owners: dict[int, str] = {}  # the slot that has an array, or a view of it
        self._globals_seen: set[tuple[int, str]] = set()
        self._name = ""
        for root in itertools.filterfalse(kinds.is_irrelevant, roots):
            self._enqueue(root, type(root).__name__)
        with warnings.catch_warnings(action="ignore"):
            while self._waiting:
                self._visit(*self._waiting.popleft())

    def _enqueue(self, holder: Any, name: str) -> int:
        name = _unused_name(name, self.holders)
        self.holders[name] = holder
        self._seen[id(holder)] = holder, 0, ""
        attributes = kinds.attributes_of(holder)
        if isinstance(holder, gym.wrappers.RecordEpisodeStatistics):
            attributes = {n: v for n, v in attributes.items() if n not in _SKIPPED_OF_STATISTICS}
        self._waiting.append((holder, name, attributes))
        return self._checksum(type(holder))

    def _visit(self, holder: Any, prefix: str, attributes: dict[str, Any]) -> None:
        for attribute in sorted(attributes.keys() - _SKIPPED, key=str):
            value = attributes[attribute]
            self._name = name = f"{prefix}.{attribute}"
            if isinstance(holder, types.ModuleType) and kinds.is_installed_module(value):
                continue  # only what the code names of it counts, and that has its own slots
            self.slots[name] = Slot(holder, attribute, value)
            try:
                self.checksums[name] = self._checksum(value, is_attribute=True)
            except Exception:  # too deep, too large, or an object that resists being read
                self.checksums[name] = self._hide(value)

    def _checksum(self, value: Any, is_attribute: bool = False) -> int:
        kind = type(value)
        if kind in kinds.PRIMITIVES:
            return of_primitives(value)
        if id(value) in self._seen:
            _, checksum, slot = self._seen[id(value)]
            if isinstance(value, list | dict | set | deque | np.ndarray):
                self._share(slot)
            return checksum
        if len(self._seen) > _MOST_OBJECTS:
            raise OverflowError
        self._seen[id(value)] = value, 0, self._name  # what a cycle finds
        checksum = self._look_into(value, is_attribute)
        self._seen[id(value)] = value, checksum, self._name
        return checksum

    def _look_into(self, value: Any, is_attribute: bool) -> int:
        kind: Any = type(value)
        if isinstance(value, _CONTAINERS) and not kinds.is_irrelevant(value):
            return self._of_container(value)
        if isinstance(value, np.ndarray | np.generic):
            return self._of_array(value)
        if kind is types.MappingProxyType:
            return self._checksum(dict(value))
        if isinstance(value, PurePath | enum.Enum | np.dtype):
            return of_primitives(str(value))
        if (code := self._of_code(value)) is not None:
            return code
        if kinds.reaches_outside(value):
            self.outside.append(self._name)
        if kinds.is_irrelevant(value) or kinds.is_global_generator(value):
            return 0
        if kinds.is_handle(kind):
            return self._hide(value)
        if kinds.is_generator(value):
            self.generators[_unused_name(self._name, self.generators)] = value
            return self._of_all([kinds.generator_state(value), kinds.children_spawned(value)])
        if (contents := kinds.contents_of_library_object(value)) is not None:
            return self._checksum(contents)
        if kinds.has_native_state(kind):
            return self._of_native(value)
        if is_attribute:
            return self._enqueue(value, self._name)
        attributes = kinds.attributes_of(value)
        names = sorted(attributes.keys() - _SKIPPED, key=str)
        return self._of_all([kind, *names, *map(attributes.get, names)])

    def _of_all(self, values: Iterable[Any]) -> int:
        return of_primitives([self._checksum(value) for value in values])

    def _of_container(self, container: Any) -> int:
        if len(container) >= _MANY_ITEMS and type(container) in (list, tuple, dict):
            if id(container) not in self._bulk and kinds.is_flat_table(container):
                self._bulk[id(container)] = of_primitives(container), container
            if id(container) in self._bulk:
                return self._bulk[id(container)][0]
        items = [*container, *container.values()] if isinstance(container, dict) else [*container]
        is_unordered = isinstance(container, set | frozenset)
        if not is_unordered and kinds.PRIMITIVES.issuperset(map(type, items)):
            checksums = [of_primitives(items)]
        elif len(items) > _MOST_OBJECTS and not is_unordered:
            raise OverflowError
        else:
            checksums = [self._checksum(item) for item in items]
        if type(container) not in _CONTAINERS:  # a subclass may have code and attributes
            checksums.append(self._of_all([type(container), kinds.attributes_of(container)]))
        ordered = sorted(checksums) if is_unordered else checksums
        return of_primitives([type(container).__name__, ordered])

    def _of_array(self, value: Any) -> int:
        memory = value.base if isinstance(value.base, np.ndarray) else value
        if id(memory) in self._memory_owners:
            self._share(self._memory_owners[id(memory)])
        self._memory_owners[id(memory)] = self._name
        array = np.asarray(value)
        if array.dtype.hasobject:
            return self._of_all([array.shape, array.tolist()])
        if array.nbytes < _MANY_BYTES:
            return of_array(value)
        key = array.ctypes.data, array.shape, array.strides, array.dtype.str
        if key not in self._bulk:
            self._bulk[key] = of_array(value), array
        return self._bulk[key][0]

    def _of_native(self, value: Any) -> int:
        """By the parts that pickle would ask for, where it has any. Nothing is pickled."""
        if type(value) is itertools.count and sys.version_info >= (3, 14):
            return of_primitives(repr(value))  # it has no parts
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            parts: Any = reduce(value) if reduce else value.__reduce_ex__(2)
        except Exception:
            return self._hide(value)
        if isinstance(parts, str):  # the name of a singleton
            return of_primitives(parts)
        return self._of_all([*parts[:3], *(list(items or ()) for items in parts[3:5])])

    def _of_code(self, value: Any) -> int | None:
        """For a module, a class or anything that stands for a function. None for the rest."""
        kind = type(value)
        if kind is types.MethodType:
            return self._of_all([value.__func__, value.__self__])
        if kind is types.BuiltinFunctionType and not isinstance(
            value.__self__, types.ModuleType | None
        ):
            return self._of_all([value.__name__, value.__self__])
        if isinstance(value, property):
            return self._of_all([value.fget, value.fset])
        if isinstance(value, functools.cached_property):
            return self._checksum(value.func)
        if isinstance(value, weakref.ref):
            return self._checksum(value())
        if isinstance(value, contextvars.ContextVar):
            return self._checksum(value.get(None))
        if isinstance(value, threading.local):
            return self._checksum(value.__dict__)
        if kind.__name__ == "_lru_cache_wrapper":
            if value.cache_info().currsize and not kinds.is_stateless_library(value):
                self.hidden[self._name] = "the results in its cache"
            return self._checksum(value.__wrapped__)
        if kind in (staticmethod, classmethod):
            return self._checksum(value.__wrapped__)
        if kinds.package_of(kind) == "numba" and hasattr(value, "py_func"):
            if kinds.draws_random_numbers(value.py_func):
                self.hidden[self._name] = "numba's own generator"
            return self._checksum(value.py_func)
        if kind is types.FunctionType:
            return self._of_function(value)
        if isinstance(value, types.ModuleType):
            self._enqueue_globals([value], tuple(sorted(vars(value))))
            return 0
        if not isinstance(value, type | types.BuiltinFunctionType | np.ufunc):
            return None
        if isinstance(value, type) and not kinds.is_stateless_library(value):
            self._enqueue_class(value)
        elif kind is types.BuiltinFunctionType and not kinds.is_stateless_library(value):
            self.hidden[self._name] = f"the native code of {kinds.package_of(value)}"
        return of_primitives(value.__name__)

    def _enqueue_class(self, kind: type) -> None:
        attributes = {
            name: value
            for name, value in vars(kind).items()
            if not name.startswith("__") or isinstance(value, types.FunctionType)
        }
        name = _unused_name(f"class {kind.__qualname__}", self.holders)
        self.holders[name] = kind
        self._waiting.append((kind, name, attributes | {"__bases__": kind.__bases__}))

    def _of_function(self, function: types.FunctionType) -> int:
        namespace, code = function.__globals__, function.__code__
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self._seen and variable != "__class__":
                self._seen[id(cell)] = cell, 0, ""
                name = f"{self._name}({variable})"
                self.holders[name] = cell
                self._waiting.append((cell, name, _contents_of_cell(cell)))
        module = kinds.home_of(function)
        if module is None or kinds.is_stateless_library(module):
            return of_primitives(function.__qualname__)

        file = CODE + PurePath(namespace.get("__file__") or module.__name__).name
        self.checksums[file] = (self.checksums.get(file, 0) + of_bytecode(code)) % 2**32
        imported = filter(None, map(sys.modules.get, names_in(code)))
        self._enqueue_globals([module, *imported], names_in(code))
        if vars(function):
            self._enqueue(function, f"{self._name}()")
        return self._of_all([code.co_qualname, function.__defaults__, function.__kwdefaults__])

    def _enqueue_globals(self, modules: list[types.ModuleType], names: tuple[str, ...]) -> None:
        """Those with these names, in these modules and in the modules that the names lead to."""
        done = set()
        while modules:
            module = modules.pop(0)
            if id(module) in done or kinds.is_stateless_library(module):
                continue
            done.add(id(module))
            used = {name: vars(module)[name] for name in names if name in vars(module)}
            modules += [each for each in used.values() if isinstance(each, types.ModuleType)]
            new = {
                name: value
                for name, value in used.items()
                if (id(module), name) not in self._globals_seen and not name.startswith("__")
            }
            self._globals_seen |= {(id(module), name) for name in new}
            self._waiting.append((module, self._name_of_module(module), new))

    def _name_of_module(self, module: types.ModuleType) -> str:
        """By its file, since the module of a user's file is named after that file's folder."""
        file = PurePath(vars(module).get("__file__") or module.__name__)
        name = file.parent.name if file.stem == "__init__" else file.stem
        while self.holders.setdefault(name, module) is not module:
            name += "'"
        return name

    def _hide(self, value: Any) -> int:
        self.hidden.setdefault(self._name, kinds.full_name(type(value)))
        return 0

    def _share(self, other: str) -> None:
        for name in (self._name, other):
            if name in self.slots:
                self.slots[name].is_shared = True


def _unused_name(name: str, taken: Container[str]) -> str:
    """With a prime added for each clash, as between two wrappers of one class."""
    while name in taken:
        name += "'"
    return name


def _contents_of_cell(cell: types.CellType) -> dict[str, Any]:
    try:
        return {"cell_contents": cell.cell_contents}
    except ValueError:  # its variable has not been set yet
        return {}
