"""The one clock: periods and schedules, both counted in env steps summed over all envs."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlrun.errors import ConfigError

Shape = Literal["constant", "linear", "exponential", "cosine"]


def crossings(before: int, after: int, period: int) -> int:
    """How many multiples of `period` lie in (before, after]."""
    return max(0, after // period - before // period)


def next_multiple(step: int, period: int) -> int:
    """The first multiple of `period` that lies after `step`."""
    return (step // period + 1) * period


@dataclass(frozen=True)
class Schedule:
    """Moves from `start` to `final` over `steps` env steps, and stays there.

    A rate that has fallen to 0 would teach nothing in steps that are added later. So from the step
    `extended_at` on, it is a quarter of `start`.
    """

    start: float
    final: float = 0.0
    steps: int = 1
    shape: Shape = "constant"
    extended_at: float = math.inf

    def __call__(self, step: int) -> float:
        if self.shape == "constant":
            return self.start
        if step >= self.extended_at and not self.final:
            return self.start / 4
        return float(self.at(np.asarray(step)))

    def at(self, steps: np.ndarray) -> np.ndarray:
        if self.shape == "constant":
            return np.full(steps.shape, self.start)
        progress = np.minimum(steps / self.steps, 1.0)
        if self.shape == "exponential":
            return self.start ** (1 - progress) * self.final**progress
        if self.shape == "cosine":
            progress = (1 - np.cos(np.pi * progress)) / 2
        return self.start * (1 - progress) + self.final * progress


def check_ends(shape: Shape, ends: dict[str, float]) -> None:
    """Refuses an exponential schedule that touches zero. `ends` maps config keys to values."""
    for key, value in ends.items():
        if shape == "exponential" and value <= 0:
            raise ConfigError(f"An exponential schedule cannot reach 0. Set {key} above 0.")
