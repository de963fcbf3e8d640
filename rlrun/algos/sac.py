"""Soft actor-critic, with a learned temperature (Haarnoja et al., 2018).

On Discrete actions it takes exact expectations in place of samples (Christodoulou, 2019).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrun.algos.base.algorithm import Metrics, unless_bounded_box
from rlrun.algos.base.off_policy import each_value
from rlrun.algos.base.soft import SoftAlgorithm, twin_loss
from rlrun.algos.base.warmup import sparing_the_actor
from rlrun.core.arguments import PositiveFraction
from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import Categorical, Network, Optimizer, Target, Tensor, ops, traced
from rlrun.nn.networks import Observation
from rlrun.spaces.spaces import Spaces

_ENTROPY_SHARE = 0.89  # of the most that the legal choices allow, as in CleanRL


@dataclass(kw_only=True)
class SAC(SoftAlgorithm):
    """Values actions by the lower of two critics."""

    changeable = ("tau",)
    keeps_budgets = True

    tau: PositiveFraction

    def refusal(self, spaces: Spaces) -> str | None:
        if spaces.actions.kind == "Discrete":
            most = math.log(spaces.actions.counts[0])
            if self.target_entropy != "auto" and not 0 < self.target_entropy < most:
                return f"algo.target_entropy must lie between 0 and {most:.3g} for these choices"
            return "algo.noise_correlation needs Box actions" if self.noise_correlation else None
        refusal = unless_bounded_box(spaces)
        return refusal and refusal.replace("needs Box", "needs Box or Discrete")

    def build(self, spaces: Spaces) -> None:
        self._is_discrete = bool(spaces.actions.counts)
        size = sum(spaces.actions.counts) or spaces.actions.size
        self.build_actor(self.mlp(size if self._is_discrete else 2 * size))
        # The critics take an action of `size` numbers, or give a value for each of `size` choices.
        outputs, inputs = (size, 0) if self._is_discrete else (1, size)
        critic = self.mlp(outputs, extra_inputs=inputs, hidden=self.critic_hidden, sees="all")
        self.critics = Network(q1=critic, q2=critic)
        self.target_critics = Target(self.critics)
        self.critic_optimizer = Optimizer(self.critics, self.max_grad_norm)
        self.build_temperature()

    def policy(self, obs: Observation, mask: Tensor | None = None) -> Any:
        return (
            Categorical(self.model.actor(obs), mask) if self._is_discrete else super().policy(obs)
        )

    @traced
    def gradient_step(
        self, batch: Batch[Tensor], noise: Tensor, next_noise: Tensor, lr: Tensor
    ) -> tuple[dict[str, Any], Tensor]:
        """Returns the metrics, and each transition's TD error."""
        policy, next_policy = self.policy(batch.obs), self.policy(batch.next_obs)
        action, log_prob = policy.sample(noise), policy.log_prob_of_sample(noise)
        alpha = self.alpha()
        metrics = self.learn_temperature(log_prob, self.entropy_target(-noise.width), lr)

        # The critics learn the reward and the entropy that are to come.
        next_value = _lower_value(
            self.target_critics, batch.next_obs, next_policy.sample(next_noise)
        )
        next_value -= alpha * next_policy.log_prob_of_sample(next_noise)
        values = each_value(self.critics, batch.obs, batch.action)
        critic_loss, td_error = twin_loss(batch, values, next_value)
        self.critic_optimizer.minimize(critic_loss, lr)

        # The actor moves towards actions that the new critics value, and keeps its entropy.
        actor_loss = ops.mean(alpha * log_prob - _lower_value(self.critics, batch.obs, action))
        self.actor_optimizer.minimize(actor_loss, lr)

        self.target_critics.polyak_update(self.tau)
        losses = {"train/critic_loss": critic_loss, "train/actor_loss": actor_loss}
        return {**metrics, **losses, "train/ent_coef": alpha}, td_error

    @traced
    def discrete_step(self, batch: Batch[Tensor], lr: Tensor) -> tuple[dict[str, Any], Tensor]:
        """As `gradient_step`, with a sum over the legal choices in place of each sample."""

        def soft_value(critics: Network, obs: Observation, mask: Tensor | None) -> Tensor:
            chances = ops.softmax(self.model.actor(obs), mask)
            entropy = self.policy(obs, mask).entropy()
            return ops.sum(chances * _lower_value(critics, obs)) + alpha * entropy

        alpha, policy = self.alpha(), self.policy(batch.obs, batch.mask)
        n_legal = policy.scores.width if batch.mask is None else ops.sum(batch.mask)
        most = ops.log(n_legal)
        wanted = self.entropy_target(usual := _ENTROPY_SHARE * most)
        target = ops.where(most > wanted, wanted, usual)  # one out of reach would never be met
        metrics = self.learn_temperature(-policy.entropy(), ops.mean(target), lr)

        next_value = soft_value(self.target_critics, batch.next_obs, batch.next_mask)
        values = [ops.take(q(batch.obs), batch.action) for q in (self.critics.q1, self.critics.q2)]
        critic_loss, td_error = twin_loss(batch, values, next_value)
        self.critic_optimizer.minimize(critic_loss, lr)

        actor_loss = -ops.mean(soft_value(self.critics, batch.obs, batch.mask))
        self.actor_optimizer.minimize(actor_loss, lr)

        self.target_critics.polyak_update(self.tau)
        losses = {"train/critic_loss": critic_loss, "train/actor_loss": actor_loss}
        return {**metrics, **losses, "train/ent_coef": alpha}, td_error

    def learn_from(self, batch: Batch[np.ndarray], step: int, lr: float) -> tuple[Metrics, Any]:
        if self._is_discrete:
            return sparing_the_actor(self, step, batch, self.discrete_step)(batch, lr)
        noises = self.rng.standard_normal((2, *batch.action.shape), np.float32)
        return sparing_the_actor(self, step, batch, self.gradient_step)(batch, *noises, lr)


def _lower_value(critics: Network, obs: Observation, *action: Tensor) -> Tensor:
    """The lower of two estimates, which offsets the optimism of maximising over a noisy one."""
    return ops.minimum(critics.q1(obs, *action), critics.q2(obs, *action))
