"""Periodic checkpoints. The trainer writes the final one, with or without this callback."""

from dataclasses import dataclass

from rlrun.arguments import Count, Positive
from rlrun.callbacks.base import Callback, Context
from rlrun.schedules import crossings

_TRAINING_PER_SAVING = 25  # a timed checkpoint waits its turn if it would cost over 4% of the run


@dataclass(kw_only=True)
class Checkpoint(Callback):
    every: Count | None = None
    every_seconds: Positive | None = 120.0
    keep: Count = 1  # `last`, and this many less one of the checkpoints before it

    def setup(self, run: Context) -> None:
        run._shared.checkpoints_kept = self.keep

    def on_start(self, run: Context) -> None:
        self._step, self._seconds = run.step, run.seconds

    def on_step(self, run: Context) -> None:
        shared = run._shared
        affordable = run.seconds - self._seconds >= _TRAINING_PER_SAVING * shared.save_seconds
        if affordable or (self.every and crossings(self._step, run.step, self.every)):
            shared.checkpoint_wanted = True  # written once all callbacks have had their turn
            self._step, self._seconds = run.step, run.seconds
