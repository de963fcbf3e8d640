"""The random numbers behind actions.

They are a pure function of (seed, time), so there is no generator to save, and it makes no
difference where collection pauses.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from rlrun.core.schedules import Schedule
from rlrun.core.seeding import stream
from rlrun.core.state import State
from rlrun.experience.buffer.columns import Column, empty_outputs
from rlrun.experience.memory import Memory
from rlrun.policy import Policy
from rlrun.spaces.spaces import View

# Changing these changes every seeded run.
_STEPS_A_BLOCK, _MOST_ROWS_A_BLOCK = 256, 2**20


class Draws(NamedTuple):
    """For a block of K vector steps."""

    roll: np.ndarray  # (K, N) uniform
    explore: np.ndarray  # (K, N) whether to take a random action, since its roll was low enough
    uniform: np.ndarray  # (K, N, size) which one
    noise: np.ndarray  # (K, N, size) for the policy's own sampling
    n_random: list[int]  # how many of the N explore, in each vector step


class OrnsteinUhlenbeck:
    """Noise that is correlated over time: x <- correlation * x + noise_scale * normal.

    `state` is 0 before an episode's first step, and that step uses `first_noise_scale`.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        correlation: float,
        noise_scale: float,
        first_noise_scale: float | None = None,
    ) -> None:
        self.state = np.zeros(shape)
        self.correlation = correlation
        self.noise_scale = noise_scale
        self.first_noise_scale = noise_scale if first_noise_scale is None else first_noise_scale

    def advance(self, normal: np.ndarray) -> np.ndarray:
        scale = np.where(self.state == 0, self.first_noise_scale, self.noise_scale)
        self.state[:] = self.correlation * self.state + scale * normal
        return self.state


class Exploration:
    """Takes a random legal action for the first `random_steps`, then with probability epsilon.

    Its other actions are samples, or else `greedy`. Each choice also fills `outputs`, one for each
    of the policy's `columns`, with that column's default for a random action.
    """

    def __init__(
        self,
        policy: Policy,
        n_envs: int,
        seed: int,
        epsilon: Schedule,
        random_steps: int = 0,
        process: OrnsteinUhlenbeck | None = None,
        columns: Collection[Column] = (),
        greedy: bool = False,
        uses_masks: bool = True,
    ) -> None:
        self.policy, self.greedy, self.uses_masks = policy, greedy, uses_masks
        self.outputs = empty_outputs(columns, n_envs)
        self.defaults = [column.default for column in columns]
        self._actions = policy.spaces.actions
        self._n_envs = n_envs
        self._seed = seed
        self._random_steps = random_steps
        self.epsilon = epsilon
        self.process = process
        self.memory = Memory(n_envs, policy.memory_size) if policy.memory_size else None
        self.first_time = 0  # the vector step of the first action, after any recorded ones
        self.block_steps = max(
            1, min(_STEPS_A_BLOCK, _MOST_ROWS_A_BLOCK // n_envs)
        )  # drawn at once
        self._block = -1
        self.rows: list[Exploration] = []  # if there are any, each env has the draws of one

    def move(self, keep: Callable[[np.ndarray], np.ndarray]) -> None:
        """Has `keep` take all that acting writes to a device."""
        self.outputs = [(name, keep(values)) for name, values in self.outputs]
        if self.process:
            self.process.state = keep(self.process.state)
        if self.memory:
            self.memory.acting = keep(self.memory.acting)

    def draws(self, time: int) -> tuple[Draws, int]:
        """The block that holds vector step `time`, and its row there."""
        block, row = divmod(time, self.block_steps)
        if block != self._block:
            self._block, self._draws = block, self._draw(block)
        return self._draws, row

    def follow_clock(self, time: int, step: int) -> None:
        """Tells it that vector step `time` comes after `step` env steps, and not `time * N`."""
        draws, row = self.draws(time)
        chance = 1.0 if step < self._random_steps else self.epsilon(step)
        if chance or draws.n_random[row]:
            draws.explore[row] = draws.roll[row] < chance
            draws.n_random[row] = int(np.count_nonzero(draws.explore[row]))

    def choose(self, view: View, time: int) -> np.ndarray:
        draws, row = self.draws(time)
        mask = view.mask if self.uses_masks else None
        if n_random := draws.n_random[row]:
            chosen = random = self._actions.random(draws.uniform[row], mask)
        if n_random < self._n_envs:
            noise = self.process.advance(draws.noise[row]) if self.process else draws.noise[row]
            memory = self.memory.acting if self.memory else None
            chosen = self.policy.choose(
                view.obs, mask, None if self.greedy else noise, memory, self.outputs
            )
        if n_random:
            explore = draws.explore[row]
            chosen = np.where(explore[:, None], random, chosen).astype(chosen.dtype, copy=False)
            for (_, values), default in zip(self.outputs, self.defaults, strict=True):
                values[explore] = default
        return chosen

    def episode_states(self) -> list[np.ndarray]:
        """The arrays with a row for each env, which is 0 when its episode begins."""
        noise = [self.process.state] if self.process else []
        return [*noise, self.memory.acting] if self.memory else noise

    def end_episodes(self, ended: np.ndarray) -> None:
        for state in self.episode_states():
            state[ended] = 0

    def state_dict(self) -> State:
        return {
            "process": np.asarray(self.process.state) if self.process else None,
            "memory": self.memory and self.memory.state_dict(),
            "first_time": self.first_time,
            "random_steps": self._random_steps,
        }

    def load_state_dict(self, state: State) -> None:
        self.first_time = state["first_time"]
        self._random_steps = state["random_steps"]
        if self.process:
            self.process.state[:] = state["process"]
        if self.memory:
            self.memory.load_state_dict(state["memory"])

    def _draw(self, block: int) -> Draws:
        if self.rows:
            *parts, _ = zip(*(row._draw(block) for row in self.rows), strict=True)
            roll, explore, uniform, noise = (np.concatenate(each, axis=1) for each in parts)
            return Draws(roll, explore, uniform, noise, explore.sum(axis=1).tolist())
        rng = stream(self._seed, "exploration", block)
        times = np.arange(block * self.block_steps, (block + 1) * self.block_steps)
        steps = np.maximum(times - self.first_time, 0) * self._n_envs
        chance = np.where(steps < self._random_steps, 1.0, self.epsilon.at(steps))
        roll = rng.random((self.block_steps, self._n_envs))
        explore = roll < chance[:, None]
        uniform = rng.random((self.block_steps, self._n_envs, self._actions.size))
        noise = self._actions.noise(uniform, rng)
        if extra := self.policy.learner.extra_normals:
            noise = np.concatenate([noise, rng.standard_normal((*explore.shape, extra))], axis=2)
        return Draws(roll, explore, uniform, noise, explore.sum(axis=1).tolist())
