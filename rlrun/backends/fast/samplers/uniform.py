"""Replay by tape. With a small network, NumPy's many calls cost half as much as the
gradient step that they feed."""

from typing import Any

import numpy as np

from rlrun.backends.fast.runtime.jit import Bytes, Doubles, Floats, Integers, exact_instruction
from rlrun.backends.fast.runtime.tape import Tape, step_on
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.samplers.uniform import Batch, Sampler


@exact_instruction
def scale_to_rows(rows: Integers, uniform: Doubles, n_rows: Integers, count: int) -> None:
    for i in range(count):
        rows[i] = int(uniform[i] * n_rows[0])


@exact_instruction
def gather_bytes(out: Bytes, column: Bytes, rows: Integers, count: int, width: int) -> None:
    for i in range(count):
        start = rows[i] * width
        for j in range(width):
            out[i * width + j] = column[start + j]


@exact_instruction
def gather_discounts(
    out: Floats, terminated: Bytes, rows: Integers, gamma: Floats, count: int
) -> None:
    for i in range(count):
        out[i] = 0 if terminated[rows[i]] else gamma[0]


class Gathering(Sampler):
    """Copies out the one-step returns of a plain buffer by tape, for the rows that `pick` gives."""

    _picks_by_tape = False
    _gather: "_Gather | None" = None

    def sample(self, count: int, gamma: float, n_steps: int) -> Batch[np.ndarray]:
        if n_steps > 1 or not self.buffer.is_plain:
            return super().sample(count, gamma, n_steps)
        if self._gather is None or self._gather.settings != (count, gamma):
            self._gather = _Gather(self.buffer, count, gamma, self._picks_by_tape)
        gather = self._gather
        if self._picks_by_tape:
            self.rng.random(out=gather.uniform)
            gather.n_rows[0] = len(self.buffer)
            return gather.batch(None)
        gather.rows[:], weight = self.pick(count)
        return gather.batch(weight)

    def __getstate__(self) -> dict[str, Any]:
        """A tape is tied to this very buffer, so a copy of the sampler makes its own."""
        return vars(self) | {"_gather": None}


class FastSampler(Gathering):
    """Gives the same batches as the uniform sampler."""

    _picks_by_tape = True


class _Gather:
    """A tape that copies out the one-step transitions of `rows`. One that `picks` first sets
    those from `uniform` and `n_rows`."""

    def __init__(self, buffer: Buffer, count: int, gamma: float, picks: bool) -> None:
        self.settings = count, gamma
        columns = buffer.columns
        self.uniform = np.zeros(count)
        self.n_rows = np.zeros(1, np.int64)
        self.rows = np.zeros(count, np.int64)
        self._discount = np.zeros(count, np.float32)
        discounting = columns.terminated, self.rows, np.array([gamma], np.float32)
        steps = []
        if picks:
            steps.append(step_on(scale_to_rows, self.rows, self.uniform, self.n_rows, count))
        steps.append(step_on(gather_discounts, self._discount, *discounting, count))

        def gather(column: np.ndarray) -> np.ndarray:
            out = np.zeros((count, *column.shape[1:]), column.dtype)
            steps.append(step_on(gather_bytes, out, column, self.rows, count, out[0].nbytes))
            return out

        self._vector = gather(columns.vector)
        self._next_vector = gather(columns.next_vector)
        self._action = gather(columns.action)
        self._reward = gather(columns.reward)
        self._mask = gather(columns.mask)
        self._next_mask = gather(columns.next_mask)
        self._tape = Tape(steps)

    def batch(self, weight: np.ndarray | None) -> Batch[np.ndarray]:
        self._tape.run()
        has_mask = self._mask.size
        return Batch(  # of copies, since an algorithm may hold two batches at once
            obs={"vector": self._vector.copy()},
            action=self._action.copy(),
            reward=self._reward.copy(),
            discount=self._discount.copy(),
            next_obs={"vector": self._next_vector.copy()},
            next_mask=self._next_mask.copy() if has_mask else None,
            mask=self._mask.copy() if has_mask else None,
            weight=weight,
            rows=self.rows.copy(),
            extra={},
        )
