"""Scalars and HParams in one TensorBoard event file, written without torch."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from rlrun.loggers.base import Logger, RunInfo, hyperparameters


class TensorBoardLogger(Logger):
    def start(self, run: RunInfo) -> None:
        earlier = sorted(run.directory.glob("events.out.tfevents.*"))
        # A live server has read what a resume cut. A new file that opens with START, and sorts
        # last, makes it forget those points.
        stamps = [
            int(path.name.split(".")[3]) + 1
            for path in earlier
            if path.name.split(".")[3].isdigit()
        ]
        self._path = run.directory / f"events.out.tfevents.{max([int(time.time()), *stamps])}.rlrun"
        start = {"session_log": SessionLog(status=SessionLog.START), "step": run.logged_step + 1}
        # Without an id of its own, TensorBoard would merge runs that have the same settings.
        hparams = hparams_pb(hyperparameters(run.config), trial_id=run.directory.name)
        self._write({"file_version": "brain.Event:2"}, start, {"summary": hparams})

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in metrics.items()]
        self._write({"step": step, "summary": Summary(value=values)})

    def _write(self, *events: dict[str, Any]) -> None:
        with self._path.open("ab") as file:
            for fields in events:
                RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())


def cut_back(path: Path, step: int) -> None:
    """Drops later events, and a half-written one. A record is an 8-byte length, a 4-byte
    checksum, the event, and another checksum."""
    with path.open("r+b") as file:
        kept, end = 0, path.stat().st_size
        while (size := int.from_bytes(file.read(12)[:8], "little")) and kept + size + 16 <= end:
            if Event.FromString(file.read(size + 4)[:size]).step > step:
                break
            kept = file.tell()
        file.truncate(kept)
