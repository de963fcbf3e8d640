"""The run's one clock, which a collector moves."""

import numpy as np

from rlrun.envs.batch import Step
from rlrun.policy import Outputs
from rlrun.spaces.spaces import View


class Clock:
    """Counts the steps of N envs, and keeps none of them. A buffer is a clock that keeps them."""

    length = 1

    def __init__(self, n_envs: int) -> None:
        self.n_envs = n_envs
        self.time = 0  # vector steps added so far
        self.n_resets = 0  # the rows so far that a vector env has spent on a reset
        self.n_recorded = 0  # the rows that came from `data=`, before the first step

    @property
    def n_steps(self) -> int:
        """The env steps that have been added so far, summed over all envs."""
        return self.time * self.n_envs - self.n_resets - self.n_recorded

    def add(self, view: View, action: np.ndarray, step: Step, outputs: Outputs = ()) -> None:
        self.time += 1

    def complete(self, view: View, step: Step) -> None:
        self.time += 1

    def advance(self, vector_steps: int) -> None:
        self.time += vector_steps
