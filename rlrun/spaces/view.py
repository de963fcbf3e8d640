"""A batch of encoded observations, with their masks."""

from typing import NamedTuple

import numpy as np

from rlrun.spaces.observations import Obs
from rlrun.spaces.spaces import Spaces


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
