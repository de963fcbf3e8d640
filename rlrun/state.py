"""State trees: nested dicts and lists of arrays and plain values, storable without pickle."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlrun.errors import RunError

State = dict[str, Any]

_ARRAY = "__array__"


def split(state: State) -> tuple[State, dict[str, np.ndarray]]:
    """Returns the tree as JSON-ready values, and its arrays by path. No array is copied
    unless it is not contiguous."""
    arrays: dict[str, np.ndarray] = {}

    def strip(node: Any, path: str) -> Any:
        if isinstance(node, np.ndarray) and node.dtype.kind in "biuf":
            while path in arrays:  # a key may itself hold a slash
                path += "'"
            arrays[path] = np.asarray(node, order="C")
            return {_ARRAY: path}
        if isinstance(node, dict) and all(isinstance(key, str) for key in node):
            return {key: strip(v, f"{path}/{key}".lstrip("/")) for key, v in node.items()}
        if isinstance(node, list | tuple):
            return [strip(item, f"{path}/{index}") for index, item in enumerate(node)]
        if isinstance(node, np.generic):
            node = node.item()
        if node is None or isinstance(node, bool | int | float | str):
            return node
        raise RunError(
            f"Cannot save {path}, a {type(node).__name__}. A state_dict may hold numeric NumPy "
            "arrays, numbers, text, lists, and dicts with text keys."
        )

    return strip(state, ""), arrays


def join(node: Any, fetch: Callable[[str], np.ndarray]) -> Any:
    """The inverse of `split`, for the whole tree or any part of it."""
    if isinstance(node, dict):
        if _ARRAY in node:
            return fetch(node[_ARRAY])
        return {key: join(value, fetch) for key, value in node.items()}
    if isinstance(node, list):
        return [join(item, fetch) for item in node]
    return node


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves, under dotted keys."""
    leaves: dict[str, Any] = {}
    for key, value in tree.items():
        leaves |= (
            flatten(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {f"{prefix}{key}": value}
        )
    return leaves
