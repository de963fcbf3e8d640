"""Deep Q-learning (Mnih et al., 2015).

Options: double Q-learning (van Hasselt et al., 2016), a dueling head (Wang et al., 2016) and
n-step returns.
"""

from dataclasses import dataclass

import numpy as np

from rlrun.algos.base.algorithm import Metrics, unless_discrete
from rlrun.algos.base.off_policy import OffPolicyAlgorithm
from rlrun.core.arguments import Count, PositiveFraction
from rlrun.core.schedules import crossings
from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import Greedy, Network, Optimizer, Target, Tensor, ops, traced
from rlrun.nn.networks import Observation
from rlrun.spaces.spaces import Spaces


@dataclass(kw_only=True)
class DQN(OffPolicyAlgorithm):
    """Learns the value of each action, and takes the best one."""

    epsilon_greedy = takes_picks = True
    changeable = ("tau", "target_update_interval")

    _picks = False

    tau: PositiveFraction
    target_update_interval: Count
    double: bool
    dueling: bool

    def refusal(self, spaces: Spaces) -> str | None:
        return unless_discrete(spaces)

    def build(self, spaces: Spaces) -> None:
        self._picks = bool(spaces.picked)
        self.model = Network(
            q=self.mlp(spaces.actions.counts[0] + self.dueling, scores_choices=True)
        )
        self.target = Target(self.model)
        self.optimizer = Optimizer(self.model, self.max_grad_norm)

    def q_values(self, network: Network, obs: Observation) -> Tensor:
        """The value of each action, with shape (B, actions)."""
        out = network.q(obs)
        if not self.dueling:
            return out
        n_actions = out.width - 1
        advantage = ops.columns(out, 0, n_actions)
        value = ops.columns(out, n_actions, out.width)
        if self._picks:  # a mean over the choices would count the empty slots
            return value + advantage
        return value + advantage - ops.sum(advantage) / n_actions

    def policy(self, obs: Observation, mask: Tensor | None) -> Greedy:
        return Greedy(self.q_values(self.model, obs), mask)

    @traced
    def gradient_step(self, batch: Batch[Tensor], lr: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the loss, and each transition's TD error."""
        next_q = self.q_values(self.target, batch.next_obs)
        # Double DQN picks the next action with one network and values it with the other, so
        # that the noise in a value does not also get it picked.
        ranking = self.q_values(self.model, batch.next_obs) if self.double else next_q
        next_value = ops.take(next_q, ops.argmax(ranking, batch.next_mask))
        td_target = ops.stop_gradient(batch.reward + batch.discount * next_value)

        td_error = ops.take(self.q_values(self.model, batch.obs), batch.action) - td_target
        loss = ops.mean(ops.huber(td_error), batch.weight)
        self.optimizer.minimize(loss, lr)
        return loss, td_error

    @traced
    def update_target(self) -> None:
        self.target.polyak_update(self.tau)

    @traced
    def all_values(self, obs: Observation) -> Tensor:
        return self.q_values(self.model, obs)

    def estimated_values(self, rows: np.ndarray) -> np.ndarray:
        values = self.all_values(self.buffer.observations(rows))
        return np.take_along_axis(values, self.buffer.actions(rows), axis=1)

    def update(self, before: int, step: int) -> Metrics:
        # The model has not changed since `before`, so the target's updates that fell due in
        # between can wait until now.
        for _ in range(crossings(before, step, self.target_update_interval)):
            self.update_target()

        count = self.gradient_steps_due(before, step)
        if count == 0:
            return {}
        lr = self.learning_rate(step)
        total_loss = 0.0
        for _ in range(count):
            batch = self.sample_batch()
            loss, td_error = self.gradient_step(batch, lr)
            self.report_errors(batch, td_error)
            total_loss += loss
        self.n_updates += count
        return {"train/loss": total_loss / count, "train/learning_rate": lr}
