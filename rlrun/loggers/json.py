"""`progress.jsonl`: one JSON object for each logged step."""

import json
import math
from collections.abc import Mapping

from rlrun.loggers.base import STEP, Logger, RunInfo
from rlrun.loggers.files import lines_of
from rlrun.system.files import append_to


class JsonLogger(Logger):
    """Writes progress.jsonl, with an object for each row."""

    def start(self, run: RunInfo) -> None:
        self._path = run.directory / "progress.jsonl"
        append_to(self._path).close()

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        row = {tag: value if math.isfinite(value) else None for tag, value in metrics.items()}
        with append_to(self._path) as file:
            file.write(json.dumps(row) + "\n")


def cut_back(content: bytes, step: int, step_key: str | int = STEP) -> tuple[bytes, bool]:
    """The rows up to `step`, and whether the file was undamaged."""
    lines, rest = lines_of(content)
    rows = [(line, _step_of(line, step_key)) for line in lines if line]
    is_sound = all(at is not None for _, at in rows)
    rows.append((rest, _step_of(rest, step_key)))
    kept = [f"{line}\n" for line, at in rows if at is not None and at <= step]
    return "".join(kept).encode(), is_sound


def _step_of(line: str, key: str | int) -> int | None:
    try:
        return int(json.loads(line)[key])
    except (ValueError, LookupError, TypeError):
        return None
