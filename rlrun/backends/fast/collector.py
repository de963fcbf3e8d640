"""Collection and evaluation on a native env, with no return to Python between steps."""

from collections.abc import Callable
from typing import cast

import numpy as np

from rlrun.backends.fast import classic_control, pcg
from rlrun.backends.fast.acting import Rule, choose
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
from rlrun.backends.fast.learner import FastLearner
from rlrun.backends.fast.mlp import Net, forward
from rlrun.envs.checked import Episode
from rlrun.envs.make import EnvInfo
from rlrun.experience.buffer import Buffer
from rlrun.experience.evaluation import Rules
from rlrun.experience.exploration import Exploration
from rlrun.normalization import CLIP
from rlrun.policy import Policy
from rlrun.state import State

_MOST_STEPS_A_CALL = 256
_NO_LIMIT = 2**62


@kernel
def _collect(
    env: int,
    step_limit: int,
    reach: float,
    states: F64x2,
    rngs: U64x2,
    returns: F64,
    lengths: I64,
    actor: Net,
    rule: Rule,
    greedy: bool,
    shift: F32,
    scale: F32,
    clip: float,
    x: F32,
    action: F32,
    explore: Boolx2,
    uniform: F64x3,
    noise: F64x3,
    first_draw: int,
    drift: F64x2,
    kept: float,
    kick: float,
    vector: F32x2,
    next_vector: F32x2,
    choices: I64x2,
    reals: F32x2,
    reward: F32,
    terminated: Bool,
    ended: Bool,
    row: int,
    vector_steps: int,
    until_episode: bool,
    episodes: F64x2,
) -> tuple[int, int]:
    """Returns the vector steps taken, and the rows (return, length) written to `episodes`.

    One of `choices` and `reals` is empty; a real action of 1 is `reach` to the env. `drift` is
    the Ornstein-Uhlenbeck process, if there is one.
    """
    n_episodes, (n_envs, width) = 0, (len(states), vector.shape[1])
    for draw in range(first_draw, first_draw + vector_steps):
        all_random = True
        for n in range(n_envs):
            classic_control.observe(env, states[n], vector[row + n])
            all_random &= explore[draw, n]
            for index in range(width):
                scaled = (vector[row + n, index] - shift[index]) * scale[index]
                x[n * width + index] = min(max(scaled, -clip), clip)
        if not all_random:
            forward(actor, x, n_envs)

        for n in range(n_envs):
            if explore[draw, n]:
                u = uniform[draw, n, 0]
                action[0] = 2 * u - 1 if len(reals) else int(u * rule.edges[1])
            else:
                z = noise[draw, n]
                if len(drift):
                    drift[n, 0], z = kept * drift[n, 0] + kick * z[0], drift[n]
                choose(rule, actor.out[n], ended[:0], z[:0] if greedy else z, action)
            if len(reals):
                reals[row, 0], sent = action[0], reach * min(max(action[0], -1.0), 1.0)
            else:
                choices[row, 0], sent = action[0], action[0]

            paid, over = classic_control.step(env, states[n], sent)
            classic_control.observe(env, states[n], next_vector[row])
            returns[n] += paid
            lengths[n] += 1
            reward[row], terminated[row], ended[row] = paid, over, over or lengths[n] >= step_limit
            if ended[row]:
                episodes[n_episodes, 0], episodes[n_episodes, 1] = returns[n], lengths[n]
                n_episodes += 1
                returns[n], lengths[n] = 0.0, 0
                classic_control.reset(env, states[n], rngs[n])
                if len(drift):
                    drift[n, 0] = 0
            row = (row + 1) % len(reward)
        if until_episode and n_episodes:
            return draw + 1 - first_draw, n_episodes
    return vector_steps, n_episodes


_NO_CHOICES, _NO_REALS = np.zeros((0, 1), np.int64), np.zeros((0, 1), np.float32)
_NO_PROCESS = np.zeros((0, 1)), 0.0, 0.0


class NativeCollector:
    """Gives the same transitions as the Python collector on Gymnasium's env."""

    envs = None

    def __init__(
        self,
        env: EnvInfo,
        seeds: list[int],
        policy: Policy,
        exploration: Exploration,
        buffer: Buffer,
        greedy: bool = False,
    ) -> None:
        assert env.stock_class
        self._policy, self._exploration, self._buffer = policy, exploration, buffer
        self._learner, self._greedy = cast(FastLearner, policy.learner), greedy
        number = classic_control.ENVS.index(env.stock_class.__name__)
        self._env = (
            number,
            env.step_limit or _NO_LIMIT,
            float(env.spaces.actions.high[0]),
        )
        self._states = np.zeros((len(seeds), classic_control.STATE_SIZE))
        self._rngs = np.array([pcg.seeded(seed) for seed in seeds])
        self._returns, self._lengths = np.zeros(len(seeds)), np.zeros(len(seeds), np.int64)
        for state, rng in zip(self._states, self._rngs, strict=True):
            classic_control.reset(number, state, rng)

        width, columns = policy.spaces.observations.width, buffer.columns
        self._unscaled = (
            np.zeros(width, np.float32),
            np.ones(width, np.float32),
            np.inf,
        )
        self._scratch = np.zeros(len(seeds) * width, np.float32), np.zeros(1, np.float32)
        self._episodes = np.zeros((_MOST_STEPS_A_CALL * len(seeds), 2))
        is_real = env.spaces.actions.continuous
        self._columns = (
            columns.vector,
            columns.next_vector,
            _NO_CHOICES if is_real else columns.action,
            columns.action if is_real else _NO_REALS,
            columns.reward,
            columns.terminated,
            columns.ended,
        )

    @property
    def first_episode(self) -> Episode:
        return Episode(float(self._returns[0]), int(self._lengths[0]))

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        buffer, scaler, process = self._buffer, self._policy.scaler, self._exploration.process
        draws, first_draw = self._exploration.draws(buffer.time)
        shift, scale, clip = (scaler.shift, scaler.scale, CLIP) if scaler else self._unscaled
        drift, kept, kick = (process.value, process.kept, process.kick) if process else _NO_PROCESS
        taken, n_episodes = _collect(
            *self._env,
            self._states,
            self._rngs,
            self._returns,
            self._lengths,
            self._learner.actor(buffer.n_envs),
            self._learner.rule,
            self._greedy,
            shift,
            scale,
            clip,
            *self._scratch,
            draws.explore,
            draws.uniform,
            draws.noise,
            first_draw,
            drift,
            kept,
            kick,
            *self._columns,
            buffer.time % buffer.length * buffer.n_envs,
            min(vector_steps, len(draws.explore) - first_draw, _MOST_STEPS_A_CALL),
            until_episode,
            self._episodes,
        )
        buffer.time += taken
        if not n_episodes:
            return []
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
    def __init__(self, env: EnvInfo, policy: Policy) -> None:
        self.policy, self._env = policy, env

    def play(
        self, seed: int, exploration: Exploration, rules: Rules, poll: Callable[[], None]
    ) -> tuple[Episode, bool]:
        buffer = Buffer(self.policy.spaces, length=1, n_envs=1)
        collector = NativeCollector(
            self._env, [seed], self.policy, exploration, buffer, rules.deterministic
        )
        while buffer.time < rules.max_steps:
            poll()
            if episodes := collector.collect(rules.max_steps - buffer.time, until_episode=True):
                return episodes[0], True
        return collector.first_episode, False

    def close(self) -> None:
        pass
