"""Observations that describe each arm of a bandit."""

import math

from rlrun.spaces.observations import Entry
from rlrun.spaces.spaces import Spaces


def item_entry(spaces: Spaces) -> Entry | None:
    """The per-arm features, of shape (candidates, features), if the observation has them."""
    entries = (entry for entry in spaces.observations.flat if entry.kind != "one_hot")
    return next((e for e in entries if e.path == ["item"] and len(e.shape) == 2), None)


def linear_model_shape(spaces: Spaces, intercept: bool) -> tuple[int, int]:
    """How many linear models score the arms, and the features of each."""
    width = sum(map(math.prod, spaces.observations.shapes.values()))
    if item := item_entry(spaces):
        user = width - item.width
        return 1, item.shape[1] * (1 + user) + user + intercept
    return spaces.actions.counts[0], width + intercept
