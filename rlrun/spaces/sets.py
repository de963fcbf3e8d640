"""Observations that hold a varying number of items: Sequences, Graphs and padded Boxes.

A set has a fixed number of slots in the observation vector, so buffers and workers need not know
of it. Its stretch there holds each slot's features, then a flag for each slot that is in use, and
for a Graph then a flag and the features for each ordered pair of slots.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from rlrun.core.state import State
from rlrun.errors import RunError
from rlrun.spaces.observations import Entry, Observations

_UNREADABLE = (LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class SetEntry(Entry):
    """Its `shape` is the number of slots. `item` and `edge` are the leaves of one of those."""

    form: Literal["padded", "stacked", "listed", "graph"] = "padded"
    item: list[Entry] = field(default_factory=list)
    edge: list[Entry] = field(default_factory=list)
    is_picked: bool = False  # whether the action's i-th choice is its i-th item

    @property
    def capacity(self) -> int:
        return self.shape[0]

    @cached_property
    def item_width(self) -> int:
        return sum(leaf.width for leaf in self.item)

    @cached_property
    def pair_width(self) -> int:
        """An edge's flag and features. It is 0 unless the set is a Graph."""
        return 1 + sum(leaf.width for leaf in self.edge) if self.form == "graph" else 0

    @cached_property
    def width(self) -> int:
        return self.capacity * (self.item_width + 1 + self.capacity * self.pair_width)

    def real_valued(self) -> np.ndarray:
        """The first item stands for all."""
        first = np.concatenate([leaf.real_valued() for leaf in self.item])
        return np.pad(first, (0, self.width - len(first)))

    def notice(self) -> str:
        use = "The action picks one of them" if self.is_picked else "Their order is not seen"
        return f"The {self.label} is a set of up to {self.capacity:,} items. {use}"

    def count(self, observation: Any) -> int:
        """The slots that an observation needs."""
        return len(self.item_values(observation)[0])

    def item_values(self, observation: Any) -> list[Any]:
        """For each leaf of an item, its values in all the items."""
        try:
            given = self.part_of(observation)
            given = given[0] if self.form == "graph" else given
            if self.form == "listed" or isinstance(given, list):
                return [[leaf.part_of(each) for each in given] for leaf in self.item]
            values = [leaf.part_of(given) for leaf in self.item]
            (_,) = {len(each) for each in values}
        except _UNREADABLE:
            raise RunError(f"the {self.label} is missing, or is not a set of items") from None
        return values

    def edge_values(self, observation: Any) -> tuple[np.ndarray, list[Any]]:
        """The two nodes of each of a Graph's edges, and for each leaf its values in all edges."""
        try:
            _, edges, links = self.part_of(observation)
            links = np.reshape([] if links is None else links, (-1, 2))
            values: list[Any] = [leaf.part_of(edges) if len(links) else [] for leaf in self.edge]
            is_whole = all(len(each) == len(links) for each in values)
        except _UNREADABLE:
            is_whole = False
        if not is_whole:
            raise RunError(f"the {self.label} needs a pair in edge_links for each of its edges")
        if not np.isin(links, np.arange(self.count(observation))).all():
            raise RunError(f"the {self.label} has an edge to a node that it does not have")
        return links.astype(np.int64), values

    def encode(self, observation: Any) -> np.ndarray:
        values, slots = self.item_values(observation), self.capacity
        count = len(values[0])
        if self.form == "padded" and count != slots:
            raise RunError(f"the {self.label} has {count} rows, and its space says {slots}")
        if count > slots:
            room = "The action needs a choice for each, and env.max_entities must allow them"
            advice = room if self.is_picked else "Set a higher env.max_entities"
            raise RunError(f"the {self.label} has {count} items, and room for {slots}. {advice}")
        encoded, place = np.zeros(self.width, np.float32), PlacedSet(self, 0)
        items = self._encoded("item", self.item, values, count)
        encoded[: items.size] = items.ravel()
        encoded[place.flags][:count] = items.any(axis=1) if self.form == "padded" else 1
        if self.form == "graph":
            links, values = self.edge_values(observation)
            pairs = encoded[place.pairs].reshape(slots, slots, -1)
            pairs[*links.T, 0] = 1
            if self.edge:  # the features of parallel edges add up
                edges = self._encoded("edge", self.edge, values, len(links))
                np.add.at(pairs[..., 1:], tuple(links.T), edges)
        return encoded

    def encode_batch(self, batch: Any, count: int) -> np.ndarray | None:
        if self.form != "padded":
            return None
        whole = Entry(self.path, "real", [self.capacity, *self.item[0].shape])
        if (items := whole.encode_batch(batch, count)) is None:
            return None
        return np.concatenate([items, items.reshape(count, self.capacity, -1).any(axis=2)], axis=1)

    def _encoded(self, what: str, leaves: list[Entry], values: list[Any], count: int) -> np.ndarray:
        if not count:
            return np.zeros((0, sum(leaf.width for leaf in leaves)), np.float32)
        parts = []
        for leaf, given in zip(leaves, values, strict=True):
            if (part := leaf.alone.encode_batch(given, count)) is None:
                try:
                    part = np.stack([leaf.alone.encode(each) for each in given])
                except RunError as error:
                    fault = str(error).replace("the observation", leaf.name if leaf.path else "it")
                    raise RunError(f"in an {what} of the {self.label}, {fault}") from None
            parts.append(part)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


class PlacedSet(NamedTuple):
    """A set, and where its parts lie in the vector."""

    entry: SetEntry
    start: int

    @property
    def items(self) -> slice:
        return slice(self.start, self.start + self.entry.capacity * self.entry.item_width)

    @property
    def flags(self) -> slice:
        return slice(self.items.stop, self.items.stop + self.entry.capacity)

    @property
    def pairs(self) -> slice:
        return slice(self.flags.stop, self.start + self.entry.width)


def sets_of(observations: Observations) -> list[PlacedSet]:
    placed = observations.placed()
    return [PlacedSet(entry, span.start) for entry, span in placed if isinstance(entry, SetEntry)]


def picked_set(observations: Observations) -> PlacedSet | None:
    return next((each for each in sets_of(observations) if each.entry.is_picked), None)


def context_of(observations: Observations) -> Observations:
    """The other entries, and then one number for the size of each set."""
    if not observations.has_sets:
        return observations
    others = [entry for entry in observations.entries if entry.kind != "set"]
    sizes = Entry(["sizes"], "real", [len(observations.entries) - len(others)])
    return replace(observations, entries=[*others, sizes])


def with_capacities(observations: Observations, capacities: Mapping[str, int]) -> Observations:
    """The same, but for the slots of the sets with these names."""
    entries = [
        replace(e, shape=[capacities[e.name]]) if e.kind == "set" and e.name in capacities else e
        for e in observations.entries
    ]
    return replace(observations, entries=entries)


def entry_from_dict(saved: State) -> Entry:
    """The inverse of `dataclasses.asdict`."""
    if saved["kind"] != "set":
        return Entry(**saved)
    leaves: State = {key: [Entry(**leaf) for leaf in saved[key]] for key in ("item", "edge")}
    return SetEntry(**saved | leaves)
