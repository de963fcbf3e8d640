"""Soft actor-critic, with a learned temperature (Haarnoja et al., 2018)."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from rlrun.algos.base import Metrics, ReplayAlgorithm, averaged, unless_bounded_box
from rlrun.arguments import NonNegative, Positive, Range
from rlrun.envs.spaces import Spaces
from rlrun.experience.exploration import OrnsteinUhlenbeck


@dataclass(kw_only=True)
class SAC(ReplayAlgorithm):
    learners: ClassVar[dict[str, Any]] = {
        "torch": "rlrun.backends.torch.sac.SACLearner",
        "fast": "rlrun.backends.fast.sac.SACLearner",
    }

    ent_coef: Literal["auto"] | NonNegative
    ent_coef_init: Positive
    target_entropy: Literal["auto"] | float
    noise_correlation: Annotated[float, Range(0, 0.999)] = 0.0

    def refusal(self, spaces: Spaces) -> str | None:
        return unless_bounded_box(spaces)

    def noise_process(self, shape: tuple[int, int]) -> OrnsteinUhlenbeck | None:
        """It has unit variance from an episode's first step, so each action is still a draw
        from the policy."""
        kept = self.noise_correlation
        return (
            OrnsteinUhlenbeck(shape, kept, (1 - kept**2) ** 0.5, first_kick=1.0) if kept else None
        )

    def entropy_goal(self, action_size: int) -> float:
        return -action_size if self.target_entropy == "auto" else self.target_entropy

    def update(self, before: int, step: int) -> Metrics:
        lr, results = self.learning_rate(step), []
        for _ in range(self.gradient_steps_due(before, step)):
            batch = self.sample()
            noise, next_noise = self.rng.standard_normal((2, *batch.action.shape), np.float32)
            results.append(self.learner.fit(batch, noise, next_noise, lr))
            self.learner.sync_target(self.tau)
            self.n_updates += 1
        return averaged(results) | {"train/learning_rate": lr} if results else {}
