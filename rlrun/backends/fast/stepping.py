"""The compiled loop that acts in N copies of a native env and fills the buffer."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlrun.backends.fast.classic_control import ENVS, observe
from rlrun.backends.fast.jit import (
    F32,
    F64,
    I64,
    U64,
    Bool,
    Boolx2,
    F32x2,
    F64x2,
    F64x3,
    I64x2,
    U64x2,
    kernel,
    unchecked,
)
from rlrun.backends.fast.tape import replay


class EnvBatch(NamedTuple):
    """N copies of a native env."""

    step_limit: int
    n_choices: int  # 0 for a real action
    action_scale: float  # what a real action of 1 is to the env
    states: F64x2
    rngs: U64x2
    returns: F64  # of the episodes under way
    lengths: I64
    finished: F64x2  # gets a row (return, length) for each episode that ends


class Actor(NamedTuple):
    """A policy's tape with its inputs and its output, and how observations are normalised."""

    tape: I64x2
    obs: F32x2
    noise: F32x2  # has no rows if the policy is greedy
    action: F32x2
    shift: F32
    scale: F32
    clip: float


class ExplorationDraws(NamedTuple):
    """A block of `exploration.Draws`, and the Ornstein-Uhlenbeck process, which may be empty."""

    explore: Boolx2
    uniform: F64x3
    noise: F64x3
    ou_state: F64x2
    correlation: float
    noise_scale: float
    first_noise_scale: float


class BufferColumns(NamedTuple):
    """The buffer's columns. One of `choices` and `reals` is empty."""

    vector: F32x2
    next_vector: F32x2
    choices: I64x2
    reals: F32x2
    reward: F32
    terminated: Bool
    ended: Bool


@functools.cache
def compile_env(name: str) -> tuple[Callable[..., tuple[int, int]], Callable[[F64, U64], None]]:
    """The loop and the reset of one env. No other env's code is compiled."""
    step, reset, angles = ENVS[name]

    def collect(
        envs: EnvBatch,
        actor: Actor,
        draws: ExplorationDraws,
        buffer: BufferColumns,
        first_draw: int,
        row: int,
        vector_steps: int,
        until_episode: bool,
    ) -> tuple[int, int]:
        """Returns the vector steps taken, and the episodes finished."""
        n_episodes, n_envs, ou_state = 0, len(envs.states), draws.ou_state
        for draw in range(first_draw, first_draw + vector_steps):
            all_random = True
            for n in range(n_envs):
                observe(angles, envs.states[n], buffer.vector[row + n])
                for index in range(len(actor.shift)):
                    x = (buffer.vector[row + n, index] - actor.shift[index]) * actor.scale[index]
                    actor.obs[n, index] = min(max(x, -actor.clip), actor.clip)
                noise = draws.noise[draw, n, 0]
                all_random &= draws.explore[draw, n]
                if len(ou_state) and not draws.explore[draw, n]:
                    scale = draws.first_noise_scale if ou_state[n, 0] == 0 else draws.noise_scale
                    ou_state[n, 0] = noise = draws.correlation * ou_state[n, 0] + scale * noise
                if len(actor.noise):
                    actor.noise[n, 0] = noise
            if not all_random:
                replay(actor.tape)

            for n in range(n_envs):
                action = actor.action[n, 0]
                if draws.explore[draw, n]:
                    u = draws.uniform[draw, n, 0]
                    action = np.float32(int(u * envs.n_choices) if envs.n_choices else 2 * u - 1)
                if envs.n_choices:
                    buffer.choices[row, 0] = sent = action
                else:
                    buffer.reals[row, 0] = action
                    sent = envs.action_scale * min(max(action, -1.0), 1.0)

                reward, terminated = step(envs.states[n], sent)
                buffer.reward[row] = reward
                buffer.terminated[row] = terminated
                observe(angles, envs.states[n], buffer.next_vector[row])
                envs.returns[n] += reward
                envs.lengths[n] += 1
                buffer.ended[row] = terminated or envs.lengths[n] >= envs.step_limit
                if buffer.ended[row]:
                    envs.finished[n_episodes, 0] = envs.returns[n]
                    envs.finished[n_episodes, 1] = envs.lengths[n]
                    n_episodes += 1
                    envs.returns[n] = envs.lengths[n] = 0
                    reset(envs.states[n], envs.rngs[n])
                    if len(ou_state):
                        ou_state[n, 0] = 0
                row = (row + 1) % len(buffer.reward)
            if until_episode and n_episodes:
                return draw + 1 - first_draw, n_episodes
        return vector_steps, n_episodes

    # The name picks the cache file. Runs that compile at once must not mix envs in one.
    collect.__qualname__ = f"collect_{name}"
    return unchecked(kernel(collect)), kernel(reset)
