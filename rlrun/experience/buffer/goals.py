"""The goals in a buffer's rows, and what the env says of them."""

import math
from collections.abc import Callable

import numpy as np

from rlrun.envs.checks.goals import GoalEnvInfo, goal_entries
from rlrun.envs.goals import ACHIEVED, DESIRED, GoalMethods
from rlrun.errors import warn_once
from rlrun.experience.buffer.columns import Column
from rlrun.spaces.spaces import Spaces

# The extra columns: each step's values of the info keys, and what its real goal made of it.
INFO_COLUMN, OUTCOME_COLUMN = "goal_info", "goal_outcome"

_ROUNDING = 1e-3


def goal_columns(methods: GoalMethods) -> dict[str, Column]:
    """The two extra columns."""
    sources = tuple(f"info.{key}" for key in methods.info_keys)
    info = Column((len(sources),), "float64", math.nan, sources)
    return {INFO_COLUMN: info, OUTCOME_COLUMN: Column((2,), "float64")}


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

    def real_outcomes(
        self, seen: np.ndarray, reached: np.ndarray, reward: np.ndarray, info: np.ndarray
    ) -> np.ndarray:
        """Each new step's reward and termination as the env's methods give them, with shape (N, 2).

        They are found at once, since a curriculum may change those methods. Where the goal moved
        during the step, the one that explains its reward counts.
        """
        achieved, found = self.achieved(reached), np.zeros((2, len(reward)))
        before, after = self.desired(seen), self.desired(reached)
        outcomes = self.outcomes(achieved, before, info)
        found[: len(outcomes)] = outcomes
        if (before != after).any():
            later = np.array(self.outcomes(achieved, after, info))
            is_nearer = abs(later[0] - reward) < abs(found[0] - reward)
            found[: len(later), is_nearer] = later[:, is_nearer]
        if ((reward - found[0] > _ROUNDING) & (info[:, -1] > 0)).any():
            warn_once(
                "A success earned more than compute_reward says, and hindsight replay cannot give "
                "that bonus for other goals. Move it into compute_reward."
            )
        return found.T

    def _decoded(self, key: str, goals: np.ndarray) -> np.ndarray:
        """As the env gave them."""
        entry = self._entries[key]
        if entry.kind == "one_hot":
            parts = np.split(goals, np.cumsum(entry.counts)[:-1], axis=1)
            goals = np.stack([part.argmax(axis=1) for part in parts], axis=1) + entry.starts
        return goals.reshape(len(goals), *entry.shape).astype(self._dtypes[key])
