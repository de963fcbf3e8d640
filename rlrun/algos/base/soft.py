"""What SAC, TQC and CrossQ share: a squashed Gaussian policy, and a temperature."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from rlrun.algos.base.algorithm import Metrics, averaged, unless_bounded_box
from rlrun.algos.base.deep import Widths
from rlrun.algos.base.off_policy import OffPolicyAlgorithm, critic_values
from rlrun.core.arguments import CountOrZero, NonNegative, Positive, Range
from rlrun.experience.exploration import OrnsteinUhlenbeck
from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import Network, Optimizer, Parameter, SquashedGaussian, Tensor, ops
from rlrun.nn.graph import Operand
from rlrun.nn.networks import Mlp, Observation, Target
from rlrun.spaces.spaces import Spaces

_LOG_STD_LOW, _LOG_STD_HIGH = -20.0, 2.0


@dataclass(kw_only=True)
class SoftAlgorithm(OffPolicyAlgorithm):
    """Learns a random policy that earns reward and entropy, which the temperature alpha weighs."""

    critic_hidden: Widths | None = None  # null: as `hidden`
    critic_warmup: CountOrZero | None = None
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

    def build_actor(self, actor: Mlp, beta1: float = 0.9) -> None:
        self.model = Network(actor=actor)
        self.actor_optimizer = Optimizer(self.model, self.max_grad_norm, beta1=beta1)
        self.first_model = Target(self.model) if self.critic_warmup else None

    def build_temperature(self) -> None:
        if self.ent_coef == "auto":
            self.temperature = Network(log_alpha=Parameter(initial=math.log(self.ent_coef_init)))
            self.temperature_optimizer = Optimizer(self.temperature)

    def policy(self, obs: Observation, mask: Tensor | None = None) -> Any:
        return self.squashed_gaussian(self.model.actor(obs))

    def squashed_gaussian(self, out: Tensor) -> SquashedGaussian:
        """The policy, from an actor's means and log deviations."""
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

    @abstractmethod
    def learn_from(self, batch: Batch[np.ndarray], step: int, lr: float) -> tuple[Metrics, Any]:
        """One gradient step. Returns the metrics, and each transition's error."""

    def update(self, before: int, step: int) -> Metrics:
        lr, results = self.learning_rate(step), []
        for _ in range(self.gradient_steps_due(before, step)):
            batch = self.sample_batch()
            self.n_updates += 1
            metrics, errors = self.learn_from(batch, step, lr)
            self.report_errors(batch, errors)
            results.append(metrics)
        return averaged(results) | {"train/learning_rate": lr} if results else {}

    def estimated_values(self, rows: np.ndarray) -> np.ndarray:
        return critic_values(self, rows)

    def alpha(self) -> Tensor | float:
        """The temperature as it is now."""
        if self.ent_coef == "auto":
            return ops.stop_gradient(ops.exp(self.temperature.log_alpha()))
        return self.ent_coef

    def entropy_target(self, usual: Operand) -> Operand:
        return usual if self.target_entropy == "auto" else self.target_entropy

    def learn_temperature(self, log_prob: Tensor, target: Operand, lr: Tensor) -> dict[str, Tensor]:
        """The temperature rises while the entropy is below `target`. Returns the metrics."""
        if self.ent_coef != "auto":
            return {}
        loss = -self.temperature.log_alpha() * ops.stop_gradient(ops.mean(log_prob) + target)
        self.temperature_optimizer.minimize(loss, lr)
        return {"train/ent_coef_loss": loss}


def twin_loss(
    batch: Batch[Tensor], values: list[Tensor], next_value: Tensor
) -> tuple[Tensor, Tensor]:
    """The loss of two critics' `values`, and each transition's larger TD error."""
    td_target = ops.stop_gradient(batch.reward + batch.discount * next_value)
    error_1, error_2 = (value - td_target for value in values)
    loss = 0.5 * ops.mean(error_1**2 + error_2**2, batch.weight)
    return loss, ops.maximum(ops.abs(error_1), ops.abs(error_2))
