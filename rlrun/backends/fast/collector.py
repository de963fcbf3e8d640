"""Collection and evaluation on a native env, with no return to Python between steps."""

from collections.abc import Callable
from typing import cast

import numpy as np

from rlrun.backends.fast import classic_control, pcg
from rlrun.backends.fast.learner import FastLearner
from rlrun.backends.fast.stepping import Agent, Chance, Copies, Store, compile_env
from rlrun.envs.checked import Episode
from rlrun.envs.inspection import EnvInfo
from rlrun.experience.buffer import Buffer
from rlrun.experience.evaluation import Rules
from rlrun.experience.exploration import Draws, Exploration, OrnsteinUhlenbeck
from rlrun.normalization import CLIP
from rlrun.policy import Policy
from rlrun.state import State

_MOST_STEPS_A_CALL = 256
_NO_LIMIT = 2**62
_NO_CHOICES, _NO_REALS = np.zeros((0, 1), np.int64), np.zeros((0, 1), np.float32)
_NO_PROCESS = OrnsteinUhlenbeck((0, 1), kept=0.0, kick=0.0)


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
        self._learner = cast(FastLearner, policy.learner)
        self._collect, reset = compile_env(env.stock_class.__name__)
        count, width, columns = len(seeds), policy.spaces.observations.width, buffer.columns
        self._copies = Copies(
            step_limit=env.step_limit or _NO_LIMIT,
            reach=float(env.spaces.actions.high[0]),
            states=np.zeros((count, classic_control.STATE_SIZE)),
            rngs=np.array([pcg.seeded(seed) for seed in seeds]),
            returns=np.zeros(count),
            lengths=np.zeros(count, np.int64),
            finished=np.zeros((_MOST_STEPS_A_CALL * count, 2)),
        )
        for state, rng in zip(self._copies.states, self._copies.rngs, strict=True):
            reset(state, rng)
        self._agent = Agent(
            greedy=greedy,
            shift=np.zeros(width, np.float32),
            scale=np.ones(width, np.float32),
            clip=CLIP if policy.scaler else np.inf,
            inputs=np.zeros(count * width, np.float32),
            action=np.zeros(1, np.float32),
        )
        is_real = env.spaces.actions.continuous
        self._store = Store(
            columns.vector,
            columns.next_vector,
            _NO_CHOICES if is_real else columns.action,
            columns.action if is_real else _NO_REALS,
            columns.reward,
            columns.terminated,
            columns.ended,
        )
        self._draws: Draws | None = None

    @property
    def first_episode(self) -> Episode:
        return Episode(float(self._copies.returns[0]), int(self._copies.lengths[0]))

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        buffer, scaler = self._buffer, self._policy.scaler
        process = self._exploration.process or _NO_PROCESS
        draws, first_draw = self._exploration.draws(buffer.time)
        if draws is not self._draws:
            self._draws = draws
            self._chance = Chance(
                *draws, process.value, process.kept, process.kick, process.first_kick
            )
        if scaler:
            self._agent.shift[:], self._agent.scale[:] = scaler.shift, scaler.scale
        taken, n_episodes = self._collect(
            self._copies,
            self._learner.actor(buffer.n_envs),
            self._learner.rule,
            self._agent,
            self._chance,
            self._store,
            first_draw,
            buffer.time % buffer.length * buffer.n_envs,
            min(vector_steps, len(draws.explore) - first_draw, _MOST_STEPS_A_CALL),
            until_episode,
        )
        buffer.time += taken
        if not n_episodes:
            return []
        finished = self._copies.finished[:n_episodes].tolist()
        return [Episode(paid, int(length)) for paid, length in finished]

    def states(self) -> list[State]:
        return [{"native": list(row)} for row in zip(*self._saved(), strict=True)]

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        if "native" not in states[0]:
            why = "begins a new episode, because it was saved as a Python env"
            return [(True, why)] * len(states)
        for env, state in enumerate(states):
            for column, value in zip(self._saved(), state["native"], strict=True):
                column[env] = value
        return [(False, None)] * len(states)

    def close(self) -> None:
        pass

    def _saved(self) -> tuple[np.ndarray, ...]:
        return self._copies.states, self._copies.rngs, self._copies.returns, self._copies.lengths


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
