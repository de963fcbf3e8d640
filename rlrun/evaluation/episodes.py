"""Scores a policy on seeded episodes."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rlrun.core.schedules import Schedule
from rlrun.core.seeding import derive_seed
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.episodes import Episode
from rlrun.envs.games.opponents import PolicyOpponent
from rlrun.envs.games.seat import EndedEarly
from rlrun.envs.info import OfferedKeys
from rlrun.envs.local.checked import CheckedEnv, Row
from rlrun.envs.recipe import Recipe
from rlrun.errors import RunError
from rlrun.evaluation.results import Evaluation
from rlrun.experience.exploration import Exploration
from rlrun.policy import Policy
from rlrun.spaces.view import View
from rlrun.usercode.sandbox import Sandbox, lingering

_DEFAULT_STEP_CAP = 10_000

Chooser = Callable[[int], np.ndarray]  # from the number of a step to actions of shape (1, size)


class EvalOptions(Protocol):
    """The keys of `callbacks.eval` that say how to play."""

    episodes: int
    deterministic: bool
    use_masking: bool
    render: bool
    max_steps: int | None


@dataclass(frozen=True)
class EvalSettings:
    """How evaluation episodes are played."""

    max_steps: int
    deterministic: bool = True
    epsilon: float = 0.0
    use_masking: bool = True

    @staticmethod
    def of(
        options: EvalOptions, env: EnvInfo, eval_epsilon: float | None, training_epsilon: float
    ) -> "EvalSettings":
        """Fills in what the config left to default."""
        if eval_epsilon is None:
            eval_epsilon = 0.0 if options.deterministic else training_epsilon
        cap = options.max_steps or env.step_limit or _DEFAULT_STEP_CAP
        return EvalSettings(cap, options.deterministic, eval_epsilon, options.use_masking)


class EpisodeRunner(Protocol):
    """An evaluation env, and the policy that plays in it."""

    policy: Policy

    def play(
        self, seed: int, exploration: Exploration, settings: EvalSettings, poll: Callable[[], None]
    ) -> tuple[Episode, bool]:
        """One episode, and whether it ended by itself. `poll` may raise to abandon it."""

    def close(self) -> None: ...


class PythonRunner:
    """`recipe` is the evaluation env's, and `seed` is the run's."""

    def __init__(
        self, recipe: Recipe, policy: Policy, seed: int, render_mode: str | None = None
    ) -> None:
        self.policy, self._id = policy, recipe.id
        self.env = CheckedEnv(
            recipe, policy.spaces, derive_seed(seed, "evaluation env"), render_mode
        )
        self._view = View.zeros(policy.spaces, 1)
        self._no_info = dict.fromkeys(recipe.reductions, math.nan)

    def play(
        self, seed: int, exploration: Exploration, settings: EvalSettings, poll: Callable[[], None]
    ) -> tuple[Episode, bool]:
        env, row = self.env, Row(*self._view, 0)
        choose = self._chooser(exploration, settings)
        decode_each = self.policy.spaces.actions.decode_each
        if self.policy.has_users_code:
            choose = functools.partial(_choose_inside, Sandbox(derive_seed(seed, "acting")), choose)
        if env.seat and env.seat.is_team:
            env.seat.opponents = PolicyOpponent(self.policy, settings.deterministic)
        if env.seat:
            env.seat.reports_early_ends = True
        try:
            env.reset(seed)
            row.write(env)
            for time in range(settings.max_steps):
                poll()
                _, _, ended = env.step_into(decode_each(choose(time))[0], row)
                if not env.is_valid:  # a logged row that does not count, so draw another
                    env.reset()
                    row.write(env)
                elif ended:
                    return env.episode, True
        except EndedEarly as ending:
            episode = Episode(float(ending.args[0]), 0).with_info(self._no_info, {})
            episode.game = env.seat.result if env.seat else None
            return episode, True
        except RunError as error:
            raise RunError(f"The evaluation env of {self._id}: {error}.") from None
        if (episode := env.episode).length:
            return episode, False
        return Episode(math.nan, 0).with_info(episode.info, episode.offered), False

    def close(self) -> None:
        self.env.close()

    def _chooser(self, exploration: Exploration, settings: EvalSettings) -> Chooser:
        view = self._view if settings.use_masking else View(self._view.obs, None)
        # The user's learner gets a copy, since it may keep what it is shown.
        return lambda time: exploration.choose(view.copy(), time, settings.deterministic)


def _choose_inside(sandbox: Sandbox, choose: Chooser, time: int) -> np.ndarray:
    with sandbox:
        return choose(time)


def evaluate(
    runner: EpisodeRunner,
    seed: int,
    episodes: int,
    settings: EvalSettings,
    poll: Callable[[], None] = lambda: None,
) -> Evaluation:
    """Episode i gets its env seed and its noise from (seed, i) alone."""
    played, capped = [], 0
    for index in range(episodes):
        episode_seed = derive_seed(seed, "evaluation", index)
        exploration = Exploration(runner.policy, 1, episode_seed, Schedule(settings.epsilon))
        with lingering():
            episode, ended = runner.play(episode_seed, exploration, settings, poll)
        played.append(episode)
        capped += not ended
    rewards, lengths, flags = zip(*played, strict=True)
    reported = any(flag is not None for flag in flags)
    successes = np.array([bool(flag) for flag in flags]) if reported else None
    info = {key: np.array([each.info[key] for each in played]) for key in played[0].info}
    arrays = np.array(rewards), np.array(lengths), successes
    games = tuple(each.game for each in played if each.game)
    return Evaluation(*arrays, capped, info, OfferedKeys(played), games=games)
