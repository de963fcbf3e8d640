"""The process that sends a run's queue of rows to a service, and tries again after an outage.

Its input is a line of settings, and at the end the run's status. Each line of its output is a
warning for the user.
"""

import contextlib
import csv
import itertools
import json
import os
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from rlrun.loggers.base import STEP
from rlrun.loggers.remote import Row, Service, parse_row
from rlrun.runs.directory import RunDirectory
from rlrun.system.children import Lines, take_stdin
from rlrun.system.held import newest
from rlrun.system.lock import one_at_a_time

SUPERSEDED = "superseded"

_SECONDS_BETWEEN_SENDS = 2.0
_ROWS_A_BATCH = 50
_WARNINGS = os.dup(1)  # the pipe to the run, which no helper process inherits


class Sender(ABC):
    """Sends one run's queue, from where it left off."""

    service: ClassVar[Service]

    def __init__(self, directory: Path, settings: dict[str, Any], resumed_at: int) -> None:
        self.has_stale_settings = False  # at the service, which cannot change them
        self._resumed_at = resumed_at  # the last step that was logged before the checkpoint
        self._has_rows_of_a_lost_stretch = False  # which a kill or a failure kept from a checkpoint
        self._history: list[Row] = []  # that a new run at the service has yet to get
        self.directory = directory
        self.settings = settings
        self._queue, self._claim = directory / self.service.queue, directory / self.service.claim
        self._offset = 0
        self._known_step: int | None = None

    @abstractmethod
    def connect(self) -> int:
        """Opens the run at the service. Returns the latest step that it has, or -1."""

    @abstractmethod
    def send_rows(self, rows: list[Row]) -> None: ...

    @abstractmethod
    def end(self, status: str) -> None:
        """Closes the run at the service. `status` is rlrun's, or `killed`."""

    @abstractmethod
    def abandon(self) -> None:
        """Marks the run at the service as superseded, so that `connect` opens a new one."""

    def turn_folder(self) -> Path:
        """The folder whose lock keeps two senders of one run from working at once."""
        return self.directory

    def send(self) -> None:
        if self._known_step is None:
            self._known_step = self.connect()
            self._has_rows_of_a_lost_stretch = self._known_step > self._resumed_at
        if self.has_stale_settings or (self._has_rows_of_a_lost_stretch and self._has_diverged()):
            self.abandon()  # a service cannot forget a point
            self._known_step, self._offset, self._history = None, 0, self._rows_before_the_resume()
            return self.send()
        while rows := self._history[:_ROWS_A_BATCH]:
            self.send_rows(rows)
            self._known_step, self._history = rows[-1].step, self._history[_ROWS_A_BATCH:]
        while lines := self._next_lines():
            # An exact resume repeats the rows after its checkpoint.
            if rows := [r for r in map(parse_row, lines) if r and r.step > self._known_step]:
                self.send_rows(rows)
            self._offset += sum(map(len, lines))

    def finish(self, status: str) -> None:
        self.end(status)
        if not self.is_superseded():
            self._queue.unlink()
            self._claim.unlink()

    def is_superseded(self) -> bool:
        """Whether the run has been resumed, and so has a newer sender."""
        try:
            return self._claim.read_text() != sys.argv[1] or not self._queue.exists()
        except FileNotFoundError:
            return True

    def _next_lines(self) -> list[bytes]:
        """The queue is open only for an instant, since Windows replaces no open file."""
        with self._queue.open("rb") as queue:
            queue.seek(self._offset)
            lines = [s for s in itertools.islice(queue, _ROWS_A_BATCH) if s.endswith(b"\n")]
        return [] if self.is_superseded() else lines

    def _has_diverged(self) -> bool:
        """Whether the resumed run may log other values than it did before."""
        resumes = RunDirectory(self.directory).read_manifest().get("resumes")
        return bool(resumes and (resumes[-1]["differences"] or resumes[-1]["changes"]))

    def _rows_before_the_resume(self) -> list[Row]:
        now = int(1000 * time.time())
        with contextlib.suppress(OSError, ValueError, KeyError):  # the run may have no CSV file
            lines = newest(self.directory / "progress.csv").read_text("utf-8-sig").splitlines()
            rows = [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(lines)]
            return [Row(int(row[STEP]), now, row) for row in rows if row[STEP] <= self._resumed_at]
        return []


def warn(text: str) -> None:
    with contextlib.suppress(OSError):  # the run was killed
        os.write(_WARNINGS, " ".join(text.split()).encode(errors="replace") + b"\n")


def serve(kind: type[Sender]) -> None:
    """The whole life of the process."""
    orders = Lines(os.fdopen(take_stdin(), "rb", buffering=0))
    os.dup2(2, 1)  # the services print links to their runs
    directory, settings, resumed_at = json.loads(orders.next() or "")
    sender = kind(Path(directory), settings, resumed_at)
    with one_at_a_time(sender.turn_folder()):  # a killed run's sender may still be at work
        if not sender.is_superseded():  # or it would mark the resumed run as killed
            _send_until_told(sender, orders)


def _send_until_told(sender: Sender, orders: Lines) -> None:
    service, status, is_down = sender.service, None, False
    while True:
        try:
            sender.send()
            if status:
                return sender.finish(status)
            is_down = False
        except Exception as error:
            if status:
                return warn(
                    f"{service.name} did not get all rows ({error!s:.200}). They are in "
                    f"{service.queue}, and `rlrun resume` sends them."
                )
            if not is_down:
                warn(
                    f"Cannot log to {service.name} ({error!s:.200}). "
                    "The rows wait until it answers."
                )
            is_down = True
        if (order := orders.next(_SECONDS_BETWEEN_SENDS)) is not None:
            status = order.decode().strip() or "killed"
