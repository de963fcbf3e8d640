"""How a table's cells become names and numbers, and its rows contexts. A policy carries this."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlrun.core.text import fold, tidy
from rlrun.errors import RunError

NEVER_A_LABEL = ("", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
MISSING = (*NEVER_A_LABEL, "-", "?", "NA", "None")
NUMBER = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{other}'\s]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class TableEncoding:
    """The context is the scaled numbers, then a one-hot block for each categorical column."""

    numeric: dict[str, list[float]]  # each column's centre and scale
    categorical: dict[str, list[str]]  # each column's values
    decimal: str
    arms: list[str]
    checksum: int  # of the encoded rows, to notice a file that has been edited

    @property
    def width(self) -> int:
        """A table without any such column has the constant context [1]."""
        return len(self.numeric) + sum(map(len, self.categorical.values())) or 1

    def encode(self, row: Mapping[str, Any]) -> np.ndarray:
        """A missing number counts as the mean, and an unknown category as none of the known."""
        cells = {fold(str(name)): value for name, value in row.items()}

        def cell(name: str) -> Any:
            if fold(name) not in cells:
                raise RunError(f"the row has no column {name!r}")
            return row.get(name, cells[fold(name)])

        context = []
        for name, (centre, scale) in self.numeric.items():
            value = cell(name)
            number = (
                parse(value or "", self.decimal) if isinstance(value, str | None) else float(value)
            )
            context.append(0.0 if math.isnan(number) else (number - centre) / scale)
        for name, known in self.categorical.items():
            text = _text(cell(name), known, self.decimal)
            context += [float(text == value) for value in known]
        return np.array(context or [1.0])

    def decode(self, context: np.ndarray) -> dict[str, Any]:
        """The row of a context, without the rounding that its scaling has left."""
        row: dict[str, Any] = {}
        for number, (name, (centre, scale)) in zip(
            context.tolist(), self.numeric.items(), strict=False
        ):
            digits = 11 - math.ceil(math.log10(max(abs(centre), scale)))
            row[name] = round(centre + scale * number, digits)
        start = len(row)
        for name, known in self.categorical.items():
            row[name] = known[context[start : start + len(known)].argmax()]
            start += len(known)
        return row


def _text(value: Any, known: list[str], mark: str) -> str:
    """A data frame holds the code 20 as 20.0, and an empty cell as NaN."""
    if isinstance(value, float | np.floating) and str(value) not in known:
        value = None if math.isnan(value) else int(value) if value.is_integer() else value
    text = "" if value is None else tidy(str(value))
    alike = (each for each in known if plain_number(each, mark) == plain_number(text, mark))
    return text if text in known else next(alike, text)


def plain_number(text: str, mark: str) -> str:
    """A whole number without a fraction of zeros. Any other text stays as it is, since 3.1 and
    3.10 may be two versions."""
    whole = re.fullmatch(rf"(-?\d+)([{mark}]0*|[.,]00?)", text)
    return whole[1] if whole else text


def parse(cell: str, mark: str) -> float:
    """NaN for a missing cell. Raises ValueError for anything else that is not a number."""
    cell = cell.strip().replace("\u2212", "-")
    if cell in MISSING:
        return np.nan
    if not NUMBER[mark].fullmatch(cell):
        raise ValueError(f"{cell!r} is not a number")
    return float(re.sub(r"[^-+\deE" + mark + "]", "", cell).replace(",", "."))
