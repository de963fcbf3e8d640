"""CrossQ (Bhatt et al., 2024)."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from rlrun.algos.base.algorithm import Metrics
from rlrun.algos.base.soft import SoftAlgorithm, twin_loss
from rlrun.algos.base.warmup import actor_share, sparing_the_actor
from rlrun.core.arguments import Count, CountOrZero, PositiveFraction, Range
from rlrun.errors import ConfigError
from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import Network, Optimizer, Tensor, ops, traced
from rlrun.nn.networks import BatchRenorm, Observation
from rlrun.nn.renorm_weights import acting_as, is_unfitted
from rlrun.spaces.spaces import Spaces

_TIME_CONSTANTS = 10  # after which the first statistics weigh 5e-5


@dataclass(kw_only=True)
class CrossQ(SoftAlgorithm):
    """SAC with batch renormalisation in place of target networks."""

    policy_delay: Count
    adam_beta1: Annotated[float, Range(0, 0.999)]
    batch_norm_momentum: PositiveFraction
    renorm_warmup_steps: CountOrZero

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size < 2:
            raise ConfigError("CrossQ normalises over a batch. Raise algo.batch_size.")

    def build(self, spaces: Spaces) -> None:
        size = spaces.actions.size
        renorm = BatchRenorm(self.batch_norm_momentum, self.renorm_warmup_steps)
        critic = replace(
            self.mlp(1, extra_inputs=size, hidden=self.critic_hidden, sees="all"), renorm=renorm
        )
        self.build_actor(replace(self.mlp(2 * size), renorm=renorm), self.adam_beta1)
        self.critics = Network(q1=critic, q2=critic)
        self.critic_optimizer = Optimizer(self.critics, self.max_grad_norm, beta1=self.adam_beta1)
        self.build_temperature()
        self._has_statistics = False  # until that is known

    @traced
    def draw(self, obs: Observation, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions, and their log-densities."""
        policy = self.policy(obs)
        return policy.sample(noise), policy.log_prob_of_sample(noise)

    @traced
    def critic_step(
        self, batch: Batch[Tensor], obs: Observation, action: Tensor, log_prob: Tensor, lr: Tensor
    ) -> tuple[dict[str, Any], Tensor]:
        """`obs` and `action` are the batch's, followed by the next ones, and `log_prob` is of the
        next actions. One pass over both keeps the statistics true to both kinds of pair."""
        size = batch.action.shape[0]
        both = [q(obs, action, training=True) for q in (self.critics.q1, self.critics.q2)]
        next_value = ops.rows(ops.minimum(*both), size, 2 * size) - self.alpha() * log_prob
        loss, td_error = twin_loss(batch, [ops.rows(each, 0, size) for each in both], next_value)
        self.critic_optimizer.minimize(loss, lr)
        return {"train/critic_loss": loss, "train/ent_coef": self.alpha()}, td_error

    @traced
    def actor_step(
        self, obs: Observation, noise: Tensor, lr: Tensor, training: bool = True
    ) -> dict[str, Tensor]:
        """The critics judge by their running statistics, and so does the actor unless it is
        `training`. Returns the metrics."""
        policy = self.squashed_gaussian(self.model.actor(obs, training=training))
        action, log_prob = policy.sample(noise), policy.log_prob_of_sample(noise)
        value = ops.minimum(self.critics.q1(obs, action), self.critics.q2(obs, action))
        loss = ops.mean(self.alpha() * log_prob - value)
        self.actor_optimizer.minimize(loss, lr)
        target = self.entropy_target(-noise.width)
        return {"train/actor_loss": loss} | self.learn_temperature(log_prob, target, lr)

    @traced
    def move_statistics(self, obs: Observation) -> Tensor:
        return self.model.actor(obs, training=True)

    def fit_statistics(self) -> None:
        """An actor from an algorithm without these layers has statistics of no data. This fits them
        to the buffer, with gains and biases under which it acts as before."""
        self._has_statistics, first = True, self.learner.weights()
        if not is_unfitted(first):
            return
        for _ in range(math.ceil(_TIME_CONSTANTS / self.batch_norm_momentum)):
            self.move_statistics(self.sample_batch().obs)
            fitted = acting_as(first, self.learner.weights(), self.renorm_warmup_steps + 1)
            self.learner.load_weights(fitted)

    def learn_from(self, batch: Batch[np.ndarray], step: int, lr: float) -> tuple[Metrics, Any]:
        noise, next_noise = self.rng.standard_normal((2, *batch.action.shape), np.float32)
        next_action, log_prob = self.draw(batch.next_obs, next_noise)
        obs = {n: np.concatenate([part, batch.next_obs[n]]) for n, part in batch.obs.items()}
        action = np.concatenate([batch.action, next_action])
        metrics, td_error = self.critic_step(batch, obs, action, log_prob, lr)
        if self.n_updates % self.policy_delay == 0:
            is_free = actor_share(step - self.first_learning_step, self.critic_warmup) == 1
            if is_free and not self._has_statistics:
                self.fit_statistics()
            actor_step = sparing_the_actor(self, step, batch, self.actor_step)
            metrics |= actor_step(batch.obs, noise, lr, is_free)
        return metrics, td_error
