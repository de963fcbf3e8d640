"""The process that sends a run's rows to MLflow."""

import contextlib
import os
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from rlrun.loggers.base import STEP
from rlrun.loggers.mlflow import MLFLOW, mlflow_key
from rlrun.loggers.remote import Row
from rlrun.loggers.sending import SUPERSEDED, Sender, serve, warn
from rlrun.system.files import replace_text
from rlrun.system.lock import one_at_a_time

_STATUSES = {"finished": "FINISHED", "stopped": "FINISHED", "failed": "FAILED"}
_LENGTHS = {"total_steps", "schedule_steps"}


class MlflowSender(Sender):
    """`mlflow_run_id` holds the id of the MLflow run."""

    service = MLFLOW

    def send_rows(self, rows: list[Row]) -> None:
        points = [
            Metric(mlflow_key(key), value, milliseconds, step)
            for step, milliseconds, values in rows
            for key, value in values.items()
        ]
        points.sort(key=lambda point: point.key == STEP)  # last, as it marks a row as sent
        self._client.log_batch(self._run_id, metrics=points, synchronous=True)

    def end(self, status: str) -> None:
        self._client.set_terminated(self._run_id, _STATUSES.get(status, "KILLED"))

    def connect(self) -> int:
        uri = self.settings["uri"]
        root = self.directory.parent
        if uri and uri.startswith("http"):
            turn: Any = contextlib.nullcontext()
        else:
            turn = one_at_a_time(root)  # the jobs of a sweep would each create the store's tables
        with turn:
            if not uri:
                os.chdir(root)  # so that no character of the path has to survive in a URL
            self._client = MlflowClient(uri or "sqlite:///mlflow.db")
            run_id = self._resumed() or self._created()
        self._run_id, wanted = run_id, self.settings["params"]
        if not (stored := self._client.get_run(run_id).data.params):
            params = [Param(key, value) for key, value in wanted.items()]
            self._client.log_batch(run_id, params=params, synchronous=True)
        # MLflow lets no parameter change. A longer run is still the same one, so tags tell of it.
        changed = [key for key in wanted if stored.get(key, wanted[key]) != wanted[key]]
        for key in set(changed) & _LENGTHS:
            self._client.set_tag(run_id, f"rlrun.{key}", wanted[key])
        self.has_stale_settings = not set(changed) <= _LENGTHS
        history = self._client.get_metric_history(run_id, STEP)
        return int(max((point.step for point in history), default=-1))

    def abandon(self) -> None:
        self._client.set_tag(self._run_id, f"rlrun.{SUPERSEDED}", "true")
        self.end("killed")
        (self.directory / "mlflow_run_id").unlink()

    def _resumed(self) -> str | None:
        """An outage raises, since it must not start a second MLflow run."""
        try:
            run_id = (self.directory / "mlflow_run_id").read_text().strip()
            if self._client.get_run(run_id).info.lifecycle_stage != "active":
                return None
        except FileNotFoundError:
            return None
        except MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                return None  # it is another store by now
            raise
        self._client.update_run(run_id, status="RUNNING")
        return run_id

    def _created(self) -> str:
        tags, name = {"rlrun.directory": str(self.directory)}, self.directory.name
        run = self._client.create_run(self._experiment_id(), tags=tags, run_name=name)
        replace_text(self.directory / "mlflow_run_id", run.info.run_id + "\n")
        return run.info.run_id

    def _experiment_id(self) -> str:
        """A deleted experiment keeps its name, and takes no runs."""
        wanted = self.settings["experiment"]
        name, number = wanted, 1
        while (found := self._client.get_experiment_by_name(name)) and (
            found.lifecycle_stage != "active"
        ):
            number += 1
            name = f"{wanted}-{number}"
        if number > 1:
            warn(f"The MLflow experiment {wanted} is deleted, so this run is in {name}.")
        return found.experiment_id if found else self._client.create_experiment(name)


if __name__ == "__main__":
    serve(MlflowSender)
