"""Periodic checkpoints. The run writes the final one, with or without this callback."""

from dataclasses import dataclass

from rlrun.core.arguments import Count, Positive
from rlrun.core.schedules import crossings
from rlrun.training.callback import Callback
from rlrun.training.context import Context

_TRAINING_PER_SAVING = 25  # a timed checkpoint waits its turn if it would cost over 4% of the run
_FIRST_SECONDS = 5.0


@dataclass(kw_only=True)
class Checkpoint(Callback):
    """Rewrites the last checkpoint every so many steps, or seconds."""

    every: Count | None = None
    every_seconds: Positive | None = 120.0
    keep: Count = 1  # `last`, and this many less one of the checkpoints before it

    def is_due_early(self, seconds: float, saved_seconds: float) -> bool:
        """A young run is saved each time that its age doubles, so a kill costs half at most."""
        is_young = saved_seconds < (self.every_seconds or 0)
        return is_young and seconds >= max(_FIRST_SECONDS, 2 * saved_seconds)

    def on_start(self, run: Context) -> None:
        self._step, self._seconds = run.step, run.seconds

    def on_step(self, run: Context) -> None:
        affordable = run.seconds - self._seconds >= _TRAINING_PER_SAVING * run.checkpoint_seconds
        if affordable or (self.every and crossings(self._step, run.step, self.every)):
            run.save_checkpoint()
            self._step, self._seconds = run.step, run.seconds
