"""Keeps a run's directory true to the run: config.yaml, run.json and the last checkpoint."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.core.state import State
from rlrun.envs.making.data_files import forget_rewritten
from rlrun.errors import summary
from rlrun.runs.directory import RunDirectory
from rlrun.system.lock import RunLock

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_MANIFESTS = 2.0


@dataclass(frozen=True)
class RunHandle:
    """A run directory that this process holds."""

    path: Path  # as the user gave it
    lock: RunLock
    config: dict[str, Any]
    machine: dict[str, Any]  # what must be the same for a resumed run to be exact
    facts: dict[str, Any]  # the rest of run.json
    checkpoint_step: int | None = None
    ended_as: str | None = None  # the status of a run that is left as it is, unless it trains again


class RunWriter:
    """Writes the files. `progress` gives the figures of run.json that change as the run goes on."""

    def __init__(self, handle: RunHandle, progress: Callable[[], dict[str, Any]]) -> None:
        self.handle = handle
        self._progress = progress
        self.checkpoint_step = handle.checkpoint_step
        # Absolute, because the program or the user's code may change the working directory.
        self.directory = RunDirectory(handle.path.absolute())
        self._has_written = False
        self.manifest = self._describe(handle.ended_as or "running")
        if not handle.ended_as:
            self.write_manifest("running")

    def write_checkpoint(self, state: State, keep: int) -> None:
        """Replaces the last checkpoint, and leaves `keep` checkpoints with it."""
        whole = state | {"config": self.handle.config, "machine": self.handle.machine}
        whole["exact"] = self._is_exact()
        self.directory.write_last(whole, self.checkpoint_step, keep)
        is_first = self.checkpoint_step is None
        self.checkpoint_step = state["step"]
        if is_first:  # from here on, a missing checkpoint must not pass for a run that has none
            self.write_manifest("running")

    def extend(self, total_steps: int, horizon: int) -> None:
        self.handle.config.update(total_steps=total_steps, schedule_steps=horizon)
        self.directory.write_config(self.handle.config)

    def note_differences(self, differences: list[str]) -> None:
        """Adds to what keeps the latest resume from being exact."""
        for difference in differences:
            log.warning(f"This resume is not exact: {difference}.")
            self.handle.facts["resumes"][-1]["differences"].append(difference)
            self.handle.facts["exact"] = False
        if differences and self._has_written:
            self.write_manifest("running")

    def note_progress(self) -> None:
        if time.monotonic() - self._written_time > _SECONDS_BETWEEN_MANIFESTS:
            self.write_manifest("running")

    def write_manifest(self, status: str, error: BaseException | None = None) -> None:
        if not self._has_written:
            self.directory.write_config(self.handle.config)
            self._has_written = True
        self.manifest = self._describe(status, error)
        if error:
            self.handle.lock.free_reserve()
        self.directory.write_manifest(self.manifest)
        self._written_time = time.monotonic()

    def _describe(self, status: str, error: BaseException | None = None) -> dict[str, Any]:
        progress = self._progress()
        forget_rewritten(self.handle.facts["data_files"])
        return {
            "status": status,
            **progress,
            "checkpoint_step": self.checkpoint_step,
            "stop_reason": progress["stop_reason"] if status == "stopped" else None,
            "error": summary(error) if error else None,
            **self.handle.machine,
            **self.handle.facts,
            "exact": self._is_exact(),
        }

    def _is_exact(self) -> bool:
        return bool(self.handle.facts["exact"]) and not self.handle.facts["restarts"]
