"""What a batch of N envs shows and gives, and the interface of any such batch."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlrun.core.state import State
from rlrun.envs.calls import Call
from rlrun.envs.episodes import Episode
from rlrun.envs.goals import GoalMethods
from rlrun.spaces.spaces import Spaces
from rlrun.spaces.view import View


class Step(NamedTuple):
    """What one action in each of N envs led to."""

    successor: View  # where the actions led, before any reset
    reward: np.ndarray  # (N,)
    terminated: np.ndarray  # (N,) the return ends here
    ended: np.ndarray  # (N,) the episode ends here, so the env was reset
    episodes: list[Episode]
    valid: np.ndarray | None = None  # (N,) the step may be learned from; None if all may
    n_resets: int = 0  # the rows that were no step of their env, but only its reset
    goal_info: np.ndarray | None = None  # (N, keys) once `judge_goals_by` has been called

    @staticmethod
    def zeros(spaces: Spaces, count: int) -> "Step":
        reward = np.zeros(count, spaces.observations.dtype)
        flags = np.zeros(count, bool), np.zeros(count, bool)
        return Step(View.zeros(spaces, count), reward, *flags, episodes=[])

    def arrays(self) -> list[np.ndarray]:
        """Those that every step has."""
        return [*self.successor.arrays(), self.reward, self.terminated, self.ended]


class Envs(Protocol):
    """N copies of a Python env. `view` is what the agents see now.

    The arrays of `view` and `latest` never move, so compiled code may keep their addresses. Each
    step writes over them.
    """

    view: View
    latest: Step  # with no episodes

    def step(self, actions: np.ndarray) -> Step:
        """Takes actions of shape (N, size), and resets each env whose episode ends. The result
        has the arrays of `latest`."""

    def call(self, call: Call, restart: bool) -> list[Any]:
        """Makes a call on each env. With `restart`, their first episodes then begin again."""

    def shielding_generators(self) -> AbstractContextManager[None]:
        """Wraps an evaluation env, which may share a class's or a module's generator with these."""

    def regrets(self) -> list[float]:
        """The total so far of each env that reports `info["regret"]`."""

    def states(self) -> list[State]: ...

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        """For each env: whether a new episode had to begin, and what is not as it was.

        Each state also lists under `calls` those made so far, with the steps since each.
        """

    def changed_since_restored(self) -> list[str]:
        """The attributes that the callbacks have set afresh as they started. Call it once."""

    def close(self) -> None: ...


class GoalEnvs(Envs, Protocol):
    """Copies of a goal env."""

    def judge_goals_by(self, methods: GoalMethods) -> None:
        """From now on, each step has the `goal_info` that the methods need."""

    def judge(
        self, achieved: np.ndarray, desired: np.ndarray, info: np.ndarray
    ) -> list[np.ndarray]:
        """What each of the first env's methods gives for each row."""
