"""Proximal policy optimisation with a clipped ratio (Schulman et al., 2017)."""

import itertools
from dataclasses import dataclass
from typing import Any, Literal

from rlrun.algos.base.algorithm import Metrics, averaged
from rlrun.algos.base.deep import check_schedule
from rlrun.algos.base.on_policy import KEPT_FROM_ACTING, OnPolicyAlgorithm, PolicyBatch
from rlrun.algos.base.warmup import actor_share
from rlrun.core.arguments import Count, CountOrZero, Fraction, NonNegative, Positive
from rlrun.core.schedules import Shape
from rlrun.core.state import State
from rlrun.errors import ConfigError
from rlrun.experience.buffer.columns import Column
from rlrun.nn import Tensor, ops, traced
from rlrun.spaces.masks import USUAL_PLACES
from rlrun.spaces.spaces import Spaces

_KL_MARGIN = 1.5  # an estimate from one minibatch is noisy; Stable-Baselines3 allows the same
_RATE = "train/learning_rate"
_RATE_FACTOR, _LOWEST_RATE, _HIGHEST_RATE = 1.5, 1e-5, 1e-2  # of an adaptive rate, as in rsl_rl


@dataclass(kw_only=True)
class PPO(OnPolicyAlgorithm):
    """Takes many gradient steps on each rollout, and stays near the policy that collected it."""

    changeable = ("batch_size", "n_epochs", "gae_lambda", "clip_range*", "target_kl")
    keeps_budgets = True

    lr_schedule: Literal["constant", "linear", "exponential", "cosine", "adaptive"] = "constant"  # type: ignore[assignment]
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
        if self._is_adaptive and (self.lr_final or not self.target_kl):
            raise ConfigError(
                "algo.lr_schedule=adaptive needs algo.target_kl, as in 0.01, and no algo.lr_final."
            )

    @property
    def _is_adaptive(self) -> bool:
        return self.lr_schedule == "adaptive"

    def _prepare(self, seed: int) -> None:
        super()._prepare(seed)
        if self._is_adaptive:
            self._rate_factor: Any = 1.0  # times `lr`, so that a resume may change that

    def refusal(self, spaces: Spaces) -> str | None:
        if self.require_mask and not spaces.mask:
            return f"it needs an action mask, in {USUAL_PLACES} or where env.mask says"
        return super().refusal(spaces)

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
        adapts: bool = False,
    ) -> tuple[dict[str, Tensor], Tensor | float]:
        """Returns the metrics, and whether the policy was near enough to take the step. If the
        rate `adapts`, the metrics have the one that was used."""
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
        if adapts:
            metrics[_RATE] = lr = self._adapted(lr, approx_kl)
        limit = None if self._is_adaptive else self.target_kl
        is_near = approx_kl <= _KL_MARGIN * limit if limit else 1.0
        self.optimizer.minimize(loss, lr, only_if=is_near)
        return metrics, is_near

    def update(self, before: int, step: int) -> Metrics:
        lr = self.learning_rate(step)
        if not (share := actor_share(step, self.critic_warmup)):
            return self.warm_up_critic(self.batch_size, self.n_epochs, lr)
        base_rate = lr = lr * share
        clip_schedule = self._schedule(
            self.clip_range, self.clip_range_final, self.clip_range_schedule
        )
        clip_range = clip_schedule(step)
        rollout = self.rollout(self.gae_lambda, with_log_probs=True)

        results: list[Metrics] = []
        epochs = (self.minibatches(rollout, self.batch_size) for _ in range(self.n_epochs))
        for picked, batch in itertools.chain.from_iterable(epochs):
            lr = base_rate * self._rate_factor if self._is_adaptive else lr
            adapts = self._is_adaptive and bool(results)  # the first step is from the old policy
            metrics, has_stepped = self.gradient_step(
                batch, rollout.log_prob[picked], rollout.value[picked], clip_range, lr, adapts
            )
            if adapts:
                self._rate_factor = metrics.pop(_RATE) / base_rate
            results.append(metrics)
            if not has_stepped:
                break
            self.n_updates += 1

        metrics = averaged(results) | {"train/clip_range": clip_range}
        if self.clip_range_vf:
            metrics["train/clip_range_vf"] = self.clip_range_vf
        lr = base_rate * self._rate_factor if self._is_adaptive else lr
        return metrics | self.rollout_metrics(rollout, lr)

    def state_dict(self) -> State:
        own = {"rate_factor": float(self._rate_factor)} if self._is_adaptive else {}
        return super().state_dict() | own

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if self._is_adaptive:
            self._rate_factor = state.get("rate_factor", 1.0)  # a resume may have turned it on

    def _adapted(self, lr: Tensor, kl: Tensor) -> Tensor:
        assert self.target_kl
        lr = ops.where(kl < self.target_kl / 2, lr * _RATE_FACTOR, lr)
        lr = ops.where(kl > self.target_kl * 2, lr / _RATE_FACTOR, lr)
        return ops.clip(lr, _LOWEST_RATE, _HIGHEST_RATE)
