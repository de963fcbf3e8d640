"""Proximal policy optimisation with a clipped ratio (Schulman et al., 2017)."""

import itertools
from dataclasses import dataclass

from rlrun.algos.base.algorithm import Metrics, averaged
from rlrun.algos.base.deep import check_schedule
from rlrun.algos.base.on_policy import KEPT_FROM_ACTING, OnPolicyAlgorithm, PolicyBatch
from rlrun.algos.base.warmup import actor_share
from rlrun.core.arguments import Count, CountOrZero, Fraction, NonNegative, Positive
from rlrun.core.schedules import Shape
from rlrun.experience.buffer.columns import Column
from rlrun.nn import Tensor, ops, traced
from rlrun.spaces.masks import USUAL_PLACES
from rlrun.spaces.spaces import Spaces

_KL_MARGIN = 1.5  # an estimate from one minibatch is noisy; Stable-Baselines3 allows the same


@dataclass(kw_only=True)
class PPO(OnPolicyAlgorithm):
    """Takes many gradient steps on each rollout, and stays near the policy that collected it."""

    changeable = ("batch_size", "n_epochs", "gae_lambda", "clip_range*", "target_kl")

    batch_size: Count
    n_epochs: Count
    gae_lambda: Fraction
    normalize_advantage: bool
    clip_range: Positive
    clip_range_schedule: Shape
    clip_range_final: NonNegative
    clip_range_vf: Positive | None
    target_kl: Positive | None
    require_mask: bool = False
    critic_warmup: CountOrZero | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_schedule("algo.clip_range", self.clip_range_schedule, self.clip_range_final)

    def refusal(self, spaces: Spaces) -> str | None:
        if self.require_mask and not spaces.mask:
            return f"it needs an action mask, in {USUAL_PLACES} or where env.mask says"
        return None

    def extra_columns(self, spaces: Spaces) -> dict[str, Column]:
        """A critic with memory does not run during acting."""
        return dict(KEPT_FROM_ACTING) if self.is_traced and not self.recurrent else {}

    @traced
    def gradient_step(
        self,
        batch: PolicyBatch[Tensor],
        old_log_prob: Tensor,
        old_value: Tensor,
        clip_range: Tensor,
        lr: Tensor,
    ) -> tuple[dict[str, Tensor], Tensor | float]:
        """Returns the metrics, and whether the policy was near enough to take the step."""
        policy = self.policy(batch.obs, batch.mask)
        advantage = (
            ops.standardize(batch.advantage) if self.normalize_advantage else batch.advantage
        )
        log_ratio = policy.log_prob(batch.action) - old_log_prob
        ratio = ops.exp(log_ratio)
        clipped_ratio = ops.clip(ratio, 1 - clip_range, 1 + clip_range)
        # Moving the ratio beyond the clip range earns nothing, but moving it the wrong way costs.
        policy_loss = -ops.mean(ops.minimum(advantage * ratio, advantage * clipped_ratio))

        value = self.values(batch.obs)
        if self.clip_range_vf:
            value = old_value + ops.clip(value - old_value, -self.clip_range_vf, self.clip_range_vf)
        value_loss = ops.mean((value - batch.returns) ** 2)

        entropy_loss = -ops.mean(policy.entropy())
        loss = policy_loss + self.vf_coef * value_loss
        if self.ent_coef:
            loss += self.ent_coef * entropy_loss

        approx_kl = ops.mean(ratio - 1 - log_ratio)
        metrics = self.spread_metrics() | {
            "train/policy_gradient_loss": policy_loss,
            "train/approx_kl": approx_kl,
            "train/clip_fraction": ops.mean(ops.abs(ratio - 1) > clip_range),
            "train/entropy_loss": entropy_loss,
            "train/value_loss": value_loss,
            "train/loss": loss,
        }
        is_near = approx_kl <= _KL_MARGIN * self.target_kl if self.target_kl else 1.0
        self.optimizer.minimize(loss, lr, only_if=is_near)
        return metrics, is_near

    def update(self, before: int, step: int) -> Metrics:
        lr = self.learning_rate(step)
        if not (share := actor_share(step, self.critic_warmup)):
            return self.warm_up_critic(self.batch_size, self.n_epochs, lr)
        lr *= share
        clip_schedule = self._schedule(
            self.clip_range, self.clip_range_final, self.clip_range_schedule
        )
        clip_range = clip_schedule(step)
        rollout = self.rollout(self.gae_lambda, with_log_probs=True)

        results = []
        epochs = (self.minibatches(rollout, self.batch_size) for _ in range(self.n_epochs))
        for picked, batch in itertools.chain.from_iterable(epochs):
            metrics, has_stepped = self.gradient_step(
                batch, rollout.log_prob[picked], rollout.value[picked], clip_range, lr
            )
            results.append(metrics)
            if not has_stepped:
                break
            self.n_updates += 1

        metrics = averaged(results) | {"train/clip_range": clip_range}
        if self.clip_range_vf:
            metrics["train/clip_range_vf"] = self.clip_range_vf
        return metrics | self.rollout_metrics(rollout, lr)
