"""Periodic checkpoints. The trainer writes the final one, with or without this callback."""

from dataclasses import dataclass

from rlrun.arguments import Count, Positive
from rlrun.callbacks.base import Callback, Context


@dataclass(kw_only=True)
class Checkpoint(Callback):
    every: Count | None = None
    every_seconds: Positive | None = 120.0

    def on_step(self, run: Context) -> None:
        run._shared.checkpoint_wanted = True  # written once all callbacks have had their turn
