"""The objects in a config that only this process has, such as closures and data frames."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

from rlrun.core.values import from_text, is_tagged
from rlrun.errors import ConfigError
from rlrun.resuming.checksums import of_primitives
from rlrun.resuming.inventory import Inventory
from rlrun.usercode.targets import is_process_only, locate

# For each object, the slots that change when it is used, such as a class's count of its instances.
_STATE_SLOTS: dict[str, set[str]] = defaultdict(set)


def objects_in(tree: Any) -> Iterator[str]:
    """The names that stand for them, at any depth."""
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from objects_in(item)
    elif is_process_only(tree):
        yield tree


def checksums_of_objects(tree: Any) -> dict[str, str]:
    """By these, `compare` can tell that runs had equal code and data under other names."""
    checksums = {}
    for name, slots in _slots_of_objects(tree).items():
        lasting = [checksum for slot, checksum in slots.items() if slot not in _STATE_SLOTS[name]]
        checksums[name] = f"{of_primitives(lasting):08x}"
    return checksums


@contextmanager
def noting_state(tree: Any) -> Iterator[None]:
    """Whatever the block changes in the objects is their state, which the checksums leave out."""
    before = _slots_of_objects(tree)
    yield
    for name, slots in _slots_of_objects(tree).items():
        _STATE_SLOTS[name] |= {slot for slot, _ in slots.items() ^ before.get(name, slots).items()}


def _slots_of_objects(tree: Any) -> dict[str, dict[str, int]]:
    """Of those that this process has, and can see into."""
    found = {}
    for name in dict.fromkeys(objects_in(tree)):
        with suppress(ConfigError):
            thing = from_text(name, locate) if is_tagged(name) else locate(name)
            if not (inventory := Inventory([SimpleNamespace(thing=thing)])).hidden:
                found[name] = inventory.checksums
    return found
