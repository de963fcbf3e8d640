"""Saves the state that some objects hold, puts it back on resume, and checks the result."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrun.core.secrets import holds_a_secret
from rlrun.core.state import State, join, split
from rlrun.resuming import kinds
from rlrun.resuming.inventory import CODE, BulkChecksums, Inventory, Slot
from rlrun.resuming.plain import NotPlain, freeze, overwrite, thaw
from rlrun.usercode.effects import SideEffect

_MOST_NAMED = 3
_FILLED_BY_PRINTING = (".low_repr", ".high_repr")  # of a Box, in the trainer but in no worker


@dataclass(frozen=True)
class Verdict:
    """How the objects differ from those that were saved. Each field lists slots by name."""

    lost: list[str]  # they changed during the run, and are not back at their saved values
    altered: list[str]  # they never changed during the run, so the code or its data has
    hidden: dict[str, str]  # they cannot be seen into; with the type at fault

    @property
    def edited_code(self) -> list[str]:
        return [name for name in self.altered if name.startswith(CODE)]

    def problems(self) -> list[str]:
        """Each one continues a sentence that begins with the object's name."""
        edited = [name.removeprefix(CODE) for name in self.edited_code]
        altered = [] if edited else self.altered
        hidden = [f"{name} ({kind})" for name, kind in self.hidden.items()]
        sentences = {
            "runs other code than before, in {}": edited,
            "starts from other values than before, in {}": altered,
            "did not get back {}; save that in state_dict()": self.lost,
            "holds what could not be checked, in {}; state_dict() would vouch for it": hidden,
        }
        return [text.format(_listed(names)) for text, names in sentences.items() if names]


class Keeper:
    """Make it when the objects are new: it saves only what changes from then on. Whatever does
    not change is made again by the constructor, and may be a port or a path of this process."""

    def __init__(
        self, roots: Callable[[], Iterable[Any]], bulk: BulkChecksums | None = None
    ) -> None:
        self._roots = roots
        start = self._take(bulk)
        self._at_start = start.checksums
        self._objects_at_start = {name: slot.value for name, slot in start.slots.items()}
        self._values_at_start: dict[str, Any] = {}

    def generator_states(self) -> State:
        """Of the random generators that the objects held when they were last looked at."""
        return {name: kinds.generator_state(each) for name, each in self._generators.items()}

    def set_generator_states(self, states: State) -> None:
        for name in states.keys() & self._generators.keys():
            with suppress(TypeError, ValueError, LookupError):  # it is of another kind by now
                kinds.set_generator_state(self._generators[name], states[name])

    @contextmanager
    def shielding_generators(self) -> Iterator[None]:
        """Undoes what another copy does to a generator that it shares with these objects."""
        states = self.generator_states()
        try:
            yield
        finally:
            self.set_generator_states(states)

    def state_dict(self, bulk: BulkChecksums | None = None) -> State:
        now = self._take(bulk)
        changed = _differing(self._at_start, now.checksums)
        tree, tensors = split(
            {
                "checksums": now.checksums,
                "changed": changed,
                "values": _without_secrets(_frozen(now, changed)),
                "generators": self.generator_states(),
                "hidden": now.hidden,
            }
        )
        # As a tensor, because the JSON header of a checkpoint has a limit on its size.
        return {"tree": np.frombuffer(json.dumps(tree).encode(), np.uint8), "arrays": tensors}

    def remember_start(self) -> None:
        """Call it before anything disturbs the new objects, so that `put_back` can undo that."""
        now = self._take()
        self._values_at_start = _frozen(now, now.slots)

    def put_back(self, state: State) -> bool:
        """Restores the generators. Then it restores all other values that changed during the run,
        or none: a mix of old and new could break the objects. Returns whether it wrote any."""
        saved = _unpacked(state)
        self._take()
        self.set_generator_states(saved["generators"])
        now = self._take()
        values = {
            name: value
            for name, value in self._values_at_start.items()
            if self._at_start.get(name) == saved["checksums"].get(name)
        } | saved["values"]

        writes: list[tuple[Slot, str]] = []
        for name in self._compare(saved, now).lost:
            holder, _, attribute = name.rpartition(".")
            slot = now.slots.get(name) or Slot(now.holders.get(holder), attribute, None)
            has_value = name in values or name not in saved["checksums"]
            if slot.holder is None or slot.is_shared or not has_value:
                return False
            writes.append((slot, name))
        for slot, name in writes:
            # Past any __setattr__, which a frozen dataclass or a torch module has.
            base = type if isinstance(slot.holder, type) else object
            if name not in saved["checksums"]:
                base.__delattr__(slot.holder, slot.attribute)
                continue
            value = thaw(values[name])
            # Other copies may hold the container that the constructor set, so that one is kept.
            is_original = slot.value is self._objects_at_start.get(name)
            if not (is_original and overwrite(slot.value, value)):
                base.__setattr__(slot.holder, slot.attribute, value)
        return bool(writes)

    def refuse_open_connections(self) -> None:
        """Raises `SideEffect` if a step could act on the world without opening anything."""
        if outside := self._take().outside:
            raise SideEffect(f"holds an open file, connection or process in {_listed(outside)}")

    def changed(self, bulk: BulkChecksums | None = None) -> list[str]:
        """The slots that differ from what they were at the start."""
        return _differing(self._at_start, self._take(bulk).checksums)

    def compare(self, state: State) -> Verdict:
        return self._compare(_unpacked(state), self._take())

    def _compare(self, saved: State, now: Inventory) -> Verdict:
        differing = _differing(saved["checksums"], now.checksums)
        changed = {*saved["changed"], *_differing(self._at_start, now.checksums)}
        lost = [name for name in differing if name in changed and not name.startswith(CODE)]
        altered = [name for name in differing if name not in lost]
        return Verdict(lost, altered, saved["hidden"] | now.hidden)

    def _take(self, bulk: BulkChecksums | None = None) -> Inventory:
        inventory = Inventory(self._roots(), bulk)
        self._generators = inventory.generators
        return inventory


def _differing(before: dict[str, int], after: dict[str, int]) -> list[str]:
    names = (name for name in before | after if not name.endswith(_FILLED_BY_PRINTING))
    return [name for name in names if before.get(name) != after.get(name)]


def _frozen(inventory: Inventory, names: Iterable[str]) -> State:
    values = {}
    for name in names:
        if (slot := inventory.slots.get(name)) and not slot.is_shared:
            with suppress(NotPlain):
                values[name] = freeze(slot.value)
    return values


def _without_secrets(values: State) -> State:
    return {name: value for name, value in values.items() if not holds_a_secret(value)}


def _unpacked(state: State) -> State:
    return join(json.loads(state["tree"].tobytes()), state["arrays"].__getitem__)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
