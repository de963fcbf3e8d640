"""Implicit Q-learning (Kostrikov et al., 2021)."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rlrun.algos.base.algorithm import Metrics
from rlrun.algos.base.deep import Widths
from rlrun.algos.base.offline import OfflineAlgorithm
from rlrun.algos.base.soft import twin_loss
from rlrun.core.arguments import NonNegative, Positive, PositiveFraction, Range
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import Network, Optimizer, Target, Tensor, ops, traced
from rlrun.spaces.scalers import Moments
from rlrun.spaces.spaces import Spaces

_ROWS_AT_ONCE = 100_000


@dataclass(kw_only=True)
class IQL(OfflineAlgorithm):
    """Clones the better of the recorded actions. It never values an action that is not recorded."""

    changeable = ("tau", "expectile", "beta", "max_weight")

    critic_hidden: Widths | None = None  # null: as `hidden`
    tau: PositiveFraction
    expectile: Annotated[float, Range(0.5, 0.999)]
    beta: NonNegative
    max_weight: Positive
    standardize_rewards: bool = False

    def refusal(self, spaces: Spaces) -> str | None:
        kind = spaces.actions.kind
        if kind == "Discrete" or spaces.actions.continuous:
            return None
        return f"it needs Box or Discrete actions, and these are {kind}"

    def build(self, spaces: Spaces) -> None:
        super().build(spaces)
        counts, size = spaces.actions.counts, spaces.actions.size
        outputs, inputs = (counts[0], 0) if counts else (1, size)
        critic = self.mlp(outputs, extra_inputs=inputs, hidden=self.critic_hidden, sees="all")
        self.critics = Network(q1=critic, q2=critic)
        self.target_critics = Target(self.critics)
        self.value = Network(v=self.mlp(1, hidden=self.critic_hidden, sees="all"))
        self.critic_optimizer = Optimizer(self.critics, self.max_grad_norm)
        self.value_optimizer = Optimizer(self.value, self.max_grad_norm)

    def _prepare(self, seed: int) -> None:
        super()._prepare(seed)
        self._sampler = self._backend.uniform_sampler()(self.buffer, self.rng)
        self._origin, self._unit = (
            _reward_scale(self.buffer) if self.standardize_rewards else (0.0, 1.0)
        )

    def action_values(self, critics: Network, batch: Batch[Tensor]) -> list[Tensor]:
        """What each critic makes of the recorded actions."""
        if self._actions.counts:
            return [ops.take(q(batch.obs), batch.action) for q in (critics.q1, critics.q2)]
        return [q(batch.obs, batch.action) for q in (critics.q1, critics.q2)]

    @traced
    def gradient_step(self, batch: Batch[Tensor], lr: Tensor) -> dict[str, Tensor]:
        next_value = self.value.v(batch.next_obs)

        # An upper expectile of the recorded actions' values stands in for the best one's.
        action_value = ops.minimum(*self.action_values(self.target_critics, batch))
        advantage = action_value - self.value.v(batch.obs)
        side = ops.where(advantage > 0, self.expectile, 1 - self.expectile)
        value_loss = ops.mean(side * advantage**2)
        self.value_optimizer.minimize(value_loss, lr)

        critic_loss, _ = twin_loss(batch, self.action_values(self.critics, batch), next_value)
        self.critic_optimizer.minimize(critic_loss, lr)
        self.target_critics.polyak_update(self.tau)

        log_weight = ops.minimum(self.beta * advantage, math.log(self.max_weight))
        weight = ops.stop_gradient(ops.exp(log_weight))
        actor_loss = -ops.mean(weight * self.policy(batch.obs, batch.mask).log_prob(batch.action))
        self.actor_optimizer.minimize(actor_loss, lr)
        return {
            "train/value_loss": value_loss,
            "train/critic_loss": critic_loss,
            "train/actor_loss": actor_loss,
        }

    def update(self, before: int, step: int) -> Metrics:
        lr = self.learning_rate(step)
        batch = self._sampler.sample(self.batch_size, self.gamma, 1)
        batch = batch._replace(reward=(batch.reward - self._origin) / self._unit)
        metrics = self.gradient_step(batch, lr)
        self.n_updates += 1
        return metrics | {"train/learning_rate": lr}


def _reward_scale(buffer: Buffer) -> tuple[float, float]:
    """An origin and a unit. Where episodes can end, an offset pays for going on, so it stays."""
    moments, columns = Moments(()), buffer.columns
    for start in range(0, len(buffer), _ROWS_AT_ONCE):
        rows = start + np.flatnonzero(columns.valid[start : len(buffer)][:_ROWS_AT_ONCE])
        if len(rows):
            moments.add(buffer.rewards(rows))
    origin = 0.0 if columns.terminated[: len(buffer)].any() else float(moments.mean)
    return origin, math.sqrt(moments.variance + (moments.mean - origin) ** 2) or 1.0
