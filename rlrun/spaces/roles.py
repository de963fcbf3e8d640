"""Where each role's observation and action lie among those of a whole cast."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rlrun.spaces.masks import MaskSource
from rlrun.spaces.observations import Entry, Obs
from rlrun.spaces.spaces import Spaces, View
from rlrun.spaces.structured import StructuredActions

ROLE, ROLES, STATE = "role", "roles", "state"  # the keys of a cast's observation


def with_roles(cast: Spaces, masks: Mapping[str, MaskSource | None]) -> Spaces:
    """`masks` has the source of each role's own, in the order of the cast's actions."""
    assert isinstance(cast.actions, StructuredActions)
    roles = {}
    for (name, mask), actions in zip(masks.items(), cast.actions.parts, strict=True):
        entries = [
            entry if entry.path[0] == STATE else replace(entry, path=entry.path[2:])
            for entry in cast.observations.entries
            if _is_seen_by(name, entry)
        ]
        roles[name] = Spaces(replace(cast.observations, entries=entries), actions, mask)
    return replace(cast, roles=roles)


class Part:
    """One role's columns in a cast's arrays."""

    def __init__(self, cast: Spaces, name: str) -> None:
        layout, actions, index = cast.observations, cast.actions, [*cast.roles].index(name)
        assert isinstance(actions, StructuredActions)
        self.spaces, widths = cast.roles[name], [entry.width for entry in layout.flat]
        is_seen = np.repeat([_is_seen_by(name, entry) for entry in layout.flat], widths)
        self._vector = np.flatnonzero(np.tile(is_seen, layout.stack))
        self._flag = layout.width - sum(widths) + index  # the latest frame begins with the role
        images = (key for key, entry in layout.images.items() if _is_seen_by(name, entry))
        self._images = dict(zip(self.spaces.observations.images, images, strict=True))
        own = [leaf.columns for leaf in actions.leaves if leaf.path[0] == index]
        self.actions = np.sort(np.concatenate([np.arange(actions.size)[each] for each in own]))
        start = sum(sum(part.counts) for part in actions.parts[:index])
        self._mask = slice(start, start + sum(self.spaces.actions.counts))

    def has(self, obs: Obs) -> np.ndarray:
        """Whether each row is of this role."""
        return obs["vector"][:, self._flag] > 0

    def view(self, cast: View, rows: np.ndarray | slice = slice(None)) -> View:
        obs = (
            {"vector": cast.obs["vector"][rows].take(self._vector, 1)} if len(self._vector) else {}
        )
        obs |= {own: cast.obs[key][rows] for own, key in self._images.items()}
        is_masked = cast.mask is not None and self.spaces.mask
        return View(obs, cast.mask[rows, self._mask] if is_masked else None)  # type: ignore[index]


def _is_seen_by(role: str, entry: Entry) -> bool:
    return entry.path[:2] == [ROLES, role] or entry.path[0] == STATE
