"""Truncated quantile critics (Kuznetsov et al., 2020)."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from rlrun.algos.base.algorithm import Metrics
from rlrun.algos.base.off_policy import each_value
from rlrun.algos.base.soft import SoftAlgorithm
from rlrun.algos.base.warmup import sparing_the_actor
from rlrun.core.arguments import CountOrZero, PositiveFraction, Range
from rlrun.errors import ConfigError
from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import Network, Tensor, ops
from rlrun.nn.networks import Optimizer, Target
from rlrun.nn.tracing import traced
from rlrun.spaces.spaces import Spaces


@dataclass(kw_only=True)
class TQC(SoftAlgorithm):
    """SAC whose critics learn the return's quantiles, and drop the highest from their target."""

    changeable = ("tau", "top_quantiles_to_drop_per_net")

    tau: PositiveFraction
    n_critics: Annotated[int, Range(1, 20)]
    n_quantiles: Annotated[int, Range(1, 1000)]
    top_quantiles_to_drop_per_net: CountOrZero

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            raise ConfigError(
                "algo.top_quantiles_to_drop_per_net must be below algo.n_quantiles, which is "
                f"{self.n_quantiles}."
            )

    def build(self, spaces: Spaces) -> None:
        size = spaces.actions.size
        critic = self.mlp(
            self.n_quantiles, extra_inputs=size, hidden=self.critic_hidden, sees="all"
        )
        self.build_actor(self.mlp(2 * size))
        self.critics = Network(**{f"q{number + 1}": critic for number in range(self.n_critics)})
        self.target_critics = Target(self.critics)
        self.critic_optimizer = Optimizer(self.critics, self.max_grad_norm)
        self.build_temperature()

    @traced
    def gradient_step(
        self, batch: Batch[Tensor], noise: Tensor, next_noise: Tensor, lr: Tensor
    ) -> tuple[dict[str, Any], Tensor]:
        """Returns the metrics, and each transition's loss."""
        policy, next_policy = self.policy(batch.obs), self.policy(batch.next_obs)
        action, log_prob = policy.sample(noise), policy.log_prob_of_sample(noise)
        alpha = self.alpha()
        metrics = self.learn_temperature(log_prob, self.entropy_target(-noise.width), lr)

        ahead = each_value(self.target_critics, batch.next_obs, next_policy.sample(next_noise))
        n_kept = (self.n_quantiles - self.top_quantiles_to_drop_per_net) * self.n_critics
        next_values = ops.columns(ops.sort(ops.concat(*ahead)), 0, n_kept)
        next_values -= alpha * next_policy.log_prob_of_sample(next_noise)
        td_targets = ops.stop_gradient(batch.reward + batch.discount * next_values)
        predicted = each_value(self.critics, batch.obs, batch.action)
        by_critic = ops.concat(*(ops.quantile_huber(each, td_targets) for each in predicted))
        losses = _row_mean(by_critic) / self.n_quantiles
        self.critic_optimizer.minimize(critic_loss := ops.mean(losses, batch.weight), lr)

        # The actor climbs the mean of all quantiles, with none dropped.
        value = _row_mean(ops.concat(*each_value(self.critics, batch.obs, action)))
        self.actor_optimizer.minimize(actor_loss := ops.mean(alpha * log_prob - value), lr)

        self.target_critics.polyak_update(self.tau)
        metrics |= {"train/critic_loss": critic_loss, "train/actor_loss": actor_loss}
        return {**metrics, "train/ent_coef": alpha}, losses

    def learn_from(self, batch: Batch[np.ndarray], step: int, lr: float) -> tuple[Metrics, Any]:
        noises = self.rng.standard_normal((2, *batch.action.shape), np.float32)
        return sparing_the_actor(self, step, batch, self.gradient_step)(batch, *noises, lr)


def _row_mean(x: Tensor) -> Tensor:
    return ops.sum(x) / x.width
