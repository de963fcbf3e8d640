"""Scalars and HParams in one TensorBoard event file, written without torch."""

import struct
import time
from collections.abc import Mapping
from typing import Any

import google_crc32c
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from rlrun.core.text import visible
from rlrun.loggers.base import Logger, RunInfo, hyperparameters

_ALWAYS_TEXT = ("env.mask", "backend", "device")


class TensorBoardLogger(Logger):
    """Writes TensorBoard's event files."""

    def start(self, run: RunInfo) -> None:
        earlier = sorted(run.directory.glob("events.out.tfevents.*"))
        # A live server has read what a resume cut. A new file that opens with START, and sorts
        # last, makes it forget those points.
        words = (path.name.split(".")[3] for path in earlier)
        stamps = [int(word) + 1 for word in words if word.isdigit()]
        self._path = run.directory / f"events.out.tfevents.{max([int(time.time()), *stamps])}.rlrun"
        start = {"session_log": SessionLog(status=SessionLog.START), "step": run.logged_step + 1}
        hparams = _hparams(_comparable(hyperparameters(run.config)), run.directory.name)
        self._write({"file_version": "brain.Event:2"}, start, {"summary": hparams})

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=visible(tag), simple_value=v) for tag, v in metrics.items()]
        self._write({"step": step, "summary": Summary(value=values)})

    def _write(self, *events: dict[str, Any]) -> None:
        with self._path.open("ab") as file:
            for fields in events:
                file.write(_record(Event(wall_time=time.time(), **fields).SerializeToString()))


def _hparams(settings: dict[str, Any], run_name: str) -> Summary:
    """What TensorBoard's `hparams_pb` gives, whose import takes a tenth of a run's start."""
    data = HParamsPluginData()
    session = data.session_start_info
    session.group_name = run_name  # or runs that have the same settings would be merged
    session.start_time_secs = time.time()
    for key, value in settings.items():
        field = {bool: "bool_value", str: "string_value"}.get(type(value), "number_value")
        setattr(session.hparams[key], field, value)
    plugin = {"plugin_name": "hparams", "content": data.SerializeToString()}
    empty = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 0}]}}
    tag = "_hparams_/session_start_info"
    return Summary(value=[{"tag": tag, "metadata": {"plugin_data": plugin}, "tensor": empty}])


def _record(event: bytes) -> bytes:
    """An 8-byte length, its 4-byte checksum, the event, and another checksum.

    TensorBoard's own writer sums in plain Python, and is slow to import."""
    size = struct.pack("<Q", len(event))
    return b"".join(part + struct.pack("<I", _checksum(part)) for part in (size, event))


def _checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32  # the mask of the TFRecord format


def cut_back(content: bytes, step: int) -> tuple[bytes, bool]:
    """The records up to a step, and whether those were whole."""
    kept = 0
    while kept + 12 <= len(content):
        size, checksum = struct.unpack_from("<QI", content, kept)
        if checksum != _checksum(content[kept : kept + 8]):
            return content[:kept], False
        if kept + size + 16 > len(content):
            break
        event = content[kept + 12 : kept + 12 + size]
        try:
            is_later = Event.FromString(event).step > step
        except DecodeError:
            return content[:kept], False
        if is_later:
            (checksum,) = struct.unpack_from("<I", content, kept + 12 + size)
            return content[:kept], checksum == _checksum(event)
        kept += size + 16
    return content[:kept], True


def _comparable(settings: dict[str, Any]) -> dict[str, Any]:
    """TensorBoard cannot filter a column that holds numbers in some runs and text in others.
    So a number that is left unset or automatic is left out, and a flag that may be text is text."""
    found = {key: value for key, value in settings.items() if value not in ("null", "auto")}
    return found | {key: str(settings[key]) for key in _ALWAYS_TEXT if key in settings}
