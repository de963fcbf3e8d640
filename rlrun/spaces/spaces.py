"""What a policy must know about an env, and a batch of what it sees there."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rlrun.core.state import State
from rlrun.spaces.actions import Actions
from rlrun.spaces.masks import MaskSource
from rlrun.spaces.observations import Obs, Observations
from rlrun.spaces.sets import PlacedSet, entry_from_dict, picked_set, sets_of, with_capacities
from rlrun.spaces.structured import actions_from_dict
from rlrun.spaces.table import TableEncoding


@dataclass(frozen=True)
class Spaces:
    """An env's observations and actions, and any mask or table encoding."""

    observations: Observations
    actions: Actions
    mask: MaskSource | None = None
    table: TableEncoding | None = None
    roles: "dict[str, Spaces]" = field(default_factory=dict)  # each one's own, if it is a cast's

    @cached_property
    def picked(self) -> PlacedSet | None:
        """The set whose items are the action's choices."""
        return picked_set(self.observations)

    @property
    def capacities(self) -> dict[str, int]:
        """The slots of each set, by its name."""
        return {entry.name: entry.capacity for entry, _ in sets_of(self.observations)}

    def sized(self, capacities: Mapping[str, int]) -> "Spaces":
        """With other numbers of slots. The action has a choice for each that is picked from."""
        sized = replace(self, observations=with_capacities(self.observations, capacities))
        if not (self.picked and sized.picked):
            return sized
        high = self.actions.high[0] + sized.picked.entry.capacity - self.picked.entry.capacity
        return replace(sized, actions=replace(self.actions, high=[high]))

    def item_mask(self, vectors: np.ndarray) -> np.ndarray:
        """It allows each item that is present, and any choices after the slots."""
        assert self.picked
        mask = np.ones((*vectors.shape[:-1], self.actions.counts[0]), bool)
        mask[..., : self.picked.entry.capacity] = vectors[..., self.picked.flags]
        return mask

    def fits(self, other: "Spaces") -> bool:
        """Whether they are the same, but for the sizes of any sets."""
        return self.sized(other.capacities) == other

    def misfit(self, other: "Spaces") -> str | None:
        """Why a policy for these spaces cannot act in an env with the `other` ones, if so."""
        if (sized := self.sized(other.capacities)) != self:
            return sized.misfit(other)
        if self.picked and other.picked and self.actions.counts != other.actions.counts:
            spare = self.actions.counts[0] - self.picked.entry.capacity
            return f"the policy has {spare} choices besides the items. See env.max_entities"
        if self.table != other.table:
            return (
                "each table is scaled by its own rows. To score the policy on other rows, pass "
                "them to policy.act_batch"
            )
        if self.actions != other.actions:
            own = self.actions
            return f"the policy's actions are {own.kind}, from {own.low} to {own.high}"
        if self.mask != other.mask:
            return f"its mask is {other.mask or 'missing'}, and the run's was {self.mask or 'off'}"
        if self.observations.stack != other.observations.stack:
            return f"the policy takes env.frame_stack={self.observations.stack}"
        if self.observations.padding != other.observations.padding:
            return "the policy was trained with another env.frame_padding"
        if self.observations != other.observations:
            entries = (f"an {e.label} of shape {tuple(e.shape)}" for e in self.observations.entries)
            return f"the policy was trained on another space, with {' and '.join(entries)}"
        return None

    def to_dict(self) -> State:
        return {key: part for key, part in asdict(self).items() if key != "roles" or part}

    @classmethod
    def from_dict(cls, saved: State) -> "Spaces":
        entries = [entry_from_dict(entry) for entry in saved["observations"]["entries"]]
        return cls(
            Observations(**saved["observations"] | {"entries": entries}),
            actions_from_dict(saved["actions"]),
            MaskSource(**saved["mask"]) if saved["mask"] else None,
            TableEncoding(**saved["table"]) if saved["table"] else None,
            {name: cls.from_dict(each) for name, each in saved.get("roles", {}).items()},
        )


class View(NamedTuple):
    """What N agents see."""

    obs: Obs
    mask: np.ndarray | None  # (N, sum(counts))

    @staticmethod
    def single(obs: Obs, mask: np.ndarray | None) -> "View":
        """A batch of one, without a copy."""
        return View(
            {n: part[None] for n, part in obs.items()}, None if mask is None else mask[None]
        )

    @staticmethod
    def zeros(spaces: Spaces, count: int) -> "View":
        observations = spaces.observations
        types = {name: entry.dtype for name, entry in observations.images.items()}
        obs = {
            name: np.zeros((count, *shape), types.get(name, observations.dtype))
            for name, shape in observations.shapes.items()
        }
        choices = sum(spaces.actions.counts)
        return View(obs, np.zeros((count, choices), bool) if spaces.mask else None)

    def arrays(self) -> list[np.ndarray]:
        """Each part of the observation, and then any mask."""
        return [*self.obs.values()] if self.mask is None else [*self.obs.values(), self.mask]

    def copy(self) -> "View":
        obs = {name: part.copy() for name, part in self.obs.items()}
        return View(obs, None if self.mask is None else self.mask.copy())
