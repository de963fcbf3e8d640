"""Keeps a run's directory true to the run: config.yaml, run.json and the last checkpoint."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlrun.callbacks.shared import Shared
from rlrun.errors import summary
from rlrun.runs.directory import RunDirectory
from rlrun.runs.lock import RunLock
from rlrun.state import State

_SECONDS_BETWEEN_MANIFESTS = 2.0


@dataclass(frozen=True)
class Home:
    """A run directory that this process holds."""

    directory: RunDirectory
    lock: RunLock
    config: dict[str, Any]
    machine: dict[str, Any]  # what must be the same for a resumed run to be exact
    facts: dict[str, Any]  # the rest of run.json that does not change
    checkpoint_step: int | None = None


class Bookkeeper:
    def __init__(self, home: Home, shared: Shared, n_updates: Callable[[], int]) -> None:
        self.home, self._shared, self._n_updates = home, shared, n_updates
        self._checkpoint_step = home.checkpoint_step
        home.directory.write_config(home.config)
        self.write_manifest("running")

    def save(self, state: Callable[[], State]) -> None:
        began, shared = time.perf_counter(), self._shared
        shared.recorder.flush_all()
        whole = state() | {"config": self.home.config, "machine": self.home.machine}
        self.home.directory.write_last(whole, self._checkpoint_step, shared.checkpoints_kept)
        is_first, self._checkpoint_step = self._checkpoint_step is None, shared.step
        if is_first:  # from here on, a missing checkpoint must not pass for a run that has none
            self.write_manifest("running")
        shared.save_seconds = time.perf_counter() - began

    def extend(self, total_steps: int, horizon: int) -> None:
        self.home.config.update(total_steps=total_steps, schedule_steps=horizon)
        self.home.directory.write_config(self.home.config)

    def note_progress(self) -> None:
        if time.monotonic() - self._written_time > _SECONDS_BETWEEN_MANIFESTS:
            self.write_manifest("running")

    def write_manifest(self, status: str, error: BaseException | None = None) -> None:
        shared = self._shared
        self.manifest = {
            "status": status,
            "step": shared.step,
            "total_steps": shared.total_steps,
            "checkpoint_step": self._checkpoint_step,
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
        self.home.directory.write_manifest(self.manifest)
        self._written_time = time.monotonic()
