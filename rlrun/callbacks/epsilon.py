"""How often an epsilon-greedy algorithm takes a random action."""

from dataclasses import dataclass

from rlrun.core.arguments import Count, Fraction
from rlrun.core.schedules import Schedule, Shape, check_ends
from rlrun.training.callback import Callback


@dataclass(kw_only=True)
class Epsilon(Callback):
    """The schedule of epsilon. Its defaults are also how DQN explores when this callback is off."""

    schedule: Shape = "linear"
    start: Fraction = 1.0
    final: Fraction = 0.05
    decay_steps: Count | None = None  # null: a tenth of total_steps
    eval: Fraction | None = None  # null: 0, or the training value if not deterministic

    def __post_init__(self) -> None:
        ends = {"callbacks.epsilon.start": self.start, "callbacks.epsilon.final": self.final}
        check_ends(self.schedule, ends)

    def over(self, horizon: int) -> Schedule:
        """Epsilon by env step, in a run whose schedules span `horizon` steps."""
        steps = self.decay_steps or max(1, horizon // 10)
        return Schedule(self.start, self.final, steps, self.schedule)
