"""What samples of an env's steps and episodes have shown of it."""

import math
from dataclasses import dataclass, field

import numpy as np

from rlrun.core.state import State
from rlrun.envs.episodes import Episode
from rlrun.spaces.observations import Obs, Observations

_ALIKE = 3  # sizes within this factor


@dataclass
class Survey:
    """It keeps extremes over the samples, since a policy that has learned may show little of an
    env. Each range is the lowest and the highest value."""

    n_steps: int = 0
    n_episodes: int = 0
    has_moved: bool = False  # a step has changed the observation
    has_varied: bool = False  # two observations have differed
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(1))  # RMS of each real number
    spreads: np.ndarray = field(default_factory=lambda: np.zeros(1))  # and its deviation
    rewards: tuple[float, float] = (math.inf, -math.inf)
    returns: tuple[float, float] = (math.inf, -math.inf)
    lengths: tuple[float, float] = (math.inf, -math.inf)
    reward_size: float = 0.0  # RMS of those that are not 0
    surprise: float = 0.0  # the most by which a reward has differed from the usual one
    wait: float = math.inf  # steps between two rewards of about that size, where they were closest

    def add_observations(self, layout: Observations, obs: Obs, successors: Obs) -> None:
        for name, part in obs.items():
            self.has_moved = self.has_moved or bool((part != successors[name]).any())
            self.has_varied = self.has_varied or bool((part != part[0]).any())
        if (is_real := layout.real_valued()).any():
            reals = obs["vector"][:, is_real].astype(float)
            self.sizes = np.maximum(self.sizes, np.sqrt((reals**2).mean(axis=0)))
            self.spreads = np.maximum(self.spreads, reals.std(axis=0))

    def add_rewards(self, rewards: np.ndarray, terminated: np.ndarray, ended: np.ndarray) -> None:
        """Those of steps in a row, with their flags."""
        rewards = rewards.astype(float)
        self.n_steps += len(rewards)
        self.rewards = _widened(self.rewards, rewards)
        if len(paid := rewards[rewards != 0]):
            self.reward_size = max(self.reward_size, math.sqrt((paid**2).mean()))
        # What tells is a reward that stands out, or else that an episode ends and its rewards stop.
        usual = float(np.median(rewards))
        surprises = np.maximum(np.abs(rewards - usual), abs(usual) * terminated)
        if not (largest := float(surprises.max())) or largest < self.surprise / _ALIKE:
            return
        n_events, n_ends = surprises.sum() ** 2 / (surprises**2).sum(), np.count_nonzero(ended)
        if n_events >= max(2, n_ends / 2):  # or else most episodes have yet to find anything
            wait = float(len(rewards) / max(n_events, n_ends))
            self.wait = wait if largest > self.surprise * _ALIKE else min(self.wait, wait)
            self.surprise = max(self.surprise, largest)

    def add_episodes(self, episodes: list[Episode]) -> None:
        self.n_episodes += len(episodes)
        self.returns = _widened(self.returns, np.array([each.reward for each in episodes]))
        self.lengths = _widened(self.lengths, np.array([each.length for each in episodes], float))

    def state_dict(self) -> State:
        return dict(vars(self))


def _widened(ends: tuple[float, float], values: np.ndarray) -> tuple[float, float]:
    return float(values.min(initial=ends[0])), float(values.max(initial=ends[1]))
