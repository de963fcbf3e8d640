"""Truncated quantile critics (Kuznetsov et al., 2020)."""

from dataclasses import dataclass
from typing import Annotated

from rlrun.algos.base.algorithm import unless_bounded_box
from rlrun.algos.base.off_policy import each_value
from rlrun.algos.sac import SAC
from rlrun.core.arguments import CountOrZero, Range
from rlrun.errors import ConfigError
from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import Network, Tensor, ops
from rlrun.nn.networks import Observation
from rlrun.spaces.spaces import Spaces


@dataclass(kw_only=True)
class TQC(SAC):
    """SAC whose critics learn the return's quantiles, and drop the highest from their target."""

    changeable = ("top_quantiles_to_drop_per_net",)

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

    def refusal(self, spaces: Spaces) -> str | None:
        return unless_bounded_box(spaces)

    def make_critics(self, size: int) -> Network:
        critic = self.mlp(self.n_quantiles, extra_inputs=size, hidden=self.critic_hidden)
        return Network(**{f"q{number + 1}": critic for number in range(self.n_critics)})

    def value(self, obs: Observation, action: Tensor) -> Tensor:
        """The mean of all quantiles, with none dropped."""
        return _row_mean(ops.concat(*each_value(self.critics, obs, action)))

    def critic_loss(
        self, batch: Batch[Tensor], next_action: Tensor, next_entropy: Tensor
    ) -> tuple[Tensor, Tensor]:
        pooled = ops.sort(ops.concat(*each_value(self.target_critics, batch.next_obs, next_action)))
        n_kept = pooled.width - self.top_quantiles_to_drop_per_net * self.n_critics
        next_values = ops.columns(pooled, 0, n_kept) + next_entropy
        td_targets = ops.stop_gradient(batch.reward + batch.discount * next_values)

        predicted = each_value(self.critics, batch.obs, batch.action)
        by_critic = ops.concat(*(ops.quantile_huber(each, td_targets) for each in predicted))
        losses = _row_mean(by_critic) / self.n_quantiles
        return ops.mean(losses, batch.weight), losses


def _row_mean(x: Tensor) -> Tensor:
    return ops.sum(x) / x.width
