"""The objects in a config that only this process has, such as closures and data frames."""

import functools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from rlrun.core.values import from_text, is_tagged
from rlrun.exactness.checksums import of_primitives
from rlrun.exactness.inventory import Inventory
from rlrun.isolation.targets import is_process_only, locate


def objects_in(tree: Any) -> Iterator[str]:
    """The names that stand for them, at any depth."""
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from objects_in(item)
    elif is_process_only(tree):
        yield tree


def checksums_of_objects(config: dict[str, Any]) -> dict[str, str]:
    """By these, `compare` can tell that runs had equal code and data under other names."""
    found = {name: _checksum(name) for name in objects_in(config)}
    return {name: checksum for name, checksum in found.items() if checksum}


@functools.cache  # so that a class which counts its instances is the same for every seed
def _checksum(name: str) -> str | None:
    thing = from_text(name, locate) if is_tagged(name) else locate(name)
    inventory = Inventory([SimpleNamespace(thing=thing)])
    return None if inventory.hidden else f"{of_primitives([*inventory.checksums.values()]):08x}"
