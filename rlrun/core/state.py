"""State trees: nested dicts and lists of arrays and plain values, storable without pickle."""

import json
import zlib
from collections.abc import Callable, Container, Mapping
from typing import Any

import numpy as np

from rlrun.core.handles import Handle, on_host
from rlrun.core.values import REPLACE
from rlrun.errors import ConfigError, RunError

State = dict[str, Any]

# A node that JSON cannot hold as it is becomes a dict with one of these keys.
_ARRAY, _SCALAR, _TUPLE, _ITEMS = _TAGS = "__array__", "__scalar__", "__tuple__", "__items__"


class Unstorable(RunError):
    """A state tree holds something that no checkpoint can."""


def split(state: State, taken: Container[str] = ()) -> tuple[State, dict[str, np.ndarray]]:
    """Returns the tree as JSON-ready values, and its arrays by path. No array is copied
    unless it is not contiguous, and none gets a path that is `taken`."""
    arrays: dict[str, np.ndarray] = {}

    def strip(node: Any, path: str) -> Any:
        if isinstance(node, np.ndarray | np.generic) and is_numeric(node):
            if isinstance(node, np.generic):
                return {_SCALAR: [node.dtype.name, node.item()]}
            while path in arrays or path in taken:  # a key may itself hold a slash
                path += "'"
            arrays[path] = np.asarray(node, order="C")
            return {_ARRAY: path}
        if node is None or isinstance(node, bool | int | float | str):
            return node
        if isinstance(node, Handle):
            return strip(on_host(node), path)
        if isinstance(node, dict):
            values = [strip(value, f"{path}/{key}".lstrip("/")) for key, value in node.items()]
            if all(isinstance(key, str) and key not in _TAGS for key in node):
                return dict(zip(node, values, strict=True))
            keys = [strip(key, f"a key of {path}") for key in node]
            return {_ITEMS: [list(pair) for pair in zip(keys, values, strict=True)]}
        if isinstance(node, list | tuple):
            items = [strip(item, f"{path}/{index}") for index, item in enumerate(node)]
            return {_TUPLE: items} if type(node) is tuple else items
        raise Unstorable(
            f"Cannot save {path}, a {type(node).__name__}. A checkpoint holds numeric NumPy "
            "arrays, numbers, text, lists, tuples and dicts."
        )

    return strip(state, ""), arrays


def join(node: Any, fetch: Callable[[str], np.ndarray]) -> Any:
    """The inverse of `split`, for the whole tree or any part of it."""
    if isinstance(node, list):
        return [join(item, fetch) for item in node]
    if not isinstance(node, dict):
        return node
    if _ARRAY in node:
        return fetch(node[_ARRAY])
    if _SCALAR in node:
        return np.dtype(node[_SCALAR][0]).type(node[_SCALAR][1])
    if _TUPLE in node:
        return tuple(join(node[_TUPLE], fetch))
    if _ITEMS in node:
        return {_hashable(key): value for key, value in join(node[_ITEMS], fetch)}
    return {key: join(value, fetch) for key, value in node.items()}


def check_storable(state_dict: Callable[[], State]) -> None:
    """Raises `ConfigError` if the state has a type that no checkpoint holds."""
    try:
        split(state_dict())
    except Unstorable as error:
        raise ConfigError(str(error)) from None
    except Exception:  # its attributes may come into being only once training starts
        return


def checksum(state: State) -> int:
    """Blind to the difference between a list and a tuple, or a NumPy number and Python's."""

    def loosened(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: loosened(value) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [loosened(item) for item in node]
        return node.item() if isinstance(node, np.generic) else node

    tree, arrays = split(loosened(state))
    result = zlib.crc32(json.dumps(tree).encode())
    for array in arrays.values():
        result = zlib.crc32(array.tobytes(), result)
    return result


def is_numeric(array: np.ndarray | np.generic) -> bool:
    """Whether safetensors has its type."""
    return array.dtype.kind in "biuf" and array.dtype.itemsize <= 8


def _hashable(key: Any) -> Any:
    """A named tuple comes back as a list."""
    return tuple(map(_hashable, key)) if isinstance(key, list | tuple) else key


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves, under dotted keys."""
    leaves: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        leaves |= flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return leaves


def merged(beneath: Any, above: Any) -> Any:
    """`above`, with the keys that only `beneath` has, at any depth."""
    if isinstance(beneath, dict) and isinstance(above, dict) and not above.get(REPLACE):
        return beneath | {key: merged(beneath.get(key), value) for key, value in above.items()}
    return above
