"""Plain data, with its exact types, as a state tree and back."""

from collections import Counter, OrderedDict, defaultdict, deque
from datetime import date, datetime
from typing import Any

import numpy as np

from rlrun.core.state import is_numeric

_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter, OrderedDict)}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, set, dict)}
_DAYS: dict[str, Any] = {kind.__name__: kind for kind in (date, datetime)}
_MOST_ITEMS, _MOST_BYTES = 100_000, 4_000_000


class NotPlain(Exception):
    """The value holds an object of some other type, or is too large to copy."""


def freeze(value: Any) -> Any:
    """A copy that `rlrun.core.state.split` takes. Each container becomes [kind, items, detail]."""
    left = _MOST_ITEMS

    def copy(node: Any) -> Any:
        nonlocal left
        kind, left = type(node), left - 1
        if left < 0:
            raise NotPlain
        if node is None or kind in (bool, float, str) or (kind is int and abs(node) < 10**1000):
            return node
        if kind in _DAYS.values() and not getattr(node, "tzinfo", None):
            return [kind.__name__, [], node.isoformat()]
        if (kind is np.ndarray or isinstance(node, np.generic)) and is_numeric(node):
            left -= node.nbytes * _MOST_ITEMS // _MOST_BYTES
            if left >= 0:
                return node.copy()
        if kind in _SEQUENCES.values() or kind is deque:
            return [kind.__name__, [copy(item) for item in node], getattr(node, "maxlen", None)]
        factory = getattr(node, "default_factory", None) if kind is defaultdict else None
        if kind in _MAPPINGS.values() or factory in _FACTORIES.values():
            pairs = [copy(pair) for pair in node.items()]
            return [kind.__name__, pairs, factory and factory.__name__]
        raise NotPlain

    try:
        return copy(value)
    except RecursionError:
        raise NotPlain from None


def thaw(frozen: Any) -> Any:
    """The inverse of `freeze`."""
    if not isinstance(frozen, list):
        return frozen.copy() if isinstance(frozen, np.ndarray) else frozen
    kind, items, detail = frozen
    items = [thaw(item) for item in items]
    if kind in _DAYS:
        return _DAYS[kind].fromisoformat(detail)
    if kind == "deque":
        return deque(items, detail)
    if kind == "defaultdict":
        return defaultdict(_FACTORIES[detail], items)
    return _MAPPINGS[kind](dict(items)) if kind in _MAPPINGS else _SEQUENCES[kind](items)


def overwrite(old: Any, new: Any) -> bool:
    """Gives `old` the contents of `new`, if it is a container that can take them."""
    if type(old) is not type(new):
        return False
    if isinstance(old, np.ndarray):
        if fits := old.flags.writeable and (old.shape, old.dtype) == (new.shape, new.dtype):
            old[...] = new
        return fits
    if not isinstance(old, list | deque | dict | set):
        return False
    old.clear()
    if isinstance(old, list | deque):
        old.extend(new)
    else:
        old.update(new)
    return True
