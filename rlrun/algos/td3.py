"""Twin delayed deep deterministic policy gradient (Fujimoto et al., 2018)."""

import functools
import operator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from rlrun.algos.base.algorithm import Metrics, averaged, unless_bounded_box
from rlrun.algos.base.deep import Widths
from rlrun.algos.base.off_policy import ReplayAlgorithm, critic_values, each_value
from rlrun.algos.base.warmup import sparing_the_actor
from rlrun.core.arguments import Count, CountOrZero, Fraction, NonNegative, PositiveFraction, Range
from rlrun.experience.exploration import OrnsteinUhlenbeck
from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import Network, NoisyAction, Optimizer, Target, Tensor, ops, traced
from rlrun.nn.networks import Observation
from rlrun.spaces.spaces import Spaces


@dataclass(kw_only=True)
class TD3(ReplayAlgorithm):
    """Learns one action for each observation, and explores by adding noise to it."""

    changeable = ("noise_std",)

    critic_hidden: Widths | None = None  # null: as `hidden`
    critic_warmup: CountOrZero | None = None
    n_critics: Annotated[int, Range(1, 20)] = 2
    policy_delay: Count
    target_policy_noise: NonNegative
    target_noise_clip: NonNegative
    noise_type: Literal["normal", "ornstein-uhlenbeck"]
    noise_std: NonNegative
    noise_theta: Fraction
    noise_dt: PositiveFraction

    def refusal(self, spaces: Spaces) -> str | None:
        return unless_bounded_box(spaces)

    def build(self, spaces: Spaces) -> None:
        size = spaces.actions.size
        critic = self.mlp(1, extra_inputs=size, hidden=self.critic_hidden, sees="all")
        self.model = Network(actor=self.mlp(size))
        self.actor_optimizer = Optimizer(self.model, self.max_grad_norm)
        self.first_model = Target(self.model) if self.critic_warmup else None
        self.critics = Network(**{f"q{number + 1}": critic for number in range(self.n_critics)})
        self.target_actor = Target(self.model)
        self.target_critics = Target(self.critics)
        self.critic_optimizer = Optimizer(self.critics, self.max_grad_norm)

    def policy(self, obs: Observation, mask: Tensor | None) -> NoisyAction:
        return NoisyAction(ops.tanh(self.model.actor(obs)), self.noise_std)

    def noise_process(self, shape: tuple[int, int]) -> OrnsteinUhlenbeck | None:
        if self.noise_type == "normal":
            return None
        return OrnsteinUhlenbeck(shape, 1 - self.noise_theta * self.noise_dt, self.noise_dt**0.5)

    @traced
    def critic_step(self, batch: Batch[Tensor], noise: Tensor, lr: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the loss, and each transition's largest TD error."""
        # Noise on the target's action keeps the actor from exploiting narrow peaks in Q.
        limit = self.target_noise_clip
        smoothing = ops.clip(self.target_policy_noise * noise, -limit, limit)
        next_action = ops.clip(ops.tanh(self.target_actor.actor(batch.next_obs)) + smoothing, -1, 1)
        # The lowest of several estimates offsets the optimism of maximising over a noisy one.
        next_values = each_value(self.target_critics, batch.next_obs, next_action)
        next_value = functools.reduce(ops.minimum, next_values)
        td_target = ops.stop_gradient(batch.reward + batch.discount * next_value)

        errors = [value - td_target for value in each_value(self.critics, batch.obs, batch.action)]
        loss = ops.mean(functools.reduce(operator.add, (each**2 for each in errors)), batch.weight)
        self.critic_optimizer.minimize(loss, lr)
        return loss, functools.reduce(ops.maximum, map(ops.abs, errors))

    @traced
    def actor_step(self, obs: Observation, lr: Tensor) -> Tensor:
        """Moves the actor up the first critic's slope, and the targets along. Returns the loss."""
        loss = -ops.mean(self.critics.q1(obs, ops.tanh(self.model.actor(obs))))
        self.actor_optimizer.minimize(loss, lr)
        self.target_critics.polyak_update(self.tau)
        self.target_actor.polyak_update(self.tau)
        return loss

    def estimated_values(self, rows: np.ndarray) -> np.ndarray:
        return critic_values(self, rows)

    def update(self, before: int, step: int) -> Metrics:
        lr, results = self.learning_rate(step), []
        for _ in range(self.gradient_steps_due(before, step)):
            batch = self.sample_batch()
            noise = self.rng.standard_normal(batch.action.shape, np.float32)
            loss, td_error = self.critic_step(batch, noise, lr)
            self.report_errors(batch, td_error)
            results.append({"train/critic_loss": loss})
            self.n_updates += 1
            if self.n_updates % self.policy_delay == 0:
                actor_step = sparing_the_actor(self, step, batch, self.actor_step)
                results[-1]["train/actor_loss"] = actor_step(batch.obs, lr)
        return averaged(results) | {"train/learning_rate": lr} if results else {}
