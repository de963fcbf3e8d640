"""`progress.csv`: one header, and a row for each logged step."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping

from rlrun.core.text import as_cell
from rlrun.loggers.base import STEP, Logger, RunInfo
from rlrun.loggers.files import lines_of, rewrite
from rlrun.system.files import append_to
from rlrun.system.held import newest


class CsvLogger(Logger):
    """Writes progress.csv, with a column for each tag."""

    def start(self, run: RunInfo) -> None:
        self._path = run.directory / "progress.csv"
        self._columns: list[str] = []
        self._add_columns([STEP])

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        row = {as_cell(tag): value for tag, value in metrics.items()}
        if row.keys() - self._columns or not self._path.exists():
            self._add_columns(row)
        with append_to(self._path) as file:
            csv.DictWriter(file, self._columns, lineterminator="\n").writerow(row)

    def _add_columns(self, columns: Iterable[str]) -> None:
        wanted = [*self._columns, *columns]
        rewrite(self._path, lambda content, _: cut_back(content, math.inf, wanted), 0)
        with newest(self._path).open(encoding="utf-8", newline="") as file:
            self._columns = next(csv.reader(file), [])
        if not self._columns:  # it could not be read, and has been set aside
            self._add_columns(wanted)


def cut_back(content: bytes, step: float, more_columns: Iterable[str] = ()) -> tuple[bytes, bool]:
    """It also takes the file as a spreadsheet saves it, with semicolons and decimal commas."""
    lines, rest = lines_of(content)
    if not (start := re.match(rf'"?{STEP}"?([,;\t]|$)', lines[0] if lines else STEP)):
        raise ValueError("the header is missing")
    delimiter = start[1] or ","
    header, *rows = [*csv.reader((f"{line}\n" for line in lines), delimiter=delimiter)] or [[STEP]]
    # Half a row lies past the checkpoint, and its step shows that once a delimiter has ended it.
    if delimiter in rest and _is_sound(
        last := next(csv.reader([rest], delimiter=delimiter)), header
    ):
        rows.append(last)

    rows = [row for row in rows if any(row)]
    sound = [row for row in rows if _is_sound(row, header)]
    columns = list(dict.fromkeys([*map(as_cell, header), *more_columns]))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(columns)
    for row in sound:
        if int(row[0]) <= step:
            cells = [cell.replace(",", ".") for cell in row]
            writer.writerow(cells + [""] * (len(columns) - len(cells)))
    return text.getvalue().encode(), len(sound) == len(rows)


def _is_sound(row: list[str], header: list[str]) -> bool:
    are_numbers = all(re.fullmatch(r"[-+.,\deE]*|-?inf|nan", cell) for cell in row)
    return are_numbers and row[0].isdecimal() and len(row) <= len(header)
