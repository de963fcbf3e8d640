"""Deep Q-learning by quantile regression (Dabney et al., 2018)."""

from dataclasses import dataclass
from typing import Annotated

from rlrun.algos.dqn import DQN
from rlrun.core.arguments import Range
from rlrun.errors import ConfigError
from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import Network, Optimizer, Target, Tensor, ops, traced
from rlrun.nn.networks import Observation
from rlrun.spaces.spaces import Spaces


@dataclass(kw_only=True)
class QRDQN(DQN):
    """Learns the quantiles of each action's return, and takes the action with the best mean."""

    n_quantiles: Annotated[int, Range(1, 1000)]
    dueling: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dueling:
            raise ConfigError("QR-DQN has no dueling head. Drop algo.dueling, or use algo=dqn.")

    def build(self, spaces: Spaces) -> None:
        self.model = Network(q=self.mlp(spaces.actions.counts[0] * self.n_quantiles))
        self.target = Target(self.model)
        self.optimizer = Optimizer(self.model, self.max_grad_norm, eps=0.01 / self.batch_size)

    def q_values(self, network: Network, obs: Observation) -> Tensor:
        return ops.block_sums(network.q(obs), self.n_quantiles) / self.n_quantiles

    @traced
    def gradient_step(self, batch: Batch[Tensor], lr: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the loss, and each transition's own."""
        ranking = self.q_values(self.model if self.double else self.target, batch.next_obs)
        next_action = ops.argmax(ranking, batch.next_mask)
        next_values = ops.take_block(self.target.q(batch.next_obs), next_action, self.n_quantiles)
        td_targets = ops.stop_gradient(batch.reward + batch.discount * next_values)

        quantiles = ops.take_block(self.model.q(batch.obs), batch.action, self.n_quantiles)
        losses = ops.quantile_huber(quantiles, td_targets)
        loss = ops.mean(losses, batch.weight)
        self.optimizer.minimize(loss, lr)
        return loss, losses
