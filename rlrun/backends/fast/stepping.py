"""The compiled loop that acts in N copies of a native env and fills the buffer."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from rlrun.backends.fast.acting import OutputRule, choose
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
from rlrun.backends.fast.mlp import Mlp, forward


class Copies(NamedTuple):
    step_limit: int
    reach: float  # what a real action of 1 is to the env
    states: F64x2
    rngs: U64x2
    returns: F64  # of the episodes under way
    lengths: I64
    finished: F64x2  # gets a row (return, length) for each episode that ends


class Agent(NamedTuple):
    greedy: bool
    shift: F32
    scale: F32
    clip: float
    inputs: F32  # scratch
    action: F32  # scratch


class Chance(NamedTuple):
    """A block of `exploration.Draws`, and the Ornstein-Uhlenbeck process, which may be empty."""

    explore: Boolx2
    uniform: F64x3
    noise: F64x3
    drift: F64x2
    kept: float
    kick: float
    first_kick: float


class Store(NamedTuple):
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
        envs: Copies,
        actor: Mlp,
        rule: OutputRule,
        agent: Agent,
        chance: Chance,
        store: Store,
        first_draw: int,
        row: int,
        vector_steps: int,
        until_episode: bool,
    ) -> tuple[int, int]:
        """Returns the vector steps taken, and the episodes finished."""
        n_episodes, n_envs, width = 0, len(envs.states), len(agent.shift)
        action, drift = agent.action, chance.drift
        for draw in range(first_draw, first_draw + vector_steps):
            all_random = True
            for n in range(n_envs):
                observe(angles, envs.states[n], store.vector[row + n])
                all_random &= chance.explore[draw, n]
                for index in range(width):
                    x = (store.vector[row + n, index] - agent.shift[index]) * agent.scale[index]
                    agent.inputs[n * width + index] = min(max(x, -agent.clip), agent.clip)
            if not all_random:
                forward(actor, agent.inputs, n_envs)

            for n in range(n_envs):
                if chance.explore[draw, n]:
                    u = chance.uniform[draw, n, 0]
                    action[0] = 2 * u - 1 if len(store.reals) else int(u * rule.edges[1])
                else:
                    z = chance.noise[draw, n]
                    if len(drift):
                        kick = chance.first_kick if drift[n, 0] == 0 else chance.kick
                        drift[n, 0], z = chance.kept * drift[n, 0] + kick * z[0], drift[n]
                    no_mask = store.ended[:0]
                    choose(rule, actor.out[n], no_mask, z[:0] if agent.greedy else z, action)
                if len(store.reals):
                    store.reals[row, 0] = action[0]
                    sent = envs.reach * min(max(action[0], -1.0), 1.0)
                else:
                    store.choices[row, 0], sent = action[0], action[0]

                store.reward[row], store.terminated[row] = paid, over = step(envs.states[n], sent)
                observe(angles, envs.states[n], store.next_vector[row])
                envs.returns[n] += paid
                envs.lengths[n] += 1
                store.ended[row] = over or envs.lengths[n] >= envs.step_limit
                if store.ended[row]:
                    envs.finished[n_episodes, 0], envs.returns[n] = envs.returns[n], 0.0
                    envs.finished[n_episodes, 1], envs.lengths[n] = envs.lengths[n], 0
                    n_episodes += 1
                    reset(envs.states[n], envs.rngs[n])
                    if len(drift):
                        drift[n, 0] = 0
                row = (row + 1) % len(store.reward)
            if until_episode and n_episodes:
                return draw + 1 - first_draw, n_episodes
        return vector_steps, n_episodes

    # The name picks the cache file. Runs that compile at once must not mix envs in one.
    collect.__qualname__ = f"collect_{name}"
    return unchecked(kernel(collect)), kernel(reset)
