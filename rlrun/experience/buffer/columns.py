"""The arrays in which a buffer keeps its rows."""

from typing import NamedTuple

import numpy as np

from rlrun.spaces.packing import Packing
from rlrun.spaces.spaces import Spaces


class Column(NamedTuple):
    """An extra column that an algorithm declares. Each new transition has `default` in it."""

    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    default: float = 0.0


class Columns(NamedTuple):
    """Everything but images. A part that the env lacks has width 0."""

    vector: np.ndarray
    next_vector: np.ndarray
    mask: np.ndarray
    next_mask: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    valid: np.ndarray


def empty_columns(spaces: Spaces, rows: int) -> Columns:
    actions = spaces.actions
    mask_width = sum(actions.counts) if spaces.mask else 0
    width = Packing(spaces.observations).width
    return Columns(
        vector=np.zeros((rows, width), spaces.observations.dtype),
        next_vector=np.zeros((rows, width), spaces.observations.dtype),
        mask=np.zeros((rows, mask_width), bool),
        next_mask=np.zeros((rows, mask_width), bool),
        action=np.zeros((rows, actions.size), np.float32 if actions.has_reals else np.int64),
        reward=np.zeros(rows, spaces.observations.dtype),
        terminated=np.zeros(rows, bool),
        ended=np.zeros(rows, bool),
        valid=np.ones(rows, bool),
    )
