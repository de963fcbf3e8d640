"""`progress.csv`: one header, and a row for each logged step."""

import csv
import math
from collections.abc import Mapping

from rlrun.loggers.base import STEP, Logger, RunInfo
from rlrun.runs.files import keep_lines, replacing


class CsvLogger(Logger):
    def start(self, run: RunInfo) -> None:
        self._path = run.directory / "progress.csv"
        keep_lines(self._path, lambda *_: True)
        with self._path.open(encoding="utf-8", newline="") as file:
            columns = next(csv.reader(file), [STEP])
        self._rewrite(columns, up_to=run.logged_step)

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        if new := [tag for tag in metrics if tag not in self._columns]:
            self._rewrite(self._columns + new)
        with self._path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns, lineterminator="\n").writerow(metrics)

    def _rewrite(self, columns: list[str], up_to: float = math.inf) -> None:
        with (
            replacing(self._path) as draft,
            self._path.open(encoding="utf-8", newline="") as old,
            draft.open("w", encoding="utf-8", newline="") as new,
        ):
            writer = csv.DictWriter(new, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(row for row in csv.DictReader(old) if int(row[STEP]) <= up_to)
        self._columns = columns
