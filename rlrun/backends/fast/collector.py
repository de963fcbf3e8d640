"""Collection and evaluation on a native env, with no return to Python between steps."""

from collections.abc import Callable
from typing import cast

import numpy as np

from rlrun.backends.fast import classic_control, pcg
from rlrun.backends.fast.learner import FastLearner
from rlrun.backends.fast.lowering import FastProgram
from rlrun.backends.fast.stepping import (
    Actor,
    BufferColumns,
    EnvBatch,
    ExplorationDraws,
    compile_env,
)
from rlrun.core.state import State
from rlrun.envs.checked import Episode
from rlrun.envs.inspection import EnvInfo
from rlrun.envs.normalization import CLIP
from rlrun.evaluation.episodes import EvalSettings
from rlrun.experience.buffer import Buffer
from rlrun.experience.exploration import Draws, Exploration, OrnsteinUhlenbeck
from rlrun.policy import Policy

_MOST_STEPS_A_CALL = 256
_NO_LIMIT = 2**62
_NO_CHOICES, _NO_REALS = np.zeros((0, 1), np.int64), np.zeros((0, 1), np.float32)
_NO_PROCESS = OrnsteinUhlenbeck((0, 1), correlation=0.0, noise_scale=0.0)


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
        self._scaler = policy.scaler
        self._learner = cast(FastLearner, policy.learner)
        self._exploration = exploration
        self._buffer = buffer
        self._greedy = greedy
        self._collect, reset = compile_env(env.stock_class.__name__)
        count, actions, columns = len(seeds), env.spaces.actions, buffer.columns
        self._batch = EnvBatch(
            step_limit=env.step_limit or _NO_LIMIT,
            n_choices=sum(actions.counts),
            action_scale=float(actions.high[0]),
            states=np.zeros((count, classic_control.STATE_SIZE)),
            rngs=np.array([pcg.seeded(seed) for seed in seeds]),
            returns=np.zeros(count),
            lengths=np.zeros(count, np.int64),
            finished=np.zeros((_MOST_STEPS_A_CALL * count, 2)),
        )
        for state, rng in zip(self._batch.states, self._batch.rngs, strict=True):
            reset(state, rng)
        self._columns = BufferColumns(
            columns.vector,
            columns.next_vector,
            _NO_CHOICES if actions.continuous else columns.action,
            columns.action if actions.continuous else _NO_REALS,
            columns.reward,
            columns.terminated,
            columns.ended,
        )
        self._program: FastProgram | None = None
        self._block: Draws | None = None

    @property
    def first_episode(self) -> Episode:
        """The first env's episode so far."""
        return Episode(float(self._batch.returns[0]), int(self._batch.lengths[0]))

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        buffer = self._buffer
        block, first_draw = self._exploration.draws(buffer.time)
        if block is not self._block:
            self._use_draws(block)
        program = self._learner.policy_program(buffer.n_envs, False, self._greedy)
        if program is not self._program:
            self._use_program(program)
        if self._scaler:
            self._actor.shift[:], self._actor.scale[:] = self._scaler.shift, self._scaler.scale
        taken, n_episodes = self._collect(
            self._batch,
            self._actor,
            self._draws,
            self._columns,
            first_draw,
            buffer.time % buffer.length * buffer.n_envs,
            min(vector_steps, len(block.explore) - first_draw, _MOST_STEPS_A_CALL),
            until_episode,
        )
        buffer.advance(taken)
        if not n_episodes:
            return []
        finished = self._batch.finished[:n_episodes].tolist()
        return [Episode(reward, int(length)) for reward, length in finished]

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
        return self._batch.states, self._batch.rngs, self._batch.returns, self._batch.lengths

    def _use_draws(self, block: Draws) -> None:
        process = self._exploration.process or _NO_PROCESS
        self._block = block
        self._draws = ExplorationDraws(
            block.explore,
            block.uniform,
            block.noise,
            process.state,
            process.correlation,
            process.noise_scale,
            process.first_noise_scale,
        )

    def _use_program(self, program: FastProgram) -> None:
        obs = program.inputs[0]
        self._program = program
        self._actor = Actor(
            program.tape.table,
            obs,
            noise=_NO_REALS if self._greedy else program.inputs[1],
            action=program.outputs[0],
            shift=np.zeros(obs.shape[1], np.float32),
            scale=np.ones(obs.shape[1], np.float32),
            clip=CLIP if self._scaler else np.inf,
        )


class NativeRunner:
    """Plays evaluation episodes on the compiled env."""

    def __init__(self, env: EnvInfo, policy: Policy) -> None:
        self.policy, self._env = policy, env

    def play(
        self, seed: int, exploration: Exploration, settings: EvalSettings, poll: Callable[[], None]
    ) -> tuple[Episode, bool]:
        buffer = Buffer(self.policy.spaces, length=1, n_envs=1)
        collector = NativeCollector(
            self._env, [seed], self.policy, exploration, buffer, settings.deterministic
        )
        while buffer.time < settings.max_steps:
            poll()
            if episodes := collector.collect(settings.max_steps - buffer.time, until_episode=True):
                return episodes[0], True
        return collector.first_episode, False

    def close(self) -> None:
        pass
