"""Metrics and parameters in MLflow."""

import os
import re
from dataclasses import dataclass
from typing import Any

from rlrun.errors import require_extra
from rlrun.loggers.base import RunInfo, hyperparameters
from rlrun.loggers.remote import RemoteLogger, Service

MLFLOW = Service(
    name="MLflow",
    queue="mlflow_queue.jsonl",
    sender="rlrun.loggers.mlflow_sender",
    variables={  # the sender tries again by itself
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    },
)


@dataclass(kw_only=True)
class MlflowLogger(RemoteLogger):
    """Logs a run's settings and metrics to MLflow."""

    service = MLFLOW

    tracking_uri: str | None = None  # null: MLFLOW_TRACKING_URI, or else mlflow.db in the root
    experiment: str = "rlrun"

    def __post_init__(self) -> None:
        require_extra("The MLflow logger", "mlflow", "mlflow-skinny sqlalchemy alembic", "mlflow")

    def settings(self, run: RunInfo) -> dict[str, Any]:
        return {
            "uri": self.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI"),
            "experiment": self.experiment,
            "params": {mlflow_key(key): str(v) for key, v in hyperparameters(run.config).items()},
        }


def mlflow_key(name: str) -> str:
    """MLflow refuses a whole batch for one name that is not a plain, relative path."""
    parts = re.sub(r"[^\w./ -]", "_", name)[:240].split("/")
    return "/".join(re.sub(r"^(\.\.?|)$|^\.\.", "_", part) for part in parts)
