"""The base of the algorithms that learn from a replay buffer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from rlrun.algos.base.algorithm import Cadence
from rlrun.algos.base.deep import DeepAlgorithm
from rlrun.core.arguments import Count, CountOrZero, Fraction, PositiveFraction, Range
from rlrun.core.schedules import Schedule, crossings
from rlrun.core.state import State
from rlrun.errors import ConfigError
from rlrun.experience.buffer.buffer import Transitions
from rlrun.experience.samplers.hindsight import HindsightSampler, Strategy
from rlrun.experience.samplers.uniform import Batch, Sampler
from rlrun.nn import Network, Tensor, traced
from rlrun.nn.networks import Observation
from rlrun.spaces.spaces import Spaces

_LONG_RETURN = 20  # a longer one is most likely a setting left over from PPO
_KEYS_OF_REPLAY = {
    "prioritized": ("priority_alpha", "priority_beta"),
    "hindsight": ("goal_selection_strategy", "n_sampled_goal"),
}


@dataclass(kw_only=True)
class OffPolicyAlgorithm(DeepAlgorithm):
    """Learns from batches that are drawn from past transitions."""

    changeable: ClassVar[Sequence[str]] = (
        *("batch_size", "train_freq", "gradient_steps"),
        *("priority_beta", "goal_selection_strategy", "n_sampled_goal"),
    )

    buffer_size: Count
    batch_size: Count
    learning_starts: CountOrZero
    train_freq: Count
    gradient_steps: Count
    n_steps: Annotated[int, Range(1, 1000)] = 1
    replay: Literal["uniform", "prioritized", "hindsight"] = "uniform"
    priority_alpha: Fraction = 0.6
    priority_beta: Fraction = 0.4  # at the start; it rises to 1
    goal_selection_strategy: Strategy = "future"
    n_sampled_goal: Count = 4  # relabelled transitions for each real one

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.replay == "hindsight" and self.n_steps > 1:
            raise ConfigError(
                "algo.replay=hindsight needs algo.n_steps=1, since the later actions of a longer "
                "return were aimed at another goal."
            )
        if (
            self.replay != "uniform"
            and type(self).make_sampler is not OffPolicyAlgorithm.make_sampler
        ):
            raise ConfigError(f"{self.name} makes its own sampler. Drop algo.replay={self.replay}.")

    @property
    def relabels_goals(self) -> bool:
        return self.replay == "hindsight"

    @property
    def first_learning_step(self) -> int:
        """Recorded rows count towards `learning_starts`."""
        return max(0, self.learning_starts - self.buffer.n_recorded)

    def gradient_steps_due(self, before: int, step: int) -> int:
        """How many gradient steps the env steps (before, step] have earned."""
        rounds = crossings(max(before, self.first_learning_step), step, self.train_freq)
        return rounds * self.gradient_steps

    def sample(self) -> Transitions[np.ndarray]:
        """`batch_size` transitions from the buffer, with returns of `n_steps` steps."""
        if self.replay == "prioritized":
            raise ConfigError(
                f"For algo.replay=prioritized, {self.name} must draw with sample_batch(), weigh "
                "its loss by batch.weight, and call report_errors."
            )
        return Transitions(*self.sample_batch()[:6])

    def sample_batch(self) -> Batch[np.ndarray]:
        """As `sample`, with the mask, the weights, the rows and the extra columns too."""
        return self._sampler.sample(self.batch_size, self.gamma, self.n_steps)

    def report_errors(self, batch: Batch[np.ndarray], errors: np.ndarray) -> None:
        """Tells the sampler how wrong the values of a batch were. `errors` has shape (B, 1)."""
        self._sampler.report(batch.rows, errors)

    def make_sampler(self) -> Sampler:
        """What picks the transitions of each batch."""
        if self.replay == "hindsight":
            share = self.n_sampled_goal / (self.n_sampled_goal + 1)
            return HindsightSampler(self.buffer, self.rng, self.goal_selection_strategy, share)
        if self.replay == "prioritized":
            beta = Schedule(self.priority_beta, 1.0, self.horizon, "linear")
            return self._backend.prioritized_sampler()(
                self.buffer, self.rng, self.priority_alpha, beta
            )
        return self._backend.uniform_sampler()(self.buffer, self.rng)

    def bytes_needed(self, spaces: Spaces) -> dict[str, int]:
        per_row = {"uniform": 0, "prioritized": 32, "hindsight": 16}[self.replay]
        return super().bytes_needed(spaces) | {"algo.buffer_size": per_row * self.buffer_size}

    def cadence(self, n_envs: int) -> Cadence:
        return Cadence(self.train_freq, self.buffer_size, "algo.buffer_size", self.learning_starts)

    def first_update_key(self, n_envs: int) -> str:
        return "algo.learning_starts"

    def config_notices(self) -> list[str]:
        notices = []
        for replay, keys in _KEYS_OF_REPLAY.items():
            if replay != self.replay:
                notices += self.unused_keys(keys, f"algo.replay={replay}")
        if self.n_steps > _LONG_RETURN:
            notices.append(
                f"For {self.name}, algo.n_steps={self.n_steps} is how many rewards a target sums, "
                "and not a rollout's length. 1 to 5 is usual"
            )
        return notices

    def _prepare(self, seed: int) -> None:
        super()._prepare(seed)
        self._sampler = self.make_sampler()

    def state_dict(self) -> State:
        return super().state_dict() | {"sampler": self._sampler.state_dict()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._sampler.load_state_dict(state["sampler"])


@dataclass(kw_only=True)
class ReplayAlgorithm(OffPolicyAlgorithm):
    """An off-policy algorithm with target networks, which follow at the rate `tau`."""

    changeable: ClassVar[Sequence[str]] = ("tau",)

    tau: PositiveFraction


def each_value(critics: Network, obs: Observation, action: Tensor) -> list[Tensor]:
    """What each part of a network of critics makes of the actions."""
    return [getattr(critics, name)(obs, action) for name in critics.parts]


def critic_values(algorithm: OffPolicyAlgorithm, rows: np.ndarray) -> np.ndarray:
    """What the first of an algorithm's `critics` makes of the actions in some rows."""
    obs, action = algorithm.buffer.observations(rows), algorithm.buffer.actions(rows)
    if algorithm.learner.spaces.actions.continuous:
        return _first_critic(algorithm, obs, action)
    return np.take_along_axis(_first_critic(algorithm, obs), action, axis=1)


@traced
def _first_critic(algorithm: Any, obs: Observation, *action: Tensor) -> Tensor:
    return algorithm.critics.q1(obs, *action)
