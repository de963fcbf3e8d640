"""Keeps a run's directory true to the run: config.yaml, run.json and the last checkpoint."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.callbacks.shared import Shared
from rlrun.errors import summary
from rlrun.runs.directory import RunDirectory
from rlrun.runs.lock import RunLock
from rlrun.state import State

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_MANIFESTS = 2.0


@dataclass(frozen=True)
class Home:
    """A run directory that this process holds."""

    path: Path  # as the user gave it
    lock: RunLock
    config: dict[str, Any]
    machine: dict[str, Any]  # what must be the same for a resumed run to be exact
    facts: dict[str, Any]  # the rest of run.json
    checkpoint_step: int | None = None


class Bookkeeper:
    def __init__(self, home: Home, shared: Shared, n_updates: Callable[[], int]) -> None:
        self.home, self._shared, self._n_updates = home, shared, n_updates
        self.checkpoint_step = home.checkpoint_step
        # Absolute, because the program or the user's code may change the working directory.
        self.directory = RunDirectory(home.path.absolute())
        self.directory.write_config(home.config)
        self.write_manifest("running")

    def save(self, state: Callable[[], State]) -> None:
        began, shared = time.perf_counter(), self._shared
        shared.recorder.flush()
        whole = state() | {"config": self.home.config, "machine": self.home.machine}
        self.directory.write_last(whole, self.checkpoint_step, shared.checkpoints_kept)
        is_first, self.checkpoint_step = self.checkpoint_step is None, shared.step
        if is_first:  # from here on, a missing checkpoint must not pass for a run that has none
            self.write_manifest("running")
        shared.save_seconds = time.perf_counter() - began

    def extend(self, total_steps: int, horizon: int) -> None:
        self.home.config.update(total_steps=total_steps, schedule_steps=horizon)
        self.directory.write_config(self.home.config)

    def note_differences(self, differences: list[str]) -> None:
        """Adds to what keeps the latest resume from being exact."""
        for difference in differences:
            log.warning(f"This resume is not exact: {difference}.")
            self.home.facts["resumes"][-1]["differences"].append(difference)
            self.home.facts["exact"] = False
        if differences:
            self.write_manifest("running")

    def note_progress(self) -> None:
        if time.monotonic() - self._written_time > _SECONDS_BETWEEN_MANIFESTS:
            self.write_manifest("running")

    def write_manifest(self, status: str, error: BaseException | None = None) -> None:
        shared = self._shared
        self.manifest = {
            "status": status,
            "step": shared.step,
            "total_steps": shared.total_steps,
            "checkpoint_step": self.checkpoint_step,
            "episodes": shared.recorder.n_episodes,
            **({"rows_counted": shared.recorder.n_episodes} if shared.env.replays_log else {}),
            "n_updates": self._n_updates(),
            "train_seconds": round(shared.clock.train_seconds, 4),
            "wall_seconds": round(shared.clock.wall_seconds, 4),
            "best_mean_reward": None,
            "best_step": None,
            **shared.best,
            "stop_reason": shared.stop_reason if status == "stopped" else None,
            "error": summary(error) if error else None,
            **self.home.machine,
            **self.home.facts,
        }
        if error:
            self.home.lock.free_reserve()
        self.directory.write_manifest(self.manifest)
        self._written_time = time.monotonic()
