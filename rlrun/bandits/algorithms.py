"""Linear contextual bandits: LinUCB (Li et al., 2010) and LinTS (Agrawal and Goyal, 2013).

Each step is a round of its own: its reward is regressed on its context, and nothing that follows
matters.
"""

from dataclasses import dataclass

from rlrun.algos.base.algorithm import Algorithm, Cadence, Metrics, unless_discrete
from rlrun.backend import Backend
from rlrun.bandits.ridge import RidgeLearner, RidgeSettings, item_entry, linear_model_shape
from rlrun.core.arguments import Count
from rlrun.spaces.spaces import Spaces


@dataclass(kw_only=True)
class LinearBandit(RidgeSettings, Algorithm[RidgeLearner]):
    """Fits a ridge regression to the rounds so far, and explores where that is uncertain."""

    is_bandit = True
    changeable = ("alpha",)

    batch_size: Count

    @property
    def backends(self) -> tuple[str, ...]:
        return "fast", "numpy"

    def make_learner(self, backend: Backend, spaces: Spaces, seed: int) -> RidgeLearner:
        if backend.name == "numpy":
            return RidgeLearner(self, spaces)
        from rlrun.bandits.compiled_ridge import CompiledRidgeLearner

        return CompiledRidgeLearner(self, spaces)

    def refusal(self, spaces: Spaces) -> str | None:
        if refusal := unless_discrete(spaces):
            return refusal
        item, arms = item_entry(spaces), spaces.actions.counts[0]
        if item and (item.shape[0] != arms or spaces.observations.stack > 1):
            return (
                f"{item.label} must have one row for each of the {arms} actions, and no frame_stack"
            )
        return None

    def bytes_needed(self, spaces: Spaces) -> dict[str, int]:
        models, size = linear_model_shape(spaces, self.intercept)
        return {"the observation's size": 3 * 8 * models * size**2}  # with the saved copies

    def cadence(self, n_envs: int) -> Cadence:
        return Cadence(self.batch_size, self.batch_size, "algo.batch_size")

    def update(self, before: int, step: int) -> Metrics:
        buffer, errors = self.buffer, []
        rows = buffer.latest((step - before) // buffer.n_envs).ravel()
        contexts = self.learner.contexts(buffer.observations(rows))
        for index, row in enumerate(rows.tolist()):
            if buffer.columns.valid.item(row):
                arm, reward = buffer.columns.action.item(row), buffer.columns.reward.item(row)
                errors.append(self.learner.fit(contexts[index], arm, reward))
        self.n_updates += len(errors)
        return {"train/loss": sum(e * e for e in errors) / len(errors)} if errors else {}


class LinUCB(LinearBandit):
    """Picks the highest `x' theta + alpha * sqrt(x' A^-1 x)`."""

    samples = False


class LinTS(LinearBandit):
    """Picks the highest `x' w`, with w drawn from N(theta, alpha^2 A^-1)."""

    samples = True
