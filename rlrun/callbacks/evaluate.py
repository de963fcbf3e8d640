"""When a run is evaluated, and how."""

from dataclasses import dataclass
from typing import Annotated

from rlrun.callbacks.base import Callback, Context
from rlrun.core.arguments import Count, Range
from rlrun.errors import ConfigError


@dataclass(kw_only=True)
class Evaluate(Callback):
    """Evaluates every so many steps, and at the end. Its keys hold for every `run.evaluate()`."""

    every: Count = 10_000
    episodes: Annotated[int, Range(1, 1_000_000)] = 10
    deterministic: bool = True
    use_masking: bool = True
    render: bool = False
    max_steps: Count | None = None  # null: the env's own limit, or else 10,000

    def __post_init__(self) -> None:
        """A subclass may extend this."""

    def on_step(self, run: Context) -> None:
        run.evaluate()

    def on_end(self, run: Context) -> None:
        if run.last_evaluation_step != run.step:
            self.on_step(run)


def require_evaluation(run: Context, needed_by: str) -> None:
    """Refuses a callback that would wait for evaluations in a run that has none."""
    if not run.is_evaluated:
        raise ConfigError(f"callbacks.{needed_by} needs evaluations. Add callbacks.eval=true.")
