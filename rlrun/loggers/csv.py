"""`progress.csv`: one header, and a row for each logged step."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping

from rlrun.loggers.base import STEP, Logger, RunInfo
from rlrun.loggers.files import lines_of, rewrite
from rlrun.text import as_cell


class CsvLogger(Logger):
    def start(self, run: RunInfo) -> None:
        self._path = run.directory / "progress.csv"
        self._columns: list[str] = []
        self._add_columns([STEP])

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        row = {as_cell(tag): value for tag, value in metrics.items()}
        if any(column not in self._columns for column in row) or not self._path.exists():
            self._add_columns(row)
        with self._path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns, lineterminator="\n").writerow(row)

    def _add_columns(self, columns: Iterable[str]) -> None:
        wanted = [*self._columns, *columns]
        rewrite(self._path, lambda content, _: cut_back(content, math.inf, wanted), 0)
        with self._path.open(encoding="utf-8", newline="") as file:
            self._columns = next(csv.reader(file), [])
        if not self._columns:  # it could not be read, and has been set aside
            self._add_columns(wanted)


def cut_back(content: bytes, step: float, more_columns: Iterable[str] = ()) -> tuple[bytes, bool]:
    """It also takes the file as a spreadsheet saves it, with semicolons and decimal commas."""
    lines, rest = lines_of(content)
    header, *lines = lines or [STEP]
    if not (start := re.match(rf'"?{STEP}"?([,;\t]|$)', header)):
        raise ValueError("the header is missing")
    delimiter = start[1] or ","
    names = [as_cell(name) for name in next(csv.reader([header], delimiter=delimiter))]

    # Half a row lies past the checkpoint, and its step shows that once a delimiter has ended it.
    lines += [rest] if delimiter in rest else []

    text, is_sound = io.StringIO(), True
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns := list(dict.fromkeys([*names, *more_columns])))
    for line in lines:
        cells = [cell.strip('"').replace(",", ".") for cell in line.split(delimiter)]
        try:
            numbers = [float(cell or "nan") for cell in cells]
        except ValueError:
            is_sound = is_sound and line is rest
            continue
        if len(cells) > len(names):
            is_sound = False
        elif any(cells) and numbers[0] <= step:
            writer.writerow(cells + [""] * (len(columns) - len(cells)))
    return text.getvalue().encode(), is_sound
