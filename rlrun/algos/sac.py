"""Soft actor-critic, with a learned temperature (Haarnoja et al., 2018)."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from rlrun.algos.base import Metrics, averaged, unless_bounded_box
from rlrun.algos.deep import Widths
from rlrun.algos.off_policy import ReplayAlgorithm
from rlrun.core.arguments import NonNegative, Positive, Range
from rlrun.envs.spaces import Spaces
from rlrun.experience.exploration import OrnsteinUhlenbeck
from rlrun.experience.samplers import Batch
from rlrun.nn import Network, Optimizer, Parameter, SquashedGaussian, Target, Tensor, ops, traced
from rlrun.nn.networks import Observation

_LOG_STD_LOW, _LOG_STD_HIGH = -20.0, 2.0


@dataclass(kw_only=True)
class SAC(ReplayAlgorithm):
    """Learns a random policy that earns reward and entropy, which the temperature alpha weighs."""

    critic_hidden: Widths | None = None  # null: as `hidden`
    ent_coef: Literal["auto"] | NonNegative
    ent_coef_init: Positive
    target_entropy: Literal["auto"] | float
    noise_correlation: Annotated[float, Range(0, 0.999)] = 0.0

    def refusal(self, spaces: Spaces) -> str | None:
        return unless_bounded_box(spaces)

    def may_change(self, key: str, old: Any, new: Any) -> bool:
        if key == "ent_coef":
            return "auto" not in (old, new)  # only a learned temperature is in the checkpoint
        return super().may_change(key, old, new)

    def build(self, spaces: Spaces) -> None:
        size = spaces.actions.size
        critic = self.mlp(1, extra_inputs=size, hidden=self.critic_hidden)
        self.model = Network(actor=self.mlp(2 * size))
        self.critics = Network(q1=critic, q2=critic)
        self.target_critics = Target(self.critics)
        self.actor_optimizer = Optimizer(self.model, self.max_grad_norm)
        self.critic_optimizer = Optimizer(self.critics, self.max_grad_norm)
        if self.ent_coef == "auto":
            self.temperature = Network(log_alpha=Parameter(initial=math.log(self.ent_coef_init)))
            self.temperature_optimizer = Optimizer(self.temperature)

    def policy(self, obs: Observation, mask: Tensor | None = None) -> SquashedGaussian:
        out = self.model.actor(obs)
        size = out.width // 2
        log_std = ops.clip(ops.columns(out, size, out.width), _LOG_STD_LOW, _LOG_STD_HIGH)
        return SquashedGaussian(ops.columns(out, 0, size), log_std)

    def noise_process(self, shape: tuple[int, int]) -> OrnsteinUhlenbeck | None:
        """The noise has unit variance from an episode's first step, so each action is still a
        draw from the policy."""
        if not self.noise_correlation:
            return None
        scale = math.sqrt(1 - self.noise_correlation**2)
        return OrnsteinUhlenbeck(shape, self.noise_correlation, scale, first_noise_scale=1.0)

    @traced
    def gradient_step(
        self, batch: Batch[Tensor], noise: Tensor, next_noise: Tensor, lr: Tensor
    ) -> tuple[dict[str, Any], Tensor]:
        """Returns the metrics, and each transition's larger TD error."""
        policy, next_policy = self.policy(batch.obs), self.policy(batch.next_obs)
        action, log_prob = policy.sample(noise), policy.log_prob_of_sample(noise)
        metrics = {}

        # The temperature rises while the entropy is below its target.
        alpha: Tensor | float
        if self.ent_coef == "auto":
            log_alpha = self.temperature.log_alpha()
            alpha = ops.stop_gradient(ops.exp(log_alpha))
            wanted = -noise.width if self.target_entropy == "auto" else self.target_entropy
            temperature_loss = -log_alpha * ops.stop_gradient(ops.mean(log_prob) + wanted)
            self.temperature_optimizer.minimize(temperature_loss, lr)
            metrics["train/ent_coef_loss"] = temperature_loss
        else:
            alpha = self.ent_coef

        # The critics learn the reward and the entropy that are to come.
        next_q = _lower_value(self.target_critics, batch.next_obs, next_policy.sample(next_noise))
        next_value = next_q - alpha * next_policy.log_prob_of_sample(next_noise)
        td_target = ops.stop_gradient(batch.reward + batch.discount * next_value)
        error_1 = self.critics.q1(batch.obs, batch.action) - td_target
        error_2 = self.critics.q2(batch.obs, batch.action) - td_target
        critic_loss = 0.5 * ops.mean(error_1**2 + error_2**2, batch.weight)
        self.critic_optimizer.minimize(critic_loss, lr)

        # The actor moves towards actions that the new critics value, and keeps its entropy.
        actor_loss = ops.mean(alpha * log_prob - _lower_value(self.critics, batch.obs, action))
        self.actor_optimizer.minimize(actor_loss, lr)

        self.target_critics.polyak_update(self.tau)
        losses = {"train/critic_loss": critic_loss, "train/actor_loss": actor_loss}
        td_error = ops.maximum(ops.abs(error_1), ops.abs(error_2))
        return {**metrics, **losses, "train/ent_coef": alpha}, td_error

    def update(self, before: int, step: int) -> Metrics:
        lr = self.learning_rate(step)
        results = []
        for _ in range(self.gradient_steps_due(before, step)):
            batch = self.sample_batch()
            noise, next_noise = self.rng.standard_normal((2, *batch.action.shape), np.float32)
            metrics, td_error = self.gradient_step(batch, noise, next_noise, lr)
            self.report_errors(batch, td_error)
            results.append(metrics)
        self.n_updates += len(results)
        return averaged(results) | {"train/learning_rate": lr} if results else {}


def _lower_value(critics: Network, obs: Observation, action: Tensor) -> Tensor:
    """The lower of two estimates, which offsets the optimism of maximising over a noisy one."""
    return ops.minimum(critics.q1(obs, action), critics.q2(obs, action))
