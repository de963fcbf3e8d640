"""What the trainer asks of an algorithm, and the settings that several share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from rlrun.arguments import (
    Count,
    CountOrZero,
    Fraction,
    NonNegative,
    Positive,
    PositiveFraction,
    Range,
)
from rlrun.envs.spaces import Spaces
from rlrun.errors import ConfigError
from rlrun.experience.buffer import Buffer, Transitions
from rlrun.experience.exploration import OrnsteinUhlenbeck
from rlrun.schedules import Schedule, Shape, check_ends, crossings
from rlrun.seeding import stream
from rlrun.state import State
from rlrun.targets import Spec

Metrics = dict[str, float]


@dataclass(frozen=True)
class Cadence:
    """All in env steps, summed over envs."""

    period: int  # between calls of `update`
    memory: int  # how many the buffer keeps
    memory_key: str  # the config key that sets `memory`
    random_steps: int = 0  # of uniformly random actions at the start


@dataclass(kw_only=True)
class Algorithm(ABC):
    """The fields are the keys of the `algo` config section."""

    learners: ClassVar[dict[str, Any]]
    """The learner class, or its import path, for each backend that has one."""

    epsilon_greedy: ClassVar[bool] = False

    is_bandit: ClassVar[bool] = False
    """A bandit gets its data in float64, never normalised, and can learn from a replayed log."""

    name: str

    def refusal(self, spaces: Spaces) -> str | None:
        """Why this algorithm cannot take the env, if it cannot."""
        return None

    @abstractmethod
    def cadence(self, n_envs: int) -> Cadence: ...

    def noise_process(self, shape: tuple[int, int]) -> OrnsteinUhlenbeck | None:
        """What correlates the action noise of shape (N, size) over time, if anything does."""
        return None

    def stall(self, horizon: int, total_steps: int) -> str | None:
        """Why the steps beyond the schedules' `horizon` would teach nothing, if so."""
        return None

    def attach(self, learner: Any, buffer: Buffer, seed: int, horizon: int) -> None:
        """Called once, before training. Schedules run over `horizon` env steps."""
        self.learner, self.buffer, self.horizon = learner, buffer, horizon
        self.rng = stream(seed, "learning")
        self.n_updates = 0

    @abstractmethod
    def update(self, before: int, step: int) -> Metrics:
        """Does the learning that fell due in the env steps (before, step], and adds its
        gradient steps to `n_updates`."""

    def state_dict(self) -> State:
        return {"rng": self.rng.bit_generator.state, "n_updates": self.n_updates}

    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state, self.n_updates = state["rng"], state["n_updates"]


@dataclass(kw_only=True)
class DeepAlgorithm(Algorithm):
    """Trains a network with Adam."""

    lr: Positive = 3e-4
    lr_schedule: Shape = "constant"
    lr_final: NonNegative = 0.0
    gamma: Fraction = 0.99
    hidden: list[Annotated[int, Range(1, 65_536)]]
    activation: Literal["relu", "tanh"] = "relu"
    network: Spec | None = None
    max_grad_norm: Positive | None = None

    def __post_init__(self) -> None:
        check_schedule("algo.lr", self.lr_schedule, self.lr_final)

    def stall(self, horizon: int, total_steps: int) -> str | None:
        if self.lr_schedule == "constant" or self.lr_final or horizon >= total_steps:
            return None
        return (
            f"the learning rate is 0 from step {horizon:,} on, so nothing more will be learned. "
            "Set algo.lr_final, or a longer schedule_steps."
        )

    def attach(self, learner: Any, buffer: Buffer, seed: int, horizon: int) -> None:
        super().attach(learner, buffer, seed, horizon)
        self.learning_rate = Schedule(self.lr, self.lr_final, horizon, self.lr_schedule)


@dataclass(kw_only=True)
class ReplayAlgorithm(DeepAlgorithm):
    """Learns from batches drawn at random from past transitions."""

    buffer_size: Count
    batch_size: Count
    learning_starts: CountOrZero
    train_freq: Count
    gradient_steps: Count
    tau: PositiveFraction
    n_steps: Annotated[int, Range(1, 1000)] = 1

    def cadence(self, n_envs: int) -> Cadence:
        return Cadence(self.train_freq, self.buffer_size, "algo.buffer_size", self.learning_starts)

    def gradient_steps_due(self, before: int, step: int) -> int:
        rounds = crossings(max(before, self.learning_starts), step, self.train_freq)
        return rounds * self.gradient_steps

    def sample(self) -> Transitions:
        rows = self.buffer.random_rows(self.rng, self.batch_size)
        return self.buffer.transitions(rows, self.gamma, self.n_steps)


def averaged(results: list[Metrics]) -> Metrics:
    """Each tag's mean, over the results that have it."""
    values: dict[str, list[float]] = {}
    for result in results:
        for tag, value in result.items():
            values.setdefault(tag, []).append(value)
    return {tag: sum(found) / len(found) for tag, found in values.items()}


def check_schedule(key: str, shape: Shape, final: float) -> None:
    check_ends(shape, {f"{key}_final": final})
    if final and shape == "constant":
        raise ConfigError(f"{key}_final needs a schedule. Add {key}_schedule=linear.")


def unless_bounded_box(spaces: Spaces) -> str | None:
    """The refusal of an algorithm that squashes its actions into their bounds."""
    if not spaces.actions.continuous:
        return f"it needs Box actions, and these are {spaces.actions.kind}"
    if unbounded := spaces.actions.unbounded:
        return f"it needs finite action bounds, and dimension {unbounded[0]} has an infinite one"
    return None
