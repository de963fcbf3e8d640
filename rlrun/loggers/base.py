"""The interface of a logger."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.core.state import flatten

STEP = "time/total_timesteps"
_NOT_HYPERPARAMETERS = ("root", "logger", "python_path", "_target_")


@dataclass(frozen=True)
class RunInfo:
    """What a logger is told of its run."""

    directory: Path
    config: dict[str, Any]
    total_steps: int
    logged_step: int = -1  # on resume, drop what was logged after this step


class Logger:
    """Subclass this, and name the class in `logger.<name>._target_`."""

    def start(self, run: RunInfo) -> None:
        """The run directory now exists. A resumed run starts its loggers again."""

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        """Called at most once for each step, in rising order."""

    def log_video(self, step: int, path: Path) -> None:
        """A callback has filmed the policy. This comes before the `log` of that step."""

    def flush(self) -> None:
        """A checkpoint is about to be written, and a resume will not repeat the rows so far."""

    def close(self, status: str) -> None:
        """The run has ended, however it ended."""


def hyperparameters(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that bear on learning, as flat keys with simple values."""
    return {
        key: value
        if isinstance(value, bool | int | float | str)
        else json.dumps(value, ensure_ascii=False)
        for key, value in flatten(config).items()
        if not set(key.split(".")) & set(_NOT_HYPERPARAMETERS)
    }
