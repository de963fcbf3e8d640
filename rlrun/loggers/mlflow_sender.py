"""The process that sends a run's queue of rows to MLflow, and tries again after an outage.

Its input is a line of settings, and at the end the run's status. Each line of its output is a
warning for the user.
"""

import contextlib
import itertools
import json
import os
import select
import sys
from pathlib import Path
from typing import Any, BinaryIO

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from rlrun.loggers.base import STEP
from rlrun.loggers.mlflow import QUEUE, parse_row
from rlrun.runs.files import replace_text
from rlrun.runs.lock import one_at_a_time

_SECONDS_BETWEEN_SENDS = 2.0
_ROWS_A_BATCH = 50


class Sender:
    """Sends one run's queue to MLflow, from where it left off."""

    def __init__(self, directory: str, uri: str | None, experiment: str, params: dict[str, str]):
        self._directory, self._uri = Path(directory), uri
        self._experiment, self._params = experiment, params
        self.queue = os.fdopen(int(sys.argv[1]), "rb")  # a resume puts a new file at its path
        self._run_id: str | None = None
        self._offset = 0

    def send(self) -> None:
        if not self._run_id:
            self._connect()
        self.queue.seek(self._offset)
        while lines := [
            s for s in itertools.islice(self.queue, _ROWS_A_BATCH) if s.endswith(b"\n")
        ]:
            # MLflow cannot forget a point, and a resumed run repeats those after its checkpoint.
            rows = [row for row in map(parse_row, lines) if row and row[0] > self._known_step]
            points = [
                Metric(key, value, milliseconds, step)
                for step, milliseconds, values in rows
                for key, value in values.items()
            ]
            if points:
                points.sort(key=lambda point: point.key == STEP)  # last, as it marks a row as sent
                self._client.log_batch(self._run_id, metrics=points, synchronous=True)
            self._offset += sum(map(len, lines))
            self.queue.seek(self._offset)

    def finish(self, status: str) -> None:
        self._client.set_terminated(self._run_id, status)
        if not self.is_superseded():
            (self._directory / QUEUE).unlink()

    def is_superseded(self) -> bool:
        """Whether the run has been resumed, and so has a newer sender."""
        try:
            current = (self._directory / QUEUE).stat()
        except FileNotFoundError:
            return True
        return not os.path.samestat(current, os.fstat(self.queue.fileno()))

    def _connect(self) -> None:
        root = self._directory.parent
        if self._uri and self._uri.startswith("http"):
            turn: Any = contextlib.nullcontext()
        else:
            turn = one_at_a_time(root)  # the jobs of a sweep would each create the store's tables
        with turn:
            if not self._uri:
                os.chdir(root)  # so that no character of the path has to survive in a URL
            self._client = MlflowClient(self._uri or "sqlite:///mlflow.db")
            run_id = self._resumed() or self._created()
        if not self._client.get_run(run_id).data.params:
            params = [Param(key, value) for key, value in self._params.items()]
            self._client.log_batch(run_id, params=params, synchronous=True)
        history = self._client.get_metric_history(run_id, STEP)
        self._known_step = max((point.step for point in history), default=-1)
        self._run_id = run_id

    def _resumed(self) -> str | None:
        """An outage raises, since it must not start a second MLflow run."""
        try:
            run_id = (self._directory / "mlflow_run_id").read_text().strip()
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
        tags, name = {"rlrun.directory": str(self._directory)}, self._directory.name
        run = self._client.create_run(self._experiment_id(), tags=tags, run_name=name)
        replace_text(self._directory / "mlflow_run_id", run.info.run_id + "\n")
        return run.info.run_id

    def _experiment_id(self) -> str:
        """A deleted experiment keeps its name, and takes no runs."""
        name, number = self._experiment, 1
        while (found := self._client.get_experiment_by_name(name)) and (
            found.lifecycle_stage != "active"
        ):
            number += 1
            name = f"{self._experiment}-{number}"
        if number > 1:
            _warn(f"The MLflow experiment {self._experiment} is deleted, so this run is in {name}.")
        return found.experiment_id if found else self._client.create_experiment(name)


def _warn(text: str) -> None:
    with contextlib.suppress(BrokenPipeError):  # the run was killed
        os.write(1, " ".join(text.split()).encode(errors="replace") + b"\n")


def _serve(sender: Sender, orders: BinaryIO) -> None:
    status, is_down = None, False
    while True:
        try:
            sender.send()
            if status:
                return sender.finish(status)
            is_down = False
        except Exception as error:
            if status:
                return _warn(
                    f"MLflow did not get all rows ({error!s:.200}). They are in "
                    f"{QUEUE}, and `rlrun resume` sends them."
                )
            if not is_down:
                _warn(f"Cannot log to MLflow ({error!s:.200}). The rows wait until it answers.")
            is_down = True
        if select.select([orders], [], [], _SECONDS_BETWEEN_SENDS)[0]:
            status = orders.readline().decode().strip() or "KILLED"


def main() -> None:
    orders = os.fdopen(0, "rb", buffering=0)
    sys.stdout = sys.stderr  # MLflow prints links to its runs
    settings = json.loads(orders.readline())
    with one_at_a_time(Path(settings["directory"])):  # a killed run's sender may still be at work
        sender = Sender(**settings)
        if not sender.is_superseded():  # or it would mark the resumed run as killed
            _serve(sender, orders)


if __name__ == "__main__":
    main()
