"""When a run is evaluated, and how."""

from dataclasses import dataclass

from rlrun.core.arguments import Count
from rlrun.errors import ConfigError
from rlrun.evaluation.episodes import EvalOptions
from rlrun.training.callback import Callback
from rlrun.training.context import Context

USUAL_PERIOD = 10_000


@dataclass(kw_only=True)
class Evaluate(EvalOptions, Callback):
    """Evaluates every so many steps, and at the end. Its keys hold for every `run.evaluate()`."""

    every: Count | None = None  # null: at those multiples of 10,000 that training has paid for
    _ends_first = True

    def __post_init__(self) -> None:
        self._is_spaced, self.every = self.every is None, self.every or USUAL_PERIOD

    def on_step(self, run: Context) -> None:
        if not self._is_spaced or run.is_ending or run.is_evaluation_affordable:
            run.evaluate()

    def on_end(self, run: Context) -> None:
        if run.last_evaluation_step != run.step:
            self.on_step(run)


def require_evaluation(run: Context, needed_by: str) -> None:
    """Refuses a callback that would wait for evaluations in a run that has none."""
    if not run.is_evaluated:
        raise ConfigError(f"callbacks.{needed_by} needs evaluations. Add callbacks.eval=true.")
