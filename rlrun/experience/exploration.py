"""The random numbers behind actions.

They are a pure function of (seed, time), so there is no generator to save, and it makes no
difference where collection pauses.
"""

from typing import NamedTuple

import numpy as np

from rlrun.envs.vector import View
from rlrun.policy import Policy
from rlrun.schedules import Schedule
from rlrun.seeding import stream
from rlrun.state import State

_BLOCK = 256  # vector steps drawn at once; changing it changes every seeded run


class Draws(NamedTuple):
    """For a block of K vector steps."""

    explore: np.ndarray  # (K, N) whether to take a random action
    uniform: np.ndarray  # (K, N, size) which one
    noise: np.ndarray  # (K, N, size) for the policy's own sampling


class OrnsteinUhlenbeck:
    """Noise that drifts rather than jitters. It is zero before an episode's first step, and that
    step's normal deviate is scaled by `first_kick` where the later ones' are by `kick`."""

    def __init__(
        self, shape: tuple[int, int], kept: float, kick: float, first_kick: float | None = None
    ) -> None:
        self.value, self.kept, self.kick = np.zeros(shape), kept, kick
        self.first_kick = kick if first_kick is None else first_kick

    def advance(self, normal: np.ndarray) -> np.ndarray:
        kick = np.where(self.value == 0, self.first_kick, self.kick)
        self.value[:] = self.kept * self.value + kick * normal
        return self.value


class Exploration:
    """Takes a random legal action for the first `random_steps`, then with probability epsilon."""

    def __init__(
        self,
        policy: Policy,
        n_envs: int,
        seed: int,
        epsilon: Schedule,
        random_steps: int = 0,
        process: OrnsteinUhlenbeck | None = None,
    ) -> None:
        self._policy, self._actions = policy, policy.spaces.actions
        self._n_envs, self._seed = n_envs, seed
        self._random_steps, self.process = random_steps, process
        self.set_epsilon(epsilon)

    def set_epsilon(self, epsilon: Schedule) -> None:
        self.epsilon = epsilon
        self._block = -1

    def draws(self, time: int) -> tuple[Draws, int]:
        """The block that holds vector step `time`, and its row there."""
        block, row = divmod(time, _BLOCK)
        if block != self._block:
            self._block, self._draws = block, self._draw(block)
        return self._draws, row

    def choose(self, view: View, time: int, greedy: bool = False) -> np.ndarray:
        draws, row = self.draws(time)
        explore = draws.explore[row]
        n_random = np.count_nonzero(explore)
        if n_random == len(explore):
            return self._actions.random(draws.uniform[row], view.mask)
        noise = self.process.advance(draws.noise[row]) if self.process else draws.noise[row]
        chosen = self._policy.choose(view.obs, view.mask, None if greedy else noise)
        if n_random:
            chosen[explore] = self._actions.random(draws.uniform[row], view.mask)[explore]
        return chosen

    def end_episodes(self, ended: np.ndarray) -> None:
        if self.process:
            self.process.value[ended] = 0

    def state_dict(self) -> State:
        return {"process": self.process.value if self.process else None}

    def load_state_dict(self, state: State) -> None:
        if self.process:
            self.process.value[:] = state["process"]

    def _draw(self, block: int) -> Draws:
        rng = stream(self._seed, "exploration", block)
        steps = np.arange(block * _BLOCK, (block + 1) * _BLOCK) * self._n_envs
        chance = np.where(steps < self._random_steps, 1.0, self.epsilon.at(steps))
        explore = rng.random((_BLOCK, self._n_envs)) < chance[:, None]
        uniform = rng.random((_BLOCK, self._n_envs, self._actions.size))
        noise = rng.standard_normal(uniform.shape) if self._actions.continuous else uniform
        if extra := getattr(self._policy.learner, "extra_normals", 0):
            noise = np.concatenate([noise, rng.standard_normal((*explore.shape, extra))], axis=2)
        return Draws(explore, uniform, noise)
