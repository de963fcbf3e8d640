"""What a batch of N envs shows and gives, and the interface of any such batch."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from rlrun.core.state import State
from rlrun.envs.calls import Call
from rlrun.envs.episodes import Episode
from rlrun.envs.goals import GoalMethods
from rlrun.envs.recipe import Recipe
from rlrun.resuming.restorable import Restored
from rlrun.spaces.spaces import Spaces, View


class Step(NamedTuple):
    """What one action in each of N envs led to."""

    successor: View  # where the actions led, before any reset
    reward: np.ndarray  # (N,)
    terminated: np.ndarray  # (N,) the return ends here
    ended: np.ndarray  # (N,) the episode ends here, so the env was reset
    episodes: list[Episode]
    valid: np.ndarray | None = None  # (N,) the step may be learned from; None if all may
    n_resets: int = 0  # the rows that were no step of their env, but only its reset
    info: np.ndarray | None = None  # (N, keys) the numbers for the buffer; NaN where none came

    @staticmethod
    def zeros(spaces: Spaces, count: int, n_keys: int = 0) -> "Step":
        reward = np.zeros(count, spaces.observations.dtype)
        flags = np.zeros(count, bool), np.zeros(count, bool)
        info = np.zeros((count, n_keys)) if n_keys else None
        return Step(View.zeros(spaces, count), reward, *flags, episodes=[], info=info)

    def arrays(self) -> list[np.ndarray]:
        """Those that every step has."""
        arrays = [*self.successor.arrays(), self.reward, self.terminated, self.ended]
        return arrays if self.info is None else [*arrays, self.info]


class Envs:
    """N copies of an env. `view` is what the agents see now.

    The arrays of `view` and `latest` never move, so compiled code may keep their addresses. Each
    step writes over them.
    """

    view: View
    latest: Step  # with no episodes
    is_python = True  # or else only a compiled collector can step them

    def step(self, actions: np.ndarray) -> Step:
        """Takes actions of shape (N, size), and resets each env whose episode ends. The result
        has the arrays of `latest`."""
        raise NotImplementedError

    def rest(self) -> None:
        """No step will come for a while."""

    def set_opponents(self, opponents: Any) -> None:
        """For self-play, with `Snapshots`. They also take over the games that are under way."""
        raise NotImplementedError

    def catch_up(self) -> list[Episode]:
        """Those that have ended, and that no step has told of yet."""
        return []

    def reclaim(self, step: int) -> bool:
        """Begins new episodes if an evaluation has used these very envs. Returns whether so."""
        return False

    def call(self, call: Call, restart: bool) -> list[Any]:
        """Makes a call on each env. With `restart`, their first episodes then begin again."""
        raise NotImplementedError

    def judge(self, methods: GoalMethods, *arguments: np.ndarray) -> list[np.ndarray]:
        """What `goals.judge` gives for the first env."""
        raise NotImplementedError

    def shielding_generators(self) -> AbstractContextManager[None]:
        """Wraps an evaluation env, which may share a class's or a module's generator with these."""
        return nullcontext()

    def regrets(self) -> list[float]:
        """The total so far of each env that reports `info["regret"]`."""
        return []

    def states(self) -> list[State]:
        return []

    def restore(self, states: list[State], step: int) -> list[Restored]:
        """Each state also lists under `calls` those made so far, with the steps since each."""
        return []

    def changed_since_restored(self) -> list[str]:
        """The attributes that the callbacks have set afresh as they started. Call it once."""
        return []

    def close(self) -> None:
        pass


class NoEnvs(Envs):
    """Those of a run that learns from recorded data alone."""

    is_python = False


class Copies(NamedTuple):
    """What a run's training envs are made from."""

    recipe: Recipe
    spaces: Spaces
    seed: int
    n_envs: int
    stored_keys: Sequence[str] = ()  # of `info`, whose numbers each step gives for the buffer
