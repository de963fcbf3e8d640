"""Linear contextual bandits: LinUCB (Li et al., 2010) and LinTS (Agrawal and Goyal, 2013).

Each step is a round of its own: its reward is regressed on its context, and nothing that follows
matters.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

from rlrun.algos.base import Algorithm, Cadence, Metrics
from rlrun.arguments import Count, NonNegative, Positive
from rlrun.envs.observations import Entry
from rlrun.envs.spaces import Spaces

_LEARNERS = {
    "numpy": "rlrun.backends.numpy.ridge.RidgeLearner",
    "fast": "rlrun.backends.fast.ridge.RidgeLearner",
}


@dataclass(kw_only=True)
class LinearBandit(Algorithm):
    is_bandit: ClassVar[bool] = True
    samples: ClassVar[bool]  # whether it draws from the posterior, rather than bounding it

    alpha: NonNegative
    l2: Positive
    intercept: bool
    batch_size: Count

    def refusal(self, spaces: Spaces) -> str | None:
        if spaces.actions.kind != "Discrete":
            return f"it needs Discrete actions, and these are {spaces.actions.kind}"
        item, arms = item_entry(spaces), spaces.actions.counts[0]
        if item and (item.shape[0] != arms or spaces.observations.stack > 1):
            return (
                f"{item.label} must have one row for each of the {arms} actions, and no frame_stack"
            )
        return None

    def model_shape(self, spaces: Spaces) -> tuple[int, int]:
        """How many ridge models there are, and the features of each."""
        width = sum(map(math.prod, spaces.observations.shapes.values()))
        if item := item_entry(spaces):
            user = width - item.width
            return 1, item.shape[1] * (1 + user) + user + self.intercept
        return spaces.actions.counts[0], width + self.intercept

    def cadence(self, n_envs: int) -> Cadence:
        return Cadence(self.batch_size, self.batch_size, "algo.batch_size")

    def update(self, before: int, step: int) -> Metrics:
        buffer, errors = self.buffer, []
        rows = buffer.latest((step - before) // buffer.n_envs).ravel()
        contexts = self.learner.contexts(buffer.observations(rows))
        for index, row in enumerate(rows.tolist()):
            reward, arm = buffer.columns.reward.item(row), buffer.columns.action.item(row)
            if not math.isnan(reward):  # NaN marks a row that the replay of a log rejected
                errors.append(self.learner.fit(contexts[index], arm, reward))
        self.n_updates += len(errors)
        return {"train/loss": sum(e * e for e in errors) / len(errors)} if errors else {}


class LinUCB(LinearBandit):
    """Picks the highest `x' theta + alpha * sqrt(x' A^-1 x)`."""

    learners, samples = _LEARNERS, False


class LinTS(LinearBandit):
    """Picks the highest `x' w`, with w drawn from N(theta, alpha^2 A^-1)."""

    learners, samples = _LEARNERS, True


def item_entry(spaces: Spaces) -> Entry | None:
    """The per-arm features, of shape (candidates, features), if the observation has them."""
    entries = (entry for entry in spaces.observations.flat if entry.kind != "one_hot")
    return next((e for e in entries if e.path == ["item"] and len(e.shape) == 2), None)
