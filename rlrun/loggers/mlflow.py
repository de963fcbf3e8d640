"""Metrics and parameters in MLflow, through a client, which leaves its active run alone."""

import importlib.util
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.errors import missing_extra
from rlrun.loggers.base import STEP, Logger, RunInfo, hyperparameters
from rlrun.runs.files import replace_text, sqlite_url
from rlrun.runs.lock import one_at_a_time

_STATUSES = {"finished": "FINISHED", "stopped": "FINISHED", "failed": "FAILED"}
_SECONDS_BETWEEN_WRITES = 2.0


@dataclass(kw_only=True)
class MlflowLogger(Logger):
    tracking_uri: str | None = None  # null: MLFLOW_TRACKING_URI, or else mlflow.db in the root
    experiment: str = "rlrun"

    def __post_init__(self) -> None:
        if not importlib.util.find_spec("mlflow"):
            raise missing_extra("The MLflow logger", "mlflow", "mlflow-skinny sqlalchemy alembic")

    def start(self, run: RunInfo) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow import MlflowClient

        root = run.directory.parent.resolve()
        local = sqlite_url(root / "mlflow.db")
        uri = self.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or local
        with one_at_a_time(root):  # the jobs of a sweep would each create the store's tables
            self._client = MlflowClient(uri)
            self._id = self._resumed(run.directory) or self._created(run)
        # MLflow cannot forget a point. A resumed run repeats those after its checkpoint.
        history = self._client.get_metric_history(self._id, STEP)
        self._known_step = max((point.step for point in history), default=-1)
        self._waiting: list[Any] = []
        self._written_at = time.monotonic()

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        from mlflow.entities import Metric

        if step > self._known_step:
            now = int(1000 * time.time())
            self._waiting += [Metric(_key(tag), v, now, step) for tag, v in metrics.items()]
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            self._client.log_batch(self._id, metrics=self._waiting, synchronous=True)
        self._waiting, self._written_at = [], time.monotonic()

    def close(self, status: str) -> None:
        self.flush()
        self._client.set_terminated(self._id, _STATUSES.get(status, "KILLED"))

    def _resumed(self, directory: Path) -> str | None:
        from mlflow.exceptions import MlflowException

        try:
            run_id = (directory / "mlflow_run_id").read_text().strip()
            self._client.update_run(run_id, status="RUNNING")
        except (FileNotFoundError, MlflowException):  # also where it is another store by now
            return None
        return run_id

    def _created(self, run: RunInfo) -> str:
        from mlflow.entities import Param

        client = self._client
        found = client.get_experiment_by_name(self.experiment)
        experiment = found.experiment_id if found else client.create_experiment(self.experiment)
        tags = {"rlrun.directory": str(run.directory.resolve())}
        run_id: str = client.create_run(
            experiment, tags=tags, run_name=run.directory.name
        ).info.run_id
        replace_text(run.directory / "mlflow_run_id", run_id + "\n")
        params = [Param(_key(key), str(v)) for key, v in hyperparameters(run.config).items()]
        client.log_batch(run_id, params=params, synchronous=True)
        return run_id


def _key(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)
