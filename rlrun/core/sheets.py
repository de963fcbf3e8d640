"""From a CSV file, as a spreadsheet saves it, to columns of text."""

import contextlib
import csv
import itertools
import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from rlrun.core.text import fold, tidy
from rlrun.errors import ConfigError, nearest, suggest

log = logging.getLogger(__name__)

MOST_BYTES, MOST_CELLS = 500_000_000, 50_000_000

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_CHUNK = 500  # rows held as Python strings at once

HeaderTest = Callable[[list[str]], bool]  # it gets a row's cells, in lower case


class NoHeader(ConfigError):
    """No row near the top of a file passes the test for its header."""


@dataclass(frozen=True)
class Sheet:
    """The cells of a table's file, by column."""

    path: Path
    columns: dict[str, np.ndarray]  # of stripped text
    lines: np.ndarray  # each row's line in the file
    delimiter: str

    def name(self, wanted: str) -> str:
        """The column's name as the file spells it."""
        for name in (wanted, *self.columns):
            if name in self.columns and fold(name) == fold(wanted):
                return name
        raise ConfigError(f"{self.path} has no column {wanted!r}. {suggest(wanted, self.columns)}")

    def fault(self, name: str, row: int, problem: str) -> ConfigError:
        where = f"{self.path}, line {self.lines[row]}, column {name!r}"
        return ConfigError(f"{where}: {str(self.columns[name][row])[:40]!r} {problem}.")

    def rows(self, kept: np.ndarray) -> "Sheet":
        return Sheet(
            self.path,
            {n: c[kept] for n, c in self.columns.items()},
            self.lines[kept],
            self.delimiter,
        )


def read_sheet(
    path: Path, required: list[str], encoding: str | None, is_header: HeaderTest | None = None
) -> Sheet:
    """The header is the fullest row near the top that names the `required` columns, or else that
    `is_header` accepts."""

    def has_required(names: list[str]) -> bool:
        return len(names) > 1 and {*map(fold, required)} <= {*names}

    try:
        if path.stat().st_size > MOST_BYTES:
            raise ConfigError(
                f"{path} is over the limit of {MOST_BYTES // 10**6} MB. Use a sample."
            )
        with path.open("rb") as raw:
            start = raw.read(4)
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")):
            raise ConfigError(f"{path} is a workbook or an archive. Save it as CSV.")
        with path.open(encoding=encoding or json.detect_encoding(start), newline="") as file:
            reader, header = _find_header(file, path, required, is_header or has_required)
            return _read_rows(reader, header, path)
    except UnicodeError:
        other = ", or name its encoding, as in env.kwargs.encoding=cp1252" * bool(required)
        raise ConfigError(
            f"{path} is not {encoding or 'UTF-8'}. Save it as CSV UTF-8{other}."
        ) from None
    except (OSError, LookupError) as error:
        raise ConfigError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None


def _find_header(
    file: TextIO, path: Path, required: list[str], is_header: HeaderTest
) -> tuple[Any, list[str]]:
    top = list(itertools.islice(file, _LINES_ABOVE_HEADER))
    candidates = []
    for number, delimiter in itertools.product(range(len(top)), _DELIMITERS):
        with contextlib.suppress(csv.Error):
            cells = next(csv.reader(top[number:], delimiter=delimiter, skipinitialspace=True))
            candidates.append(([tidy(cell) for cell in cells], number, delimiter))
    candidates.sort(key=lambda candidate: -sum(map(bool, candidate[0])))  # a title has fewer cells
    for names, number, delimiter in candidates:
        if is_header([*map(fold, names)]):
            lines = itertools.chain(["\n"] * number, top[number:], file)  # blanks keep the count
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            next(itertools.islice(reader, number, None))
            return reader, names
    widest = list(filter(None, candidates[0][0])) if candidates else []
    if not required:
        raise NoHeader(f"{path} has no header row that rlrun knows.")
    if len(widest) < 2:
        raise ConfigError(f"{path} has no header row with two or more columns.")
    missing = next(name for name in required if fold(name) not in map(fold, widest))
    match = nearest(missing, widest)
    advice = f"Did you mean {match}?" if match else f"Its header has: {', '.join(widest)[:200]}."
    raise ConfigError(f"{path} has no column {missing!r}. {advice}")


def _read_rows(reader: Any, header: list[str], path: Path) -> Sheet:
    lines: list[int] = []
    rows, chunks = _whole_rows(reader, header, path, lines), []
    while chunk := list(itertools.islice(rows, _CHUNK)):
        chunks.append(np.strings.strip(np.array(chunk, np.dtypes.StringDType())))
        if len(lines) * len(header) > MOST_CELLS:
            raise ConfigError(f"{path} is over the limit of {MOST_CELLS:,} cells. Use a sample.")
    if not chunks:
        raise ConfigError(f"{path} has no rows below its header.")
    columns = {}
    for index, name in enumerate(header):
        cells = np.concatenate([chunk[:, index] for chunk in chunks])
        if name in columns:
            raise ConfigError(f"{path} has two columns named {name!r}. Rename one.")
        if name:
            columns[name] = cells
        elif (cells != "").any():
            log.warning(f"{path.name}: leaving out column {index + 1}, which has no name.")
    return Sheet(path, columns, np.array(lines), reader.dialect.delimiter)


def _whole_rows(
    reader: Any, header: list[str], path: Path, lines: list[int]
) -> Iterator[list[str]]:
    width, named = len(header), max(i for i, name in enumerate(header) if name) + 1
    try:
        for row in reader:
            if not "".join(row).strip() or row == header:  # as where two exports were joined
                continue
            if len(row) != width:
                if len(row) < named or any(map(str.strip, row[width:])):
                    raise ConfigError(
                        f"{path}, line {reader.line_num} has {len(row)} cells, and the header has "
                        f"{width}. Remove notes, and quote cells that hold the delimiter."
                    )
                row = (row + [""] * width)[:width]
            lines.append(reader.line_num)
            yield row
    except csv.Error as error:
        raise ConfigError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
