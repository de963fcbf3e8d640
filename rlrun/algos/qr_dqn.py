"""Deep Q-learning by quantile regression (Dabney et al., 2018)."""

import functools
import operator
from dataclasses import dataclass
from typing import Annotated

from rlrun.algos.dqn import DQN
from rlrun.core.arguments import Range
from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import Network, Optimizer, Target, Tensor, ops, traced
from rlrun.nn.networks import Observation
from rlrun.spaces.spaces import Spaces


@dataclass(kw_only=True)
class QRDQN(DQN):
    """Learns the quantiles of each action's return, and takes the action with the best mean."""

    takes_picks = False

    n_quantiles: Annotated[int, Range(1, 1000)]
    dueling: bool = False

    def build(self, spaces: Spaces) -> None:
        n_blocks = spaces.actions.counts[0] + self.dueling
        self.model = Network(q=self.mlp(n_blocks * self.n_quantiles))
        self.target = Target(self.model)
        self.optimizer = Optimizer(self.model, self.max_grad_norm, eps=0.01 / self.batch_size)

    def quantiles(self, network: Network, obs: Observation) -> Tensor:
        """A block of columns for each action. A dueling head has one more, for the state."""
        out, size = network.q(obs), self.n_quantiles
        if not self.dueling:
            return out
        *advantages, value = (ops.columns(out, at, at + size) for at in range(0, out.width, size))
        base = value - functools.reduce(operator.add, advantages) / len(advantages)
        return ops.concat(*(base + advantage for advantage in advantages))

    def q_values(self, network: Network, obs: Observation) -> Tensor:
        return ops.block_sums(self.quantiles(network, obs), self.n_quantiles) / self.n_quantiles

    @traced
    def gradient_step(self, batch: Batch[Tensor], lr: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the loss, and each transition's own."""
        ranking = self.q_values(self.model if self.double else self.target, batch.next_obs)
        next_action = ops.argmax(ranking, batch.next_mask)
        next_values = ops.take_block(
            self.quantiles(self.target, batch.next_obs), next_action, self.n_quantiles
        )
        td_targets = ops.stop_gradient(batch.reward + batch.discount * next_values)

        quantiles = ops.take_block(
            self.quantiles(self.model, batch.obs), batch.action, self.n_quantiles
        )
        losses = ops.quantile_huber(quantiles, td_targets)
        loss = ops.mean(losses, batch.weight)
        self.optimizer.minimize(loss, lr)
        return loss, losses
