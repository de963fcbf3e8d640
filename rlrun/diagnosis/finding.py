"""A finding, and what the rules that make one know of a run's set-up."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from rlrun.algos.base.algorithm import Algorithm
from rlrun.envs.checks.inspection import EnvInfo


class Finding(NamedTuple):
    """The message gives the evidence, and then what to try."""

    code: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Setup:
    """`env` is the training env."""

    algorithm: Algorithm[Any]
    env: EnvInfo
    normalizes_obs: bool
    normalizes_reward: bool
    starts_trained: bool  # so that its first steps show nothing of random play

    def setting(self, name: str) -> Any:
        """The value of `algo.NAME`, or None if this algorithm has no such key."""
        return getattr(self.algorithm, name, None)

    @property
    def threshold(self) -> float | None:
        """The score that solves the env, unless something may have changed what it pays."""
        recipe = self.env.recipe
        changes = recipe.kwargs, recipe.eval_kwargs, recipe.test_kwargs, recipe.max_episode_steps
        return self.env.reward_threshold if self.env.is_well_known and not any(changes) else None
