"""Advantage actor-critic: one gradient step on each rollout (Mnih et al., 2016)."""

from dataclasses import dataclass

from rlrun.algos.base import Metrics
from rlrun.algos.on_policy import LEARNERS, OnPolicyAlgorithm
from rlrun.arguments import Fraction


@dataclass(kw_only=True)
class A2C(OnPolicyAlgorithm):
    learners = LEARNERS

    gae_lambda: Fraction
    normalize_advantage: bool

    def update(self, before: int, step: int) -> Metrics:
        rollout, lr = self.rollout(self.gae_lambda), self.learning_rate(step)
        metrics = self.learner.fit(self.batch(rollout, self.normalize_advantage), lr)
        self.n_updates += 1
        return metrics | self.diagnostics(rollout, lr)
