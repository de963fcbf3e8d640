"""Scalars and HParams in one TensorBoard event file, written without torch."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from rlrun.loggers.base import Logger, RunInfo

_NOT_HYPERPARAMETERS = ("root", "logger", "python_path", "_target_")


class TensorBoardLogger(Logger):
    def start(self, run: RunInfo) -> None:
        self._path = run.directory / f"events.out.tfevents.{time.time_ns() // 10**9}.{os.getpid()}"
        # Without an id of its own, TensorBoard would merge runs that have the same settings.
        hparams = hparams_pb(dict(_flatten(run.config)), trial_id=run.directory.name)
        start = SessionLog(status=SessionLog.START)
        self._write({"file_version": "brain.Event:2"}, {"session_log": start}, {"summary": hparams})

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in metrics.items()]
        self._write({"step": step, "summary": Summary(value=values)})

    def _write(self, *events: dict[str, Any]) -> None:
        with self._path.open("ab") as file:
            for fields in events:
                RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if key in _NOT_HYPERPARAMETERS:
            continue
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, bool | int | float | str):
            yield f"{prefix}{key}", value
        else:
            yield f"{prefix}{key}", json.dumps(value, ensure_ascii=False, default=str)
