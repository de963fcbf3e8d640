"""Collection and evaluation on a compiled env, with no return to Python between steps."""

import sys
from collections.abc import Callable
from typing import cast

import numpy as np

from rlrun.backends.fast.collect import loop as stepping
from rlrun.backends.fast.collect.step_tapes import StepTapes
from rlrun.backends.fast.envs.classic_control import ENVS
from rlrun.backends.fast.envs.copies import CompiledEnvs
from rlrun.backends.fast.learner import FastLearner
from rlrun.core.state import State
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.compiled import CompiledEnv, check_definition
from rlrun.envs.episodes import Episode
from rlrun.envs.local.checked import CheckedEnv
from rlrun.envs.recipe import Recipe
from rlrun.evaluation.episodes import EvalSettings
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.collector import lost_to
from rlrun.experience.exploration import DRAWS_A_BLOCK, Exploration
from rlrun.policy import Policy


def make_copy(env: EnvInfo, recipe: Recipe, seed: int) -> CompiledEnv:
    """The user's env as `recipe` makes it, or else rlrun's own version of a stock env."""
    if not env.is_compiled_env:
        assert env.stock_class
        return ENVS[env.stock_class.__name__]()
    made = CheckedEnv(recipe, env.spaces, seed)
    made.close()  # only its class and its numbers are needed
    copy = cast(CompiledEnv, made.env.unwrapped)
    check_definition(copy)
    return copy


class CompiledCollector:
    """Gives the same transitions as the Python collector on the env's Python form."""

    envs = None

    def __init__(
        self,
        envs: CompiledEnvs,
        policy: Policy,
        exploration: Exploration,
        buffer: Buffer,
        greedy: bool = False,
        use_masking: bool = True,
    ) -> None:
        learner = cast(FastLearner, policy.learner)
        self._envs = envs
        self._buffer = buffer
        self._tapes = StepTapes(
            envs.view, envs.latest, buffer, exploration, learner, greedy, use_masking
        )
        self._decoding = envs.decoding(self._tapes.actions)
        self._note_error = envs.note_error
        self.failure: BaseException | None = None

    def collect(self, vector_steps: int, until_episode: bool) -> list[Episode]:
        if self.failure:
            raise self.failure
        buffer, tapes = self._buffer, self._tapes
        if tapes.refresh():
            self._use_tapes()
        block, row = divmod(buffer.time, DRAWS_A_BLOCK)
        if block != tapes.block:
            tapes.load_draws(block)
        count = min(vector_steps, DRAWS_A_BLOCK - row)
        usual, sys.unraisablehook = sys.unraisablehook, self._note_error
        try:
            taken, n_episodes, faulty = stepping.collect(
                self._loop, buffer.time, count, until_episode
            )
        finally:
            sys.unraisablehook = usual
        buffer.advance(taken)
        if buffer.has_invalid_rows:  # of recorded data, which these steps may have replaced
            buffer.columns.valid[buffer.latest(taken)] = True
        if faulty >= 0:
            self.failure = self._envs.error(faulty)
        if not n_episodes:
            return []
        finished = self._loop.finished[:n_episodes].tolist()
        return [Episode(reward, int(length)) for reward, length in finished]

    def states(self) -> list[State]:
        if self.failure:
            return [lost_to(self.failure)] * self._buffer.n_envs
        return self._envs.states()

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        return [self._envs.restore(index, state, step) for index, state in enumerate(states)]

    def close(self) -> None:
        pass

    def _use_tapes(self) -> None:
        tapes, envs = self._tapes, self._envs
        self._loop = stepping.Loop(
            acting=tapes.acting.table,
            remembering=tapes.remembering.table,
            exploring=tapes.exploring.table,
            storing=tapes.storing.table,
            n_random=tapes.n_random,
            draw=tapes.draw,
            slot=tapes.slot,
            slots=self._buffer.length,
            decoding=self._decoding.table,
            stepping=np.array([tape.table for tape in envs.stepping]),
            restarting=np.array([tape.table for tape in envs.restarting]),
            fault=envs.fault,
            ended=envs.latest.ended,
            tallies=envs.tallies,
            finished=np.zeros((DRAWS_A_BLOCK * len(envs.tallies), 2)),
        )


class NativeRunner:
    """Plays evaluation episodes on one copy of a compiled env."""

    def __init__(self, envs: CompiledEnvs, policy: Policy) -> None:
        self.policy = policy
        self._envs = envs

    def play(
        self, seed: int, exploration: Exploration, settings: EvalSettings, poll: Callable[[], None]
    ) -> tuple[Episode, bool]:
        envs, policy = self._envs, self.policy
        buffer = Buffer(policy.spaces, length=1, n_envs=1, obs_scaler=policy.scaler)
        envs.reset(0, seed)
        collector = CompiledCollector(
            envs, policy, exploration, buffer, settings.deterministic, settings.use_masking
        )
        while buffer.time < settings.max_steps:
            poll()
            if episodes := collector.collect(settings.max_steps - buffer.time, until_episode=True):
                return episodes[0], True
            if collector.failure:
                raise collector.failure
        return envs.episode(0), False

    def close(self) -> None:
        pass
