"""Samplers pick the transitions that a replay algorithm learns from."""

from typing import Generic, NamedTuple

import numpy as np

from rlrun.core.state import State
from rlrun.errors import RunError
from rlrun.experience.buffer.buffer import Array, Buffer


class Batch(NamedTuple, Generic[Array]):
    """B transitions, whose TD target is `reward + discount * value(next_obs)`."""

    obs: dict[str, Array]
    action: Array  # (B, size)
    reward: Array  # (B,)
    discount: Array  # (B,) zero where the return ends
    next_obs: dict[str, Array]
    next_mask: Array | None  # (B, choices)
    mask: Array | None  # (B, choices)
    weight: Array | None  # (B,) of each transition in the loss; None if all count alike
    rows: Array  # (B,) in the buffer
    extra: dict[str, Array]  # the extra columns


class Sampler:
    """Draws every valid row with the same chance. Subclass it to draw otherwise."""

    def __init__(self, buffer: Buffer, rng: np.random.Generator) -> None:
        self.buffer = buffer
        self.rng = rng

    def pick(self, count: int) -> tuple[np.ndarray, np.ndarray | None]:
        """`count` valid rows of the buffer, and the weight of each in the loss, or None."""
        size, valid = len(self.buffer), self.buffer.columns.valid
        rows = (self.rng.random(count) * size).astype(np.int64)
        while self.buffer.has_invalid_rows and (again := np.flatnonzero(~valid[rows])).size:
            if again.size == count and not valid[:size].any():
                raise RunError("No step in the buffer is valid. Raise algo.learning_starts.")
            rows[again] = self.rng.random(again.size) * size
        return rows, None

    def sample(self, count: int, gamma: float, n_steps: int) -> Batch[np.ndarray]:
        """The transitions of the rows that `pick` gives."""
        buffer = self.buffer
        rows, weight = self.pick(count)
        extra = {name: column[rows] for name, column in buffer.extra.items()}
        transitions = buffer.transitions(rows, gamma, n_steps)
        return Batch(*transitions, buffer.masks(rows), weight, rows, extra)

    def report(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """Takes the TD errors of a batch, with shape (B, 1), after each gradient step."""

    def state_dict(self) -> State:
        """What resuming needs, besides the buffer with its extra columns, and `rng`."""
        return {}

    def load_state_dict(self, state: State) -> None:
        """The inverse of `state_dict`."""
