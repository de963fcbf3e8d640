"""Prioritised replay (Schaul et al., 2016), in its proportional form."""

import numpy as np

from rlrun.core.schedules import Schedule
from rlrun.core.state import State
from rlrun.errors import ConfigError, RunError
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.samplers.uniform import Sampler

LEAST_ERROR = 1e-6  # is added to each error, so that no row is lost for good
_MOST_UNREPORTED = 20  # batches in a row


class PrioritizedSampler(Sampler):
    """Draws a row in proportion to its priority, which is its latest TD error to the power `alpha`.

    The priorities are the leaves of a tree, in which node i holds the sum of nodes 2i and 2i + 1.
    A sum is always computed afresh from those two, so the leaves are all of the tree's state.
    """

    def __init__(
        self, buffer: Buffer, rng: np.random.Generator, alpha: float, beta: Schedule
    ) -> None:
        super().__init__(buffer, rng)
        self.alpha, self._beta = alpha, beta
        self._n_leaves = 1 << (buffer.length * buffer.n_envs - 1).bit_length()
        self.tree = np.zeros(2 * self._n_leaves)
        self.highest = 1.0  # of all priorities so far, which is what a new row gets
        self._time = 0  # of the buffer, when the tree last took in its new rows
        self._n_unreported = 0

    def pick(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """One row from each of `count` equal slices of the total. Their weights undo the bias of
        the draw as far as beta says, and the largest is 1."""
        self._n_unreported += 1
        if self._n_unreported > _MOST_UNREPORTED:
            raise ConfigError(
                "algo.replay=prioritized needs each batch's TD errors. Call "
                "self.report_errors(batch, errors) after each gradient step."
            )
        buffer = self.buffer
        if self._time < buffer.time:
            self._admit(buffer.time - self._time)
            self._time = buffer.time
        if not self.tree[1]:
            raise RunError("No step in the buffer is valid. Raise algo.learning_starts.")
        return self._draw(self.rng.random(count), self._beta(buffer.n_steps))

    def report(self, rows: np.ndarray, errors: np.ndarray) -> None:
        self._n_unreported = 0
        if errors.size != len(rows):
            raise ConfigError(f"report_errors takes one error for each row, not {errors.shape}.")
        self._set_errors(rows, np.asarray(errors))  # the host walks the tree, so it must know them

    def state_dict(self) -> State:
        priorities = self.tree[self._n_leaves :][: len(self.buffer)]
        return {"priorities": priorities, "highest": self.highest, "time": self._time}

    def load_state_dict(self, state: State) -> None:
        self.highest, self._time = state["highest"], state["time"]
        self._set(np.arange(len(state["priorities"])), state["priorities"])

    def _admit(self, vector_steps: int) -> None:
        """Goes by the clock, since a compiled collector writes the buffer without a call."""
        rows = self.buffer.latest(vector_steps).ravel()
        self._set(rows, self.highest * self.buffer.columns.valid[rows])

    def _set_errors(self, rows: np.ndarray, errors: np.ndarray) -> None:
        priorities = (np.abs(errors.ravel(), dtype=np.float64) + LEAST_ERROR) ** self.alpha
        self.highest = max(self.highest, float(priorities.max()))
        self._set(rows, priorities)

    def _set(self, rows: np.ndarray, priorities: np.ndarray) -> None:
        tree, nodes = self.tree, rows + self._n_leaves
        tree[nodes] = priorities
        for _ in range(self._n_leaves.bit_length() - 1):
            nodes >>= 1
            left = 2 * nodes
            tree[nodes] = tree[left] + tree[left + 1]

    def _draw(self, uniform: np.ndarray, beta: float) -> tuple[np.ndarray, np.ndarray]:
        tree, count = self.tree, len(uniform)
        nodes, level = np.ones(count, np.int64), (np.arange(count) + uniform) * (tree[1] / count)
        for _ in range(self._n_leaves.bit_length() - 1):
            nodes *= 2
            left = tree[nodes]
            goes_right = (level >= left) & (tree[nodes + 1] > 0)  # whatever the rounding
            level -= left * goes_right
            nodes += goes_right
        weights = (tree[nodes].min() / tree[nodes]) ** beta
        return nodes - self._n_leaves, weights.astype(np.float32)
