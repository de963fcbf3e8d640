"""Advantage actor-critic (Mnih et al., 2016)."""

from dataclasses import dataclass

from rlrun.algos.base.algorithm import Metrics
from rlrun.algos.base.on_policy import OnPolicyAlgorithm, PolicyBatch
from rlrun.algos.base.warmup import actor_share
from rlrun.core.arguments import CountOrZero, Fraction
from rlrun.nn import Tensor, ops, traced


@dataclass(kw_only=True)
class A2C(OnPolicyAlgorithm):
    """Takes one gradient step on each rollout."""

    changeable = ("gae_lambda",)

    gae_lambda: Fraction
    normalize_advantage: bool
    critic_warmup: CountOrZero | None = None

    @traced
    def gradient_step(self, batch: PolicyBatch[Tensor], lr: Tensor) -> dict[str, Tensor]:
        policy = self.policy(batch.obs, batch.mask)
        advantage = (
            ops.standardize(batch.advantage) if self.normalize_advantage else batch.advantage
        )
        policy_loss = -ops.mean(advantage * policy.log_prob(batch.action))
        value_loss = ops.mean((self.values(batch.obs) - batch.returns) ** 2)
        entropy_loss = -ops.mean(policy.entropy())
        loss = policy_loss + self.vf_coef * value_loss
        if self.ent_coef:
            loss += self.ent_coef * entropy_loss

        metrics = self.spread_metrics() | {
            "train/policy_loss": policy_loss,
            "train/entropy_loss": entropy_loss,
            "train/value_loss": value_loss,
            "train/loss": loss,
        }
        self.optimizer.minimize(loss, lr)
        return metrics

    def update(self, before: int, step: int) -> Metrics:
        lr = self.learning_rate(step)
        if not (share := actor_share(step, self.critic_warmup)):
            return self.warm_up_critic(len(self.buffer), n_epochs=1, lr=lr)
        lr *= share
        rollout = self.rollout(self.gae_lambda)
        metrics = self.gradient_step(self.batch(rollout), lr)
        self.n_updates += 1
        return metrics | self.rollout_metrics(rollout, lr)
