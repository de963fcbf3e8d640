"""The observation as the user's own network gets it."""

from typing import Generic, TypeVar

import torch
from torch import Tensor

from rlrun.spaces.observations import Observations
from rlrun.spaces.sets import sets_of

Part = TypeVar("Part")


class NamedParts(dict[str, Part], Generic[Part]):
    """It lists each number once: in the vector, in an image or in a set. It also answers to the
    name of each entry of the vector, and of each image."""

    def __init__(self, listed: dict[str, Part], others: dict[str, Part]) -> None:
        super().__init__(listed)
        self.others = others

    def __missing__(self, name: str) -> Part:
        return self.others[name]


def parts_by_name(observations: Observations, obs: dict[str, Tensor]) -> NamedParts[Tensor]:
    """`obs` is a batch as encoded. What lies in a set's empty slots becomes 0."""
    listed, others = dict(obs), {entry.name: obs[n] for n, entry in observations.images.items()}
    plain = [(entry, span) for entry, span in observations.placed() if entry.kind != "set"]
    for entry, span in plain:
        frames = obs["vector"].unflatten(1, (observations.stack, -1))
        others[entry.name] = frames[:, :, span].flatten(1)
    if observations.has_sets:
        vector = listed.pop("vector")
        if plain:
            listed["vector"] = torch.cat([vector[:, span] for _, span in plain], dim=1)
    for place in sets_of(observations):
        name, slots = place.entry.name, place.entry.capacity
        listed[f"{name}.present"] = present = vector[:, place.flags] != 0
        listed[name] = vector[:, place.items].unflatten(1, (slots, -1)) * present[..., None]
        if place.entry.pair_width:
            pairs = vector[:, place.pairs].unflatten(1, (slots, slots, -1))
            listed[f"{name}.linked"] = pairs[..., 0] != 0
            if place.entry.edge:
                listed[f"{name}.edges"] = pairs[..., 1:] * pairs[..., :1]
    return NamedParts(listed, others)


def shapes_by_name(
    observations: Observations, example: dict[str, Tensor]
) -> NamedParts[tuple[int, ...]]:
    """Those of one sample of `parts_by_name`."""
    parts = parts_by_name(observations, example)
    listed, others = (
        {name: tuple(part.shape[1:]) for name, part in each.items()}
        for each in (parts, parts.others)
    )
    return NamedParts(listed, others)
