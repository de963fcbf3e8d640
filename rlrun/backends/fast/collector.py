"""Collection and evaluation on a native env, with no return to Python between steps."""

from collections.abc import Callable
from typing import cast

import numpy as np

from rlrun.backends.fast import cartpole, pcg
from rlrun.backends.fast.dqn import DQNLearner, best_action
from rlrun.backends.fast.jit import (
    F32,
    F64,
    I64,
    Bool,
    Boolx2,
    F32x2,
    F64x2,
    F64x3,
    I64x2,
    U64x2,
    kernel,
)
from rlrun.backends.fast.mlp import forward
from rlrun.envs.checked import Episode
from rlrun.experience.buffer import Buffer
from rlrun.experience.evaluation import Rules
from rlrun.experience.exploration import Exploration
from rlrun.normalization import CLIP
from rlrun.policy import Policy
from rlrun.state import State

_MOST_STEPS_A_CALL = 256


@kernel
def _collect(
    states: F64x2,
    rngs: U64x2,
    returns: F64,
    lengths: I64,
    step_limit: int,
    params: F32,
    sizes: I64,
    relu: bool,
    shift: F32,
    scale: F32,
    clip: float,
    x: F32,
    acts: F32x2,
    explore: Boolx2,
    uniform: F64x3,
    first_draw: int,
    vector: F32x2,
    next_vector: F32x2,
    action: I64x2,
    reward: F32,
    terminated: Bool,
    ended: Bool,
    row: int,
    vector_steps: int,
    until_episode: bool,
    episodes: F64x2,
) -> tuple[int, int]:
    """Returns the vector steps taken, and the rows (return, length) written to `episodes`."""
    n_episodes, n_actions = 0, 2
    for draw in range(first_draw, first_draw + vector_steps):
        for env in range(len(states)):
            state = states[env]
            for index in range(len(state)):
                vector[row, index] = state[index]
                x[index] = min(max((vector[row, index] - shift[index]) * scale[index], -clip), clip)
            if explore[draw, env]:
                action[row, 0] = int(uniform[draw, env, 0] * n_actions)
            else:
                forward(params, sizes, relu, x, 1, acts)
                action[row, 0] = best_action(acts[len(acts) - 1], n_actions, ended[:0])

            paid, fell = cartpole.step(state, action[row, 0])
            returns[env] += paid
            lengths[env] += 1
            for index in range(len(state)):
                next_vector[row, index] = state[index]
            reward[row], terminated[row], ended[row] = (
                paid,
                fell,
                fell or lengths[env] >= step_limit,
            )
            if ended[row]:
                episodes[n_episodes, 0], episodes[n_episodes, 1] = returns[env], lengths[env]
                n_episodes += 1
                returns[env], lengths[env] = 0.0, 0
                cartpole.reset(state, rngs[env])
            row = (row + 1) % len(reward)
        if until_episode and n_episodes:
            return draw + 1 - first_draw, n_episodes
    return vector_steps, n_episodes


class NativeCollector:
    """Gives the same transitions as the Python collector on Gymnasium's env."""

    envs = None

    def __init__(
        self,
        seeds: list[int],
        step_limit: int,
        policy: Policy,
        exploration: Exploration,
        buffer: Buffer,
    ) -> None:
        self._policy, self._exploration, self._buffer = policy, exploration, buffer
        self._learner, self._step_limit = cast(DQNLearner, policy.learner), step_limit
        self._states = np.zeros((len(seeds), cartpole.STATE_SIZE))
        self._rngs = np.array([pcg.seeded(seed) for seed in seeds])
        self._returns, self._lengths = np.zeros(len(seeds)), np.zeros(len(seeds), np.int64)
        for state, rng in zip(self._states, self._rngs, strict=True):
            cartpole.reset(state, rng)
        width = policy.spaces.observations.width
        self._unscaled = np.zeros(width, np.float32), np.ones(width, np.float32), np.inf
        self._scratch = np.zeros(width, np.float32), self._learner.mlp.activations(1)
        self._episodes = np.zeros((_MOST_STEPS_A_CALL * len(seeds), 2))

    @property
    def first_episode(self) -> Episode:
        return Episode(float(self._returns[0]), int(self._lengths[0]))

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        buffer, columns, scaler = self._buffer, self._buffer.columns, self._policy.scaler
        draws, first_draw = self._exploration.draws(buffer.time)
        taken, n_episodes = _collect(
            self._states,
            self._rngs,
            self._returns,
            self._lengths,
            self._step_limit,
            self._learner.params,
            self._learner.mlp.sizes,
            self._learner.mlp.relu,
            *((scaler.shift, scaler.scale, CLIP) if scaler else self._unscaled),
            *self._scratch,
            draws.explore,
            draws.uniform,
            first_draw,
            columns.vector,
            columns.next_vector,
            columns.action,
            columns.reward,
            columns.terminated,
            columns.ended,
            buffer.time % buffer.length * buffer.n_envs,
            min(vector_steps, len(draws.explore) - first_draw, _MOST_STEPS_A_CALL),
            until_episode,
            self._episodes,
        )
        buffer.time += taken
        return [Episode(paid, int(length)) for paid, length in self._episodes[:n_episodes].tolist()]

    def states(self) -> list[State]:
        columns = zip(self._states, self._rngs, self._returns, self._lengths, strict=True)
        return [{"native": list(row)} for row in columns]

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        if "native" not in states[0]:
            return [(True, "begins a new episode, because it was saved as a Python env")] * len(
                states
            )
        for env, state in enumerate(states):
            self._states[env], self._rngs[env], self._returns[env], self._lengths[env] = state[
                "native"
            ]
        return [(False, None)] * len(states)

    def close(self) -> None:
        pass


class NativePlayer:
    def __init__(self, step_limit: int, policy: Policy) -> None:
        self.policy, self._step_limit = policy, step_limit

    def play(
        self, seed: int, exploration: Exploration, rules: Rules, poll: Callable[[], None]
    ) -> tuple[Episode, bool]:
        buffer = Buffer(self.policy.spaces, length=1, n_envs=1)
        collector = NativeCollector([seed], self._step_limit, self.policy, exploration, buffer)
        while buffer.time < rules.max_steps:
            poll()
            if episodes := collector.collect(rules.max_steps - buffer.time, until_episode=True):
                return episodes[0], True
        return collector.first_episode, False

    def close(self) -> None:
        pass
