"""Parallelised Q-network (Gallici et al., 2025)."""

import math
from dataclasses import dataclass

import numpy as np

from rlrun.algos.base.algorithm import Cadence, Metrics, unless_discrete
from rlrun.algos.base.deep import DeepAlgorithm
from rlrun.algos.base.sequences import only_valid
from rlrun.core.arguments import Count, Fraction
from rlrun.nn import Greedy, Network, Optimizer, Tensor, ops, traced
from rlrun.nn.networks import Observation
from rlrun.spaces.spaces import Spaces

_BETA2 = 0.999  # Adam's


@dataclass(kw_only=True)
class PQN(DeepAlgorithm):
    """Q-learning on fresh rollouts. LayerNorm stands in for replay and a target network."""

    epsilon_greedy = takes_picks = True
    changeable = ("batch_size", "n_epochs", "q_lambda")

    n_steps: Count  # per env, in one rollout
    batch_size: Count
    n_epochs: Count
    q_lambda: Fraction

    def refusal(self, spaces: Spaces) -> str | None:
        return unless_discrete(spaces)

    def cadence(self, n_envs: int) -> Cadence:
        return Cadence(self.n_steps * n_envs, self.n_steps * n_envs, "algo.n_steps")

    def build(self, spaces: Spaces) -> None:
        self.model = Network(q=self.mlp(spaces.actions.counts[0], scores_choices=True))
        self.optimizer = Optimizer(self.model, self.max_grad_norm)

    def policy(self, obs: Observation, mask: Tensor | None) -> Greedy:
        return Greedy(self.model.q(obs), mask)

    @traced
    def best_values(self, obs: Observation, mask: Tensor | None) -> Tensor:
        q_values = self.model.q(obs)
        return ops.take(q_values, ops.argmax(q_values, mask))

    @traced
    def gradient_step(self, obs: Observation, action: Tensor, target: Tensor, lr: Tensor) -> Tensor:
        loss = 0.5 * ops.mean((ops.take(self.model.q(obs), action) - target) ** 2)
        self.optimizer.minimize(loss, lr)
        return loss

    def estimated_values(self, rows: np.ndarray) -> np.ndarray:
        return self.best_values(self.buffer.observations(rows), self.buffer.masks(rows))

    def lambda_returns(self, rows: np.ndarray) -> np.ndarray:
        """Peng's Q(lambda) target for each of a rollout's `rows`, which have shape (T, N)."""
        buffer = self.buffer
        parts = [
            self.best_values(buffer.observations(some, True), buffer.masks(some, True))
            for some in self._in_batches(rows.ravel())
        ]
        next_values = np.concatenate(parts).reshape(rows.shape)
        # A lambda-return is an advantage plus a value. Where the shift gives a wrong value, at the
        # start of a rollout or an episode, that value cancels.
        values = np.concatenate([next_values[-1:], next_values[:-1]])
        ends = buffer.columns.terminated.take(rows), buffer.cuts(rows)
        advantages = self._backend.returns().advantages(
            buffer.rewards(rows), values, next_values, *ends, self.gamma, self.q_lambda
        )
        return advantages + values

    def update(self, before: int, step: int) -> Metrics:
        buffer, lr = self.buffer, self.learning_rate(step)
        rows = buffer.latest(self.n_steps)
        targets = self.lambda_returns(rows).ravel()
        steps = only_valid(buffer.columns.valid.take(rows.ravel()), self.rng)
        losses = []
        for _ in range(self.n_epochs):
            for picked in self._in_batches(self.rng.permutation(steps)):
                self.n_updates += 1
                some, rate = rows.take(picked), lr * _rectification(self.n_updates)
                seen = buffer.observations(some), buffer.actions(some)
                losses.append(self.gradient_step(*seen, targets[picked], rate))
        return {"train/loss": sum(losses) / len(losses), "train/learning_rate": lr}

    def _in_batches(self, items: np.ndarray) -> list[np.ndarray]:
        return [items[at : at + self.batch_size] for at in range(0, len(items), self.batch_size)]


def _rectification(step: int) -> float:
    """The factor by which RAdam (Liu et al., 2020) damps Adam while its variances are uncertain.
    RAdam's first five steps use momentum alone, and here they are left out."""
    limit = 2 / (1 - _BETA2) - 1
    length = limit - 2 * step * _BETA2**step / (1 - _BETA2**step)
    if length <= 5:
        return 0.0
    return math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
