"""When a run is evaluated, and how."""

from dataclasses import dataclass

from rlrun.core.arguments import Count
from rlrun.errors import ConfigError
from rlrun.evaluation.episodes import EvalOptions
from rlrun.training.callback import Callback
from rlrun.training.context import Context


@dataclass(kw_only=True)
class Evaluate(EvalOptions, Callback):
    """Evaluates every so many steps, and at the end. Its keys hold for every `run.evaluate()`."""

    every: Count = 10_000
    _ends_first = True

    def on_step(self, run: Context) -> None:
        run.evaluate()

    def on_end(self, run: Context) -> None:
        if run.last_evaluation_step != run.step:
            self.on_step(run)


def require_evaluation(run: Context, needed_by: str) -> None:
    """Refuses a callback that would wait for evaluations in a run that has none."""
    if not run.is_evaluated:
        raise ConfigError(f"callbacks.{needed_by} needs evaluations. Add callbacks.eval=true.")
