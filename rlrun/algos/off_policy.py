"""The base of the algorithms that learn from a replay buffer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from rlrun.algos.base import Cadence
from rlrun.algos.deep import DeepAlgorithm
from rlrun.core.arguments import Count, CountOrZero, PositiveFraction, Range
from rlrun.core.schedules import crossings
from rlrun.core.state import State
from rlrun.experience.buffer import Buffer, Transitions
from rlrun.experience.samplers import Batch, Sampler
from rlrun.nn.learner import GraphLearner

_LONG_RETURN = 20  # a longer one is most likely a setting left over from PPO


@dataclass(kw_only=True)
class ReplayAlgorithm(DeepAlgorithm):
    """Learns from batches that are drawn from past transitions."""

    changeable: ClassVar[Sequence[str]] = ("batch_size", "train_freq", "gradient_steps", "tau")

    buffer_size: Count
    batch_size: Count
    learning_starts: CountOrZero
    train_freq: Count
    gradient_steps: Count
    tau: PositiveFraction
    n_steps: Annotated[int, Range(1, 1000)] = 1

    def gradient_steps_due(self, before: int, step: int) -> int:
        """How many gradient steps the env steps (before, step] have earned."""
        rounds = crossings(max(before, self.learning_starts), step, self.train_freq)
        return rounds * self.gradient_steps

    def sample(self) -> Transitions[np.ndarray]:
        """`batch_size` transitions from the buffer, with returns of `n_steps` steps."""
        return Transitions(*self.sample_batch()[:6])

    def sample_batch(self) -> Batch[np.ndarray]:
        """As `sample`, with the mask, the weights, the rows and the extra columns too."""
        return self._sampler.sample(self.batch_size, self.gamma, self.n_steps)

    def report_errors(self, batch: Batch[np.ndarray], errors: np.ndarray) -> None:
        """Tells the sampler how wrong the values of a batch were. `errors` has shape (B, 1)."""
        self._sampler.report(batch.rows, errors)

    def make_sampler(self) -> Sampler:
        """What picks the transitions of each batch."""
        sampler_class = getattr(self.learner, "uniform_sampler", None) or Sampler
        return sampler_class(self.buffer, self.rng)

    def cadence(self, n_envs: int) -> Cadence:
        return Cadence(self.train_freq, self.buffer_size, "algo.buffer_size", self.learning_starts)

    def first_update_key(self, n_envs: int) -> str:
        return "algo.learning_starts"

    def config_notices(self) -> list[str]:
        if self.n_steps <= _LONG_RETURN:
            return []
        return [
            f"For {self.name}, algo.n_steps={self.n_steps} is how many rewards a target sums, "
            "and not a rollout's length. 1 to 5 is usual"
        ]

    def attach(self, learner: GraphLearner[Any], buffer: Buffer, seed: int, horizon: int) -> None:
        super().attach(learner, buffer, seed, horizon)
        self._sampler = self.make_sampler()

    def state_dict(self) -> State:
        return super().state_dict() | {"sampler": self._sampler.state_dict()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._sampler.load_state_dict(state.get("sampler", {}))
