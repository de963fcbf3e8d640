"""The goals in a buffer's rows, and what the env says of them."""

from collections.abc import Callable

import numpy as np

from rlrun.envs.goal_inspection import GoalEnvInfo, goal_entries
from rlrun.envs.goals import ACHIEVED, DESIRED
from rlrun.envs.spaces import Spaces

INFO_COLUMN = "goal_info"  # the extra column with each step's values of the info keys


class Goals:
    """Reads and writes the goals in observation vectors that are not normalised.

    `judge` is that of the training envs, and is set once those have been made.
    """

    judge: Callable[[np.ndarray, np.ndarray, np.ndarray], list[np.ndarray]]

    def __init__(self, spaces: Spaces, info: GoalEnvInfo) -> None:
        self._entries, self._dtypes = goal_entries(spaces), info.dtypes
        observations = spaces.observations
        starts = np.cumsum([0, *(entry.width for entry in observations.flat)])
        frames = np.arange(observations.stack)[:, None] * starts[-1]
        # For each goal, its columns in each stacked frame.
        self._columns = {
            key: frames + starts[observations.flat.index(entry)] + np.arange(entry.width)
            for key, entry in self._entries.items()
        }

    def achieved(self, vectors: np.ndarray) -> np.ndarray:
        return vectors[:, self._columns[ACHIEVED][-1]]

    def desired(self, vectors: np.ndarray) -> np.ndarray:
        return vectors[:, self._columns[DESIRED][-1]]

    def aim(self, vectors: np.ndarray, goals: np.ndarray) -> None:
        """Puts new desired goals into every frame."""
        vectors[:, self._columns[DESIRED]] = goals[:, None]

    def outcomes(
        self, achieved: np.ndarray, desired: np.ndarray, info: np.ndarray
    ) -> list[np.ndarray]:
        """The rewards, and then the terminations if the env can compute them."""
        return self.judge(self._decoded(ACHIEVED, achieved), self._decoded(DESIRED, desired), info)

    def _decoded(self, key: str, goals: np.ndarray) -> np.ndarray:
        """As the env gave them."""
        entry = self._entries[key]
        if entry.kind == "one_hot":
            parts = np.split(goals, np.cumsum(entry.counts)[:-1], axis=1)
            goals = np.stack([part.argmax(axis=1) for part in parts], axis=1) + entry.starts
        return goals.reshape(len(goals), *entry.shape).astype(self._dtypes[key])
