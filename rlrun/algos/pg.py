"""REINFORCE (Williams, 1992) on the discounted reward-to-go.

An episode can be cut by a time limit or by the end of the rollout. With a baseline, the value of
the state at the cut stands in for the missing rewards. Without one, they count as zero.
"""

from dataclasses import dataclass

from rlrun.algos.base import Metrics
from rlrun.algos.on_policy import LEARNERS, OnPolicyAlgorithm


@dataclass(kw_only=True)
class PG(OnPolicyAlgorithm):
    learners = LEARNERS

    baseline: bool
    normalize_returns: bool

    @property
    def has_critic(self) -> bool:
        return self.baseline

    def update(self, before: int, step: int) -> Metrics:
        rollout, lr = self.rollout(gae_lambda=1.0), self.learning_rate(step)
        metrics = self.learner.fit(self.batch(rollout, self.normalize_returns), lr)
        self.n_updates += 1
        return metrics | self.diagnostics(rollout, lr)
