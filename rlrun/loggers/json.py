"""`progress.jsonl`: one JSON object for each logged step."""

import json
import math
from collections.abc import Mapping

from rlrun.loggers.base import STEP, Logger, RunInfo
from rlrun.loggers.files import lines_of


class JsonLogger(Logger):
    def start(self, run: RunInfo) -> None:
        self._path = run.directory / "progress.jsonl"
        self._path.touch()

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        row = {tag: value if math.isfinite(value) else None for tag, value in metrics.items()}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")


def cut_back(content: bytes, step: int) -> tuple[bytes, bool]:
    kept, is_sound = [], True
    lines, rest = lines_of(content)
    for line in filter(None, [*lines, rest]):
        try:
            if json.loads(line)[STEP] <= step:
                kept.append(f"{line}\n")
        except (ValueError, LookupError, TypeError):
            is_sound = is_sound and line is rest
    return "".join(kept).encode(), is_sound
