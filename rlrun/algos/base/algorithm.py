"""What the training loop asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from rlrun.backend import Backend
from rlrun.core.seeding import stream
from rlrun.core.state import State
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.buffer.columns import Column
from rlrun.experience.exploration import OrnsteinUhlenbeck
from rlrun.policy import Learner
from rlrun.spaces.spaces import Spaces

Metrics = dict[str, float]
LearnerT = TypeVar("LearnerT", bound=Learner)


@dataclass(frozen=True)
class Cadence:
    """When an algorithm learns and how much it remembers, in env steps summed over all envs."""

    period: int  # between calls of `update`
    memory: int  # how many the buffer keeps
    memory_key: str  # the config key that sets `memory`
    random_steps: int = 0  # of uniformly random actions at the start


@dataclass(kw_only=True)
class Algorithm(ABC, Generic[LearnerT]):
    """The base of all algorithms. Its fields are the keys of the `algo` config section."""

    learners: ClassVar[dict[str, Any]] = {}
    """For an algorithm that is not traced: {"torch": its subclass of `TorchLearner`}."""

    changeable: ClassVar[Sequence[str]] = ()
    """The keys that a resumed run may change, besides those that the base classes list."""

    epsilon_greedy: ClassVar[bool] = False
    """Whether it explores by taking random actions, as often as `callbacks.epsilon` says."""

    takes_mixed_actions: ClassVar[bool] = False
    """Whether its actions may hold both choices and reals, as a Dict or a Tuple can."""

    takes_picks: ClassVar[bool] = False
    """Whether it may be used with `env.picks`, for which its policy must score each item."""

    keeps_budgets: ClassVar[bool] = False
    """Whether it may be used with `env.constraints`, whose prices lower the buffer's rewards."""

    is_bandit: ClassVar[bool] = False
    """A bandit gets its data in float64, never normalised, and can learn from a log."""

    name: str

    @property
    def relabels_goals(self) -> bool:
        """Whether it needs `buffer.goals`, which asks the env for the rewards of other goals."""
        return False

    @property
    def is_traced(self) -> bool:
        """Whether it is written with the ops of `rlrun.nn`."""
        return False

    @property
    def backends(self) -> tuple[str, ...]:
        """Those that it can run on."""
        return ("fast", "torch") if self.is_traced else ("torch",)

    def make_learner(self, backend: Backend, spaces: Spaces, seed: int) -> LearnerT:
        return self.learners["torch"](self, spaces, seed, backend.device)

    @abstractmethod
    def cadence(self, n_envs: int) -> Cadence:
        """How often `update` is called, and how large the buffer is."""

    @abstractmethod
    def update(self, before: int, step: int) -> Metrics:
        """Does the learning that fell due in the env steps (before, step], and adds its
        gradient steps to `n_updates`. Returns what is to be logged."""

    def refusal(self, spaces: Spaces) -> str | None:
        """Returns the reason why this algorithm cannot take the env, or None if it can."""
        return None

    def may_change(self, key: str, old: Any, new: Any) -> bool:
        """Whether a resumed run may change a setting. No saved state may depend on it."""
        patterns = [each for c in type(self).__mro__ for each in vars(c).get("changeable", ())]
        return any(fnmatchcase(key, pattern) for pattern in patterns)

    def bytes_needed(self, spaces: Spaces) -> dict[str, int]:
        """The bytes that it needs besides the buffer, by the config key that asks for them."""
        return {}

    def extra_columns(self, spaces: Spaces) -> dict[str, Column]:
        """What the buffer is to keep for each transition, besides the usual columns."""
        return {}

    def noise_process(self, shape: tuple[int, int]) -> OrnsteinUhlenbeck | None:
        """What correlates the action noise of shape (N, size) over time, if anything does."""
        return None

    def config_notices(self) -> list[str]:
        """Sentences about settings that are allowed, but are most likely mistakes."""
        return []

    def unused_keys(self, keys: Sequence[str], needed: str) -> list[str]:
        """A notice for each of the `keys` that is not at its default, though only the setting
        `needed` would give it an effect."""
        defaults = {field.name: field.default for field in fields(self)}
        changed = [key for key in keys if getattr(self, key) != defaults[key]]
        return [f"algo.{key} has no effect without {needed}" for key in changed]

    def learning_warning(self, step: int) -> str | None:
        """Returns a warning if a run that began at 0 and ended at `step` left something idle."""
        if self.n_updates:
            return None
        return (
            f"Nothing was learned: the run ended at step {step:,}, before its first update. "
            f"Raise total_steps, or lower {self.first_update_key(self.buffer.n_envs)}."
        )

    def estimated_values(self, rows: np.ndarray) -> np.ndarray | None:
        """What it makes of some rows of the buffer, if it bootstraps values that may run away."""
        return None

    def first_update_key(self, n_envs: int) -> str:
        """The config key that decides how long the first update waits."""
        return self.cadence(n_envs).memory_key

    def attach(
        self, learner: LearnerT, backend: Backend, buffer: Buffer, seed: int, horizon: int
    ) -> None:
        """Called once, before training. Schedules run over `horizon` env steps."""
        self.learner = learner
        self._backend = backend
        self.buffer = buffer
        self.horizon = horizon
        self.rng = stream(seed, "learning")
        self.n_updates = 0
        self._prepare(seed)

    def _prepare(self, seed: int) -> None:
        """What a subclass has to do once it is attached."""

    def follow_new_weights(self) -> None:
        """Called when a program has set the policy's weights."""
        if not self.n_updates:
            self.learner.sync_targets()

    @property
    def rows_learned(self) -> int:
        """Roughly how many transitions its gradient steps have gone through."""
        return self.n_updates * (getattr(self, "batch_size", None) or 1)

    def state_dict(self) -> State:
        """What resuming needs besides the learner and the buffer."""
        return {"rng": self.rng.bit_generator.state, "n_updates": self.n_updates}

    def load_state_dict(self, state: State) -> None:
        """The inverse of `state_dict`."""
        self.rng.bit_generator.state = state["rng"]
        self.n_updates = state["n_updates"]


def averaged(results: list[Metrics]) -> Metrics:
    """Each tag's mean, over the results that have it."""
    if len(results) == 1:
        return results[0]
    values: dict[str, list[float]] = {}
    for result in results:
        for tag, value in result.items():
            values.setdefault(tag, []).append(value)
    return {tag: sum(found) / len(found) for tag, found in values.items()}


def unless_discrete(spaces: Spaces) -> str | None:
    """The refusal of an algorithm that values each action."""
    kind = spaces.actions.kind
    return None if kind == "Discrete" else f"it needs Discrete actions, and these are {kind}"


def unless_bounded_box(spaces: Spaces) -> str | None:
    """The refusal of an algorithm that squashes its actions into their bounds."""
    if not spaces.actions.continuous:
        has_parts = spaces.actions.kind in ("Dict", "Tuple")
        found = "have discrete parts" if has_parts else f"are {spaces.actions.kind}"
        return f"it needs Box actions, and these {found}"
    if unbounded := spaces.actions.unbounded:
        return f"it needs finite action bounds, and dimension {unbounded[0]} has an infinite one"
    return None
