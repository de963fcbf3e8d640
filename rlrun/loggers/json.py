"""`progress.jsonl`: one JSON object for each logged step."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

from rlrun.loggers.base import STEP, Logger, RunInfo
from rlrun.runs.files import keep_lines


class JsonLogger(Logger):
    def start(self, run: RunInfo) -> None:
        self._path = run.directory / "progress.jsonl"
        self._path.touch()

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        row = {tag: value if math.isfinite(value) else None for tag, value in metrics.items()}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")


def cut_back(path: Path, step: int) -> None:
    keep_lines(path, lambda _, line: json.loads(line)[STEP] <= step)
