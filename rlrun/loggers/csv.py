"""`progress.csv`: one header, and a row for each logged step."""

import csv
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

from rlrun.loggers.base import STEP, Logger, RunInfo
from rlrun.runs.files import keep_lines, replacing


class CsvLogger(Logger):
    def start(self, run: RunInfo) -> None:
        self._path = run.directory / "progress.csv"
        self._path.touch()
        self._columns = _rewrite(self._path, [STEP])

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        if any(tag not in self._columns for tag in metrics):
            self._columns = _rewrite(self._path, metrics)
        with self._path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns, lineterminator="\n").writerow(metrics)


def cut_back(path: Path, step: int) -> None:
    keep_lines(path, lambda *_: True)
    _rewrite(path, [STEP], up_to=step)


def _rewrite(path: Path, tags: Iterable[str], up_to: float = math.inf) -> list[str]:
    """Gives each of `tags` a column. Returns all the columns."""
    with (
        replacing(path) as draft,
        path.open(encoding="utf-8", newline="") as old,
        draft.open("w", encoding="utf-8", newline="") as new,
    ):
        reader = csv.DictReader(old)
        columns = list(dict.fromkeys([*(reader.fieldnames or ()), *tags]))
        writer = csv.DictWriter(new, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for row in reader if int(row[STEP]) <= up_to)
    return columns
