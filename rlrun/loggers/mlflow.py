"""Metrics and parameters in MLflow.

The logger only appends rows to a file in the run's directory, and a process of its own sends them.
So a server that is slow or away holds up neither training nor a save, and no row is lost.
"""

import importlib.util
import json
import logging
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.errors import missing_extra
from rlrun.isolation.process import close_in_forks
from rlrun.isolation.targets import build
from rlrun.loggers.base import Logger, RunInfo, hyperparameters
from rlrun.loggers.files import append_to, lines_of, rewrite

log = logging.getLogger(__name__)

QUEUE = "mlflow_queue.jsonl"

_STATUSES = {"finished": "FINISHED", "stopped": "FINISHED", "failed": "FAILED"}
_SECONDS_TO_FINISH, _SECONDS_AFTER_A_SIGNAL = 60.0, 8.0
_SENDER_DEFAULTS = {  # the sender tries again by itself
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}


@dataclass(kw_only=True)
class MlflowLogger(Logger):
    """Logs a run's settings and metrics to MLflow."""

    tracking_uri: str | None = None  # null: MLFLOW_TRACKING_URI, or else mlflow.db in the root
    experiment: str = "rlrun"

    def __post_init__(self) -> None:
        if not importlib.util.find_spec("mlflow"):
            raise missing_extra("The MLflow logger", "mlflow", "mlflow-skinny sqlalchemy alembic")

    def start(self, run: RunInfo) -> None:
        self._queue = run.directory / QUEUE
        # A killed run's sender may still be at work, and a new file tells it to leave the queue.
        rewrite(self._queue, _cut_back, run.logged_step, always=True)
        settings = {
            "directory": str(run.directory.resolve()),
            "uri": self.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI"),
            "experiment": self.experiment,
            "params": {_key(key): str(v) for key, v in hyperparameters(run.config).items()},
        }
        with self._queue.open("rb") as queue:
            self._sender = subprocess.Popen(
                [sys.executable, "-Pm", "rlrun.loggers.mlflow_sender", str(queue.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[queue.fileno()],
                env=_SENDER_DEFAULTS | dict(os.environ),
                start_new_session=True,  # out of the reach of Ctrl-C
                bufsize=0,
            )
        assert self._sender.stdin
        close_in_forks(self._sender.stdin)
        self._tell(json.dumps(settings))
        self._relay = threading.Thread(target=self._relay_warnings, daemon=True)
        self._relay.start()

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        values = {_key(tag): value for tag, value in metrics.items()}
        with append_to(self._queue) as file:
            file.write(json.dumps([step, int(1000 * time.time()), values]) + "\n")

    def close(self, status: str) -> None:
        self._tell(_STATUSES.get(status, "KILLED"))
        assert self._sender.stdin
        self._sender.stdin.close()
        self._relay.join(_SECONDS_AFTER_A_SIGNAL if status == "interrupted" else _SECONDS_TO_FINISH)
        if self._relay.is_alive():
            log.warning("MLflow is slow to answer. Its last rows are sent in the background.")

    def _tell(self, line: str) -> None:
        assert self._sender.stdin
        with suppress(BrokenPipeError):  # the relay reports its death
            self._sender.stdin.write(f"{line}\n".encode())

    def _relay_warnings(self) -> None:
        assert self._sender.stdout
        with self._sender.stdout as lines:
            for line in lines:
                log.warning(line.decode(errors="replace").strip())
        if self._sender.wait():
            log.warning(f"The process that sends to MLflow died. The rows are in {self._queue}.")


def send_waiting_rows(directory: Path, config: dict[str, Any], status: str, step: int) -> None:
    """For a run that ended during an outage."""
    if (directory / QUEUE).is_file() and (spec := config.get("logger", {}).get("mlflow")):
        log.info("Sending the rows that wait for MLflow")
        logger = build(spec)
        logger.start(RunInfo(directory, config, config["total_steps"], step))
        logger.close(status)


def parse_row(line: str | bytes) -> tuple[int, int, dict[str, float]] | None:
    """A line of the queue as its step, its time in milliseconds and its values."""
    try:
        step, milliseconds, values = json.loads(line)
        return int(step), int(milliseconds), dict(values)
    except (ValueError, TypeError):
        return None


def _cut_back(content: bytes, step: int) -> tuple[bytes, bool]:
    rows = [(line, parse_row(line)) for line in lines_of(content)[0]]
    kept = "".join(f"{line}\n" for line, row in rows if row and row[0] <= step)
    return kept.encode(), all(row for _, row in rows)


def _key(name: str) -> str:
    """MLflow refuses a whole batch for one name that is not a plain, relative path."""
    parts = re.sub(r"[^\w./ -]", "_", name)[:240].split("/")
    return "/".join(re.sub(r"^(\.\.?|)$|^\.\.", "_", part) for part in parts)
