"""A run's config, metrics and videos in Weights & Biases."""

import os
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rlrun.errors import ConfigError, require_extra
from rlrun.loggers.base import RunInfo
from rlrun.loggers.remote import RemoteLogger, Service
from rlrun.runs.directory import RunDirectory

WANDB = Service(
    name="W&B",
    queue="wandb_queue.jsonl",
    sender="rlrun.loggers.wandb_sender",
    variables={"WANDB_ERROR_REPORTING": "false"},
)


@dataclass(kw_only=True)
class WandbLogger(RemoteLogger):
    """Logs to W&B. A key that is null is left to W&B's own environment variables."""

    service = WANDB

    project: str | None = None  # null: WANDB_PROJECT, or else rlrun
    entity: str | None = None
    group: str | None = None  # null: WANDB_RUN_GROUP, or else the sweep that the run is a job of
    tags: list[str] | None = None
    mode: Literal["online", "offline"] | None = None

    def __post_init__(self) -> None:
        require_extra("The W&B logger", "wandb", "wandb", "wandb")
        if self.project and (len(self.project) > 128 or re.search(r"[/\\#?%:]", self.project)):
            raise ConfigError(
                "logger.wandb.project may have 128 characters, and none of / \\ # ? % or :."
            )

    def settings(self, run: RunInfo) -> dict[str, Any]:
        self._directory = run.directory.resolve()
        return {
            "project": self.project or os.environ.get("WANDB_PROJECT") or "rlrun",
            "entity": self.entity,
            "group": self.group or os.environ.get("WANDB_RUN_GROUP") or _sweep_of(self._directory),
            "tags": self.tags,
            "mode": self.mode,
            "config": run.config,
        }

    def log_video(self, step: int, path: Path) -> None:
        """The videos `best_100` and `best_200` are two steps of the panel `video/best`."""
        name = re.sub(r"[^\w-]", "_", re.sub(r"[_-]?\d+$", "", path.stem)) or "policy"
        self.log(step, {f"video/{name}": os.path.relpath(path.resolve(), self._directory)})


def _sweep_of(directory: Path) -> str | None:
    """Every root has a sweep_1, so the name also gets a checksum of the root."""
    sweep = RunDirectory(directory).read_manifest().get("sweep")
    return sweep and f"{sweep}-{zlib.crc32(bytes(directory.parent)):08x}"
