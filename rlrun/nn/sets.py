"""The built-in network for sets, written in ops.

Each item is embedded beside the rest of the observation, and then attends to other items. The mean
of each set joins the features that the MLPs take. No weight depends on the number of items, and no
result on their order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from rlrun.nn import ops
from rlrun.nn.graph import Tensor
from rlrun.spaces.observations import Observations
from rlrun.spaces.sets import PlacedSet, context_of, picked_set, sets_of

HEAD_SIZE = 16  # columns of one attention head

Layers = Callable[[str, Tensor], Tensor]  # runs the small MLP of this name on each row


def items_in(vector: Tensor, place: PlacedSet) -> Tensor:
    """The items of one set, from the observation vector."""
    return ops.to_items(_columns(vector, place.items), _columns(vector, place.flags))


@dataclass(frozen=True)
class SetEncoder:
    """It makes `width` features of each item, in `n_layers` rounds of attention."""

    layout: Observations
    width: int
    n_layers: int

    @cached_property
    def sets(self) -> list[PlacedSet]:
        return sets_of(self.layout)

    def sizes(self) -> dict[str, tuple[int, ...]]:
        """The widths in each of its MLPs, from the input to the output."""
        width, context = self.width, context_of(self.layout).width
        found: dict[str, tuple[int, ...]] = {}
        for index, (entry, _) in enumerate(self.sets):
            found[f"set{index}_embed"] = entry.item_width + context, width, width
            asked = sum(self._query_widths(entry.pair_width))
            for layer in range(self.n_layers):
                found[f"set{index}_query{layer}"] = width, asked
                found[f"set{index}_key{layer}"] = found[f"set{index}_value{layer}"] = width, width
                found[f"set{index}_mix{layer}"] = width + asked, width, width
        return found

    def context(self, vector: Tensor) -> Tensor:
        """The vector of `context_of`."""
        spans = [span for entry, span in self.layout.placed() if entry.kind != "set"]
        sizes = (ops.log(1 + self._count(vector, each)) / 2 for each in self.sets)
        return ops.concat(*(_columns(vector, span) for span in spans), *sizes)

    def encode(self, vector: Tensor, layers: Layers) -> list[Tensor]:
        """The features of each set's items."""
        context, found = self.context(vector), []
        for index, place in enumerate(self.sets):
            items = items_in(vector, place)
            seen = ops.concat(items, ops.repeat_for_items(context, items))
            found.append(layers(f"set{index}_embed", seen))
        for layer in range(self.n_layers):
            found = [self._attend(vector, found, at, layer, layers) for at in range(len(found))]
        return found

    def summary(self, vector: Tensor, layers: Layers) -> Tensor:
        """The mean of each set's features, side by side."""
        means = (
            ops.sum_items(items) / ops.maximum(self._count(vector, place), 1)
            for items, place in zip(self.encode(vector, layers), self.sets, strict=True)
        )
        return ops.concat(*means)

    def scores(self, vector: Tensor, query: Tensor, scorer: str, layers: Layers) -> Tensor:
        """One for each slot of the picked set, from its item and the sample's `query`."""
        items = self.encode(vector, layers)[self.sets.index(self.picked)]
        return ops.from_items(layers(scorer, items + ops.repeat_for_items(query, items)))

    @property
    def picked(self) -> PlacedSet:
        place = picked_set(self.layout)
        assert place
        return place

    def _attend(
        self, vector: Tensor, sets: list[Tensor], own: int, layer: int, layers: Layers
    ) -> Tensor:
        """An item listens to each set. In its own Graph, it hears only its neighbours."""
        place = self.sets[own]
        sources: list[tuple[int, Tensor | None, bool]] = [
            (index, None, False) for index in range(len(sets)) if index != own
        ]
        if place.entry.pair_width:
            sources += [(own, _columns(vector, place.pairs), way) for way in (False, True)]
        else:
            sources.append((own, None, False))
        queries, start, heard = layers(f"set{own}_query{layer}", sets[own]), 0, []
        for (index, edges, reverse), width in zip(
            sources, self._query_widths(place.entry.pair_width), strict=True
        ):
            query = ops.columns(queries, start, start := start + width)
            key, value = (layers(f"set{index}_{n}{layer}", sets[index]) for n in ("key", "value"))
            heard.append(ops.attention(query, key, value, self.width // HEAD_SIZE, edges, reverse))
        return sets[own] + layers(f"set{own}_mix{layer}", ops.concat(sets[own], *heard))

    def _query_widths(self, pair_width: int) -> list[int]:
        """For each other set, and then for its own, or for each way along its edges."""
        along_edges = self.width + self.width // HEAD_SIZE * (pair_width - 1)
        own = [along_edges] * 2 if pair_width else [self.width]
        return [self.width] * (len(self.sets) - 1) + own

    @staticmethod
    def _count(vector: Tensor, place: PlacedSet) -> Tensor:
        return ops.sum(_columns(vector, place.flags))


def _columns(vector: Tensor, span: slice) -> Tensor:
    return ops.columns(vector, span.start, span.stop)
