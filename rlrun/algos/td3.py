"""Twin delayed deep deterministic policy gradient (Fujimoto et al., 2018)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from rlrun.algos.base import Metrics, ReplayAlgorithm, averaged, unless_bounded_box
from rlrun.arguments import Count, Fraction, NonNegative, PositiveFraction
from rlrun.envs.spaces import Spaces
from rlrun.experience.exploration import OrnsteinUhlenbeck


@dataclass(kw_only=True)
class TD3(ReplayAlgorithm):
    learners: ClassVar[dict[str, Any]] = {
        "torch": "rlrun.backends.torch.td3.TD3Learner",
        "fast": "rlrun.backends.fast.td3.TD3Learner",
    }

    policy_delay: Count
    target_policy_noise: NonNegative
    target_noise_clip: NonNegative
    noise_type: Literal["normal", "ornstein-uhlenbeck"]
    noise_std: NonNegative
    noise_theta: Fraction
    noise_dt: PositiveFraction

    def refusal(self, spaces: Spaces) -> str | None:
        return unless_bounded_box(spaces)

    def noise_process(self, shape: tuple[int, int]) -> OrnsteinUhlenbeck | None:
        if self.noise_type == "normal":
            return None
        return OrnsteinUhlenbeck(shape, 1 - self.noise_theta * self.noise_dt, self.noise_dt**0.5)

    def update(self, before: int, step: int) -> Metrics:
        lr, results = self.learning_rate(step), []
        for _ in range(self.gradient_steps_due(before, step)):
            batch = self.sample()
            # Noise on the target's action keeps the actor from exploiting narrow peaks in Q.
            noise = self.target_policy_noise * self.rng.standard_normal(
                batch.action.shape, np.float32
            )
            smoothing = noise.clip(-self.target_noise_clip, self.target_noise_clip)
            results.append({"train/critic_loss": self.learner.fit_critics(batch, smoothing, lr)})
            self.n_updates += 1
            if self.n_updates % self.policy_delay == 0:
                results.append({"train/actor_loss": self.learner.fit_actor(batch.obs, lr)})
                self.learner.sync_target(self.tau)
        return averaged(results) | {"train/learning_rate": lr} if results else {}
