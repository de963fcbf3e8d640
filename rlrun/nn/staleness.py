"""Says when a user's method must be traced again, to see that its graph still holds.

A Python value that a method reads is fixed in its graph. If that value then moved unnoticed, the
run would learn the wrong thing in silence.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rlrun.resuming.checksums import names_in

_CALLS_BETWEEN_CHECKS = 1021  # a prime, so that checks do not fall into step with the user's period
_SIMPLE = (int, float, str, np.generic, type(None))


class StalenessCheck:
    """A check is due whenever a simple attribute that the method names has changed, such as a
    counter. For values that lie deeper, one is due after 1, 2, 4, ... calls, and then regularly."""

    def __init__(self, algo: Any, method: Callable[..., Any]) -> None:
        self._attributes = vars(algo)
        self._names = [
            name
            for name in _names_reached(type(algo), method)
            if name in self._attributes and isinstance(self._attributes[name], _SIMPLE)
        ]
        self._values = [self._attributes[name] for name in self._names]
        self._calls = 0

    def is_due(self) -> bool:
        """Ask once for each call of the method."""
        self._calls += 1
        before, self._values = self._values, list(map(self._attributes.get, self._names))
        if any(map(operator.is_not, self._values, before)):
            return True
        return self._calls.bit_count() == 1 or self._calls % _CALLS_BETWEEN_CHECKS == 0


def _names_reached(kind: type, method: Callable[..., Any]) -> set[str]:
    """The names in a method's code, and in that of the methods and properties that it names."""
    found: set[str] = set()
    waiting: list[Any] = [method]
    while waiting:
        function = inspect.unwrap(waiting.pop())
        for name in set(names_in(function.__code__)) - found:
            found.add(name)
            members = [vars(base).get(name) for base in kind.__mro__]
            members = [each.fget if isinstance(each, property) else each for each in members]
            waiting += filter(inspect.isfunction, members)
    return found
