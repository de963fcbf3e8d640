"""The arrays in which a buffer keeps its rows."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from rlrun.policy import Outputs
from rlrun.spaces.packing import Packing
from rlrun.spaces.spaces import Spaces


class Column(NamedTuple):
    """An extra column that an algorithm declares.

    Its `source` writes it: `info.KEY` from the env's step, or `policy.NAME` from acting. A tuple
    of `info` sources gives a number from each. Without a value, a transition has `default`.
    """

    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    default: float = 0.0
    source: str | tuple[str, ...] | None = None

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def names_in(self, origin: Literal["info", "policy"]) -> list[str]:
        """The keys of `info`, or the output of the policy, that it takes."""
        sources = [self.source] if isinstance(self.source, str) else self.source or ()
        return [each.partition(".")[2] for each in sources if each.startswith(f"{origin}.")]


def stored_keys(columns: Mapping[str, Column]) -> list[str]:
    """The keys of `info` that the columns take, in the order of a step's `info` array."""
    return [key for column in columns.values() for key in column.names_in("info")]


def source_fault(column: Column) -> str | None:
    """Why its source cannot write it, if it cannot."""
    keys, outputs = column.names_in("info"), column.names_in("policy")
    if not (keys or (outputs and isinstance(column.source, str))):
        return "a source is like info.cost or policy.log_prob"
    if keys and len(keys) != column.width:
        return f"each key gives one number, and its shape is {column.shape}. Give a tuple of keys"
    is_float = column.dtype == "float32" or (keys and column.dtype == "float64")
    return None if is_float else "its dtype must be float32"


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


def empty_outputs(columns: Iterable[Column], rows: int) -> Outputs:
    """What acting must fill for columns that have the policy as their source."""
    return [
        (each.names_in("policy")[0], np.zeros((rows, each.width), np.float32)) for each in columns
    ]
