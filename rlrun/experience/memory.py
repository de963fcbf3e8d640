"""The memory of a recurrent policy in N envs, as it acts and as its updates unroll it."""

import numpy as np

from rlrun.core.state import State


class Memory:
    """`acting` is what the policy remembers now, with shape (N, size). An episode starts at 0.

    An update unrolls its rollout from the states that the rollout began with, which the update
    before it has left here: the actor's own, and the critic's, which acting does not compute.
    """

    def __init__(self, n_envs: int, size: int) -> None:
        self.acting = np.zeros((n_envs, size), np.float32)
        self._present: dict[str, np.ndarray] = {}
        self._next: dict[str, np.ndarray] = {}
        self._next_time = 0  # the vector step at which the next rollout begins

    def at_start(self, time: int) -> dict[str, np.ndarray]:
        """Each cell's state before the rollout that began at `time`. It is empty for the first."""
        if self._next_time <= time:
            self._present = self._next
        return self._present

    def hand_on(self, time: int, states: dict[str, np.ndarray]) -> None:
        """Keeps each cell's state for the rollout that begins at `time`."""
        self._next, self._next_time = states, time

    def restart(self, time: int, envs: np.ndarray) -> None:
        """These envs were reset from outside before step `time`."""
        self.acting[envs] = 0
        for state in self._next.values() if time == self._next_time else ():
            state[envs] = 0

    def state_dict(self) -> State:
        return {"acting": np.asarray(self.acting), "next": self._next, "next_time": self._next_time}

    def load_state_dict(self, state: State) -> None:
        self.acting[...] = state["acting"]
        self._next = {name: array.copy() for name, array in state["next"].items()}
        self._next_time = state["next_time"]
