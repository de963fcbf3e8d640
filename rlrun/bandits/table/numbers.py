"""Reads a column of text as numbers, and never guesses at an ambiguous one."""

import re

import numpy as np

from rlrun.core.sheets import Sheet
from rlrun.spaces.table import MISSING, NUMBER, parse

_SAMPLE = 5000  # cells that decide what a column is; every cell is checked afterwards
_NUMBER_LIKE = re.compile(r"[-+\u2212(]?[$€£]?\s?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£)]?")
_DATE = re.compile(r"\d{1,2}\.\s?\d{1,2}\.\s?(\d\d){1,2}\.?|\d{4}\.\s?\d{1,2}\.\s?\d{1,2}\.?")
_QUANTITY = re.compile(
    r"[-+\u2212]?\d[\d.,]*\s?[^\d\s.,:-][^\d]{0,9}[23]?|([A-Z]{3} |[¥₹])\d[\d.,]*"
)


def is_among(cells: np.ndarray, tokens: tuple[str, ...]) -> np.ndarray:
    return np.logical_or.reduce([cells == token for token in tokens])


def is_numeric(cells: np.ndarray) -> bool:
    """Whether most cells of a column look like numbers."""
    sample = _sample(cells)
    numbers = [
        cell for cell in sample if _NUMBER_LIKE.fullmatch(cell) and not _DATE.fullmatch(cell)
    ]
    return 2 * len(numbers) > len(sample)


def is_quantity(cells: np.ndarray) -> bool:
    """Whether most cells are a number with a unit, such as `20 kg` or `EUR 5`."""
    sample = _sample(cells)
    return 2 * sum(bool(_QUANTITY.fullmatch(cell)) for cell in sample) > len(sample)


def decimal_mark(sheet: Sheet, names: list[str]) -> str:
    """A cell that reads in only one way settles it. `1,234` reads in both, and so does `1.234`
    between semicolons, which spreadsheets write where the comma is the decimal mark."""
    ambiguous = None
    for name in names:
        for cell in _sample(sheet.columns[name]):
            marks = [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            if marks and ("," in cell or ("." in cell and sheet.delimiter == ";")):
                ambiguous = ambiguous or (name, int((sheet.columns[name] == cell).argmax()))
    if ambiguous:
        raise sheet.fault(*ambiguous, "is ambiguous. Set env.kwargs.decimal=comma or point")
    return "."


def read_numbers(sheet: Sheet, name: str, mark: str, advice: str = "") -> np.ndarray:
    """A column's cells as numbers, where `mark` is the decimal mark."""
    cells = sheet.columns[name]
    values = _plain_numbers(cells, mark)
    if values is None:
        values = np.empty(len(cells))
        for row, cell in enumerate(cells.tolist()):
            try:
                values[row] = parse(cell, mark)
            except ValueError:
                problem = f"is not a number like 1234{mark}5{advice}"
                raise sheet.fault(name, row, problem) from None
    if (huge := np.abs(values) > 1e100).any():
        raise sheet.fault(name, int(huge.argmax()), "is too large")
    return values


def _plain_numbers(cells: np.ndarray, mark: str) -> np.ndarray | None:
    """The quick way, for a column without digit grouping."""
    if mark == ",":
        if (np.strings.find(cells, ".") >= 0).any():
            return None
        cells = np.strings.replace(cells, ",", ".")
    for fill_gaps in (False, True):
        try:
            return (
                np.where(is_among(cells, MISSING), "nan", cells) if fill_gaps else cells
            ).astype(float)
        except ValueError:
            continue
    return None


def _sample(cells: np.ndarray) -> list[str]:
    spread = cells[:: max(1, len(cells) // _SAMPLE)].tolist()
    return [cell for cell in spread if cell not in MISSING]
