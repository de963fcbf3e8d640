"""The base of the loggers that send to a service, such as MLflow or W&B.

The logger only appends rows to a file in the run's directory, and a process of its own sends them.
So a server that is slow or away holds up neither training nor a save, and no row is lost.
"""

import functools
import json
import logging
import os
import secrets
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from rlrun.loggers.base import Logger, RunInfo
from rlrun.loggers.files import rewrite
from rlrun.loggers.json import cut_back
from rlrun.system.children import APART, start_tied
from rlrun.system.files import append_to, replace_text
from rlrun.usercode.targets import build, locate

log = logging.getLogger(__name__)

_SECONDS_TO_FINISH, _SECONDS_AFTER_A_SIGNAL = 60.0, 8.0


class Service(NamedTuple):
    """Where rows are sent, and by which program."""

    name: str
    queue: str  # the name of the file in the run's directory
    sender: str  # the module of the process
    variables: dict[str, str]  # defaults for its environment

    @property
    def claim(self) -> str:
        """The name of the file that says which sender the queue belongs to."""
        return f"{self.queue}.sender"


class Row(NamedTuple):
    """A line of the queue."""

    step: int
    milliseconds: int  # since 1970
    values: dict[str, Any]


class RemoteLogger(Logger, ABC):
    """Starts the sender, and passes on its warnings."""

    service: ClassVar[Service]

    @abstractmethod
    def settings(self, run: RunInfo) -> dict[str, Any]:
        """What the sender needs, as plain values."""

    def start(self, run: RunInfo) -> None:
        self._queue = run.directory / self.service.queue
        # A killed run's sender may still be at work, and a new claim tells it to leave the queue.
        replace_text(run.directory / self.service.claim, token := secrets.token_hex(8))
        cut = functools.partial(cut_back, step_key=0)
        rewrite(self._queue, cut, run.logged_step, may_move=False)
        settings = json.dumps([str(run.directory.resolve()), self.settings(run), run.logged_step])
        self._sender = start_tied(
            [self.service.sender, token],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self.service.variables | dict(os.environ),
            bufsize=0,
            **APART,
        )
        self._tell(settings)
        self._relay = threading.Thread(target=self._relay_warnings, daemon=True)
        self._relay.start()

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        with append_to(self._queue) as file:
            file.write(json.dumps([step, int(1000 * time.time()), metrics]) + "\n")

    def close(self, status: str) -> None:
        self._tell(status)
        assert self._sender.stdin
        self._sender.stdin.close()
        self._relay.join(_SECONDS_AFTER_A_SIGNAL if status == "interrupted" else _SECONDS_TO_FINISH)
        if self._relay.is_alive():
            name = self.service.name
            log.warning(f"{name} is slow to answer. Its last rows are sent in the background.")

    def _tell(self, line: str) -> None:
        assert self._sender.stdin
        with suppress(OSError):  # the relay reports its death
            self._sender.stdin.write(f"{line}\n".encode())

    def _relay_warnings(self) -> None:
        assert self._sender.stdout
        with self._sender.stdout as lines:
            for line in lines:
                log.warning(line.decode(errors="replace").strip())
        if self._sender.wait():
            name = self.service.name
            log.warning(f"The process that sends to {name} died. The rows are in {self._queue}.")


def send_waiting_rows(directory: Path, config: dict[str, Any], status: str, step: int) -> None:
    """For a run that ended during an outage."""
    for spec in config.get("logger", {}).values():
        is_ours = isinstance(spec, dict) and str(spec.get("_target_")).startswith("rlrun.loggers.")
        service = getattr(locate(spec["_target_"]), "service", None) if is_ours else None
        if service and (directory / service.queue).is_file():
            log.info(f"Sending the rows that wait for {service.name}")
            logger = build(spec)
            logger.start(RunInfo(directory, config, config["total_steps"], step))
            logger.close(status)


def parse_row(line: str | bytes) -> Row | None:
    try:
        step, milliseconds, values = json.loads(line)
        return Row(int(step), int(milliseconds), dict(values))
    except (ValueError, TypeError):
        return None
