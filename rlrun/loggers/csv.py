"""`progress.csv`: one header, and a row for each logged step."""

import csv
from collections.abc import Mapping

from rlrun.loggers.base import Logger, RunInfo
from rlrun.runs.files import replacing

STEP = "time/total_timesteps"


class CsvLogger(Logger):
    def start(self, run: RunInfo) -> None:
        self._path = run.directory / "progress.csv"
        self._path.touch()
        self._rewrite([STEP])

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        if new := [tag for tag in metrics if tag not in self._columns]:
            self._rewrite(self._columns + new)
        with self._path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns, lineterminator="\n").writerow(metrics)

    def _rewrite(self, columns: list[str]) -> None:
        with (
            replacing(self._path) as draft,
            self._path.open(encoding="utf-8", newline="") as old,
            draft.open("w", encoding="utf-8", newline="") as new,
        ):
            writer = csv.DictWriter(new, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(csv.DictReader(old))
        self._columns = columns
