"""REINFORCE (Williams, 1992) on the discounted reward-to-go.

An episode can be cut by a time limit or by the end of the rollout. With a baseline, the value of
the state at the cut stands in for the missing rewards. Without one, they count as zero.
"""

from dataclasses import dataclass

from rlrun.algos.base.algorithm import Metrics
from rlrun.algos.base.on_policy import OnPolicyAlgorithm, PolicyBatch
from rlrun.errors import ConfigError
from rlrun.nn import Tensor, ops, traced


@dataclass(kw_only=True)
class PG(OnPolicyAlgorithm):
    """Makes each action more likely in proportion to the rewards that followed it."""

    baseline: bool
    normalize_returns: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.critic_hidden is not None and not self.baseline:
            raise ConfigError("algo.critic_hidden needs a critic. Add algo.baseline=true.")

    @property
    def has_critic(self) -> bool:
        return self.baseline

    @traced
    def gradient_step(self, batch: PolicyBatch[Tensor], lr: Tensor) -> dict[str, Tensor]:
        policy = self.policy(batch.obs, batch.mask)
        advantage = ops.standardize(batch.advantage) if self.normalize_returns else batch.advantage
        loss = -ops.mean(advantage * policy.log_prob(batch.action))
        entropy_loss = -ops.mean(policy.entropy())
        metrics = {"train/policy_loss": loss, "train/entropy_loss": entropy_loss}
        if self.ent_coef:
            loss += self.ent_coef * entropy_loss
        if self.baseline:
            value_loss = ops.mean((self.values(batch.obs) - batch.returns) ** 2)
            metrics["train/value_loss"] = value_loss
            loss += self.vf_coef * value_loss

        metrics |= self.spread_metrics() | {"train/loss": loss}
        self.optimizer.minimize(loss, lr)
        return metrics

    def update(self, before: int, step: int) -> Metrics:
        lr = self.learning_rate(step)
        rollout = self.rollout(gae_lambda=1.0)
        metrics = self.gradient_step(self.batch(rollout), lr)
        self.n_updates += 1
        return metrics | self.rollout_metrics(rollout, lr)
