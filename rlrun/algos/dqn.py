"""Deep Q-learning (Mnih et al., 2015).

Options: double Q-learning (van Hasselt et al., 2016), a dueling head (Wang et al., 2016) and
n-step returns.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from rlrun.algos.base import Metrics, ReplayAlgorithm
from rlrun.arguments import Count
from rlrun.envs.spaces import Spaces
from rlrun.schedules import crossings


@dataclass(kw_only=True)
class DQN(ReplayAlgorithm):
    learners: ClassVar[dict[str, Any]] = {
        "torch": "rlrun.backends.torch.dqn.DQNLearner",
        "fast": "rlrun.backends.fast.dqn.DQNLearner",
    }
    epsilon_greedy: ClassVar[bool] = True

    target_update_interval: Count
    double: bool
    dueling: bool

    def refusal(self, spaces: Spaces) -> str | None:
        kind = spaces.actions.kind
        return None if kind == "Discrete" else f"it needs Discrete actions, and these are {kind}"

    def update(self, before: int, step: int) -> Metrics:
        # The online network has not changed since `before`, so syncs that fell due in between
        # can wait until now.
        for _ in range(crossings(before, step, self.target_update_interval)):
            self.learner.sync_target(self.tau)

        count = self.gradient_steps_due(before, step)
        if count == 0:
            return {}
        lr = self.learning_rate(step)
        loss = sum(self.learner.fit(self.sample(), lr) for _ in range(count)) / count
        self.n_updates += count
        return {"train/loss": loss, "train/learning_rate": lr}
