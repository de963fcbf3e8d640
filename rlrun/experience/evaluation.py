"""Scores a policy on seeded episodes."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rlrun.envs.checked import CheckedEnv, Episode
from rlrun.envs.recipe import Recipe
from rlrun.envs.vector import View
from rlrun.errors import RunError
from rlrun.experience.exploration import Exploration
from rlrun.isolation.sandbox import Sandbox, lingering
from rlrun.policy import Policy
from rlrun.schedules import Schedule
from rlrun.seeding import derive_seed


@dataclass(frozen=True)
class Evaluation:
    """One entry per episode. A reward is NaN where no row of a replayed log counted."""

    rewards: np.ndarray
    lengths: np.ndarray
    successes: np.ndarray | None  # None if the env never gave info["is_success"]
    capped: int  # episodes that the step cap had to end

    @property
    def mean_reward(self) -> float:
        return float(self._counted.mean()) if len(self._counted) else math.nan

    @property
    def _counted(self) -> np.ndarray:
        return self.rewards[~np.isnan(self.rewards)]

    def cap_notice(self, cap: int) -> str:
        if len(self._counted) < len(self.rewards):
            return (
                f"Only {len(self._counted)} of {len(self.rewards)} evaluation episodes found a row "
                f"that counts within {cap:,} draws, and the score is theirs alone. Raise "
                "callbacks.eval.max_steps, or leave out the rows with the smallest propensity."
            )
        return (
            f"{self.capped} of {len(self.rewards)} evaluation episodes were cut at the cap of "
            f"{cap:,} steps. Change it with callbacks.eval.max_steps or env.max_episode_steps."
        )

    def summary(self) -> dict[str, float]:
        figures = {
            "mean_reward": self.mean_reward,
            "std_reward": float(self._counted.std()) if len(self._counted) else math.nan,
            "mean_ep_length": float(self.lengths.mean()),
            "std_ep_length": float(self.lengths.std()),
        }
        if self.successes is not None:
            figures["success_rate"] = float(self.successes.mean())
        return figures


@dataclass(frozen=True)
class Rules:
    """How evaluation episodes are played."""

    max_steps: int
    deterministic: bool = True
    epsilon: float = 0.0
    use_masking: bool = True


class Player(Protocol):
    policy: Policy

    def play(
        self, seed: int, exploration: Exploration, rules: Rules, poll: Callable[[], None]
    ) -> tuple[Episode, bool]:
        """One episode, and whether it ended by itself. `poll` may raise to abandon it."""

    def close(self) -> None: ...


class PythonPlayer:
    """`recipe` is the evaluation env's, and `seed` is the run's."""

    def __init__(
        self, recipe: Recipe, policy: Policy, seed: int, render_mode: str | None = None
    ) -> None:
        self.policy, self._id = policy, recipe.id
        self._env = CheckedEnv(
            recipe, policy.spaces, derive_seed(seed, "evaluation env"), render_mode
        )

    def play(
        self, seed: int, exploration: Exploration, rules: Rules, poll: Callable[[], None]
    ) -> tuple[Episode, bool]:
        env = self._env
        acting = (
            Sandbox(derive_seed(seed, "acting")) if self.policy.has_users_code else nullcontext()
        )
        try:
            env.reset(seed)
            for time in range(rules.max_steps):
                poll()
                view = View.single(env.obs, env.mask if rules.use_masking else None)
                with acting:
                    actions = exploration.choose(view, time, rules.deterministic)
                reward, _, ended = env.step(actions[0])
                if math.isnan(reward):  # a logged row that does not count, so draw another
                    env.reset()
                elif ended:
                    return env.episode, True
        except RunError as error:
            raise RunError(f"The evaluation env of {self._id}: {error}.") from None
        return env.episode if env.episode.length else Episode(math.nan, 0), False

    def close(self) -> None:
        self._env.close()


def evaluate(
    player: Player, seed: int, episodes: int, rules: Rules, poll: Callable[[], None] = lambda: None
) -> Evaluation:
    """Episode i gets its env seed and its noise from (seed, i) alone."""
    played, capped = [], 0
    for index in range(episodes):
        episode_seed = derive_seed(seed, "evaluation", index)
        exploration = Exploration(player.policy, 1, episode_seed, Schedule(rules.epsilon))
        with lingering():
            episode, ended = player.play(episode_seed, exploration, rules, poll)
        played.append(episode)
        capped += not ended
    rewards, lengths, flags = zip(*played, strict=True)
    reported = any(flag is not None for flag in flags)
    successes = np.array([bool(flag) for flag in flags]) if reported else None
    return Evaluation(np.array(rewards), np.array(lengths), successes, capped)
