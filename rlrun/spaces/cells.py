"""The text in a table's cell, as a name or a number."""

import re
import unicodedata

import numpy as np

NEVER_A_LABEL = ("", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
MISSING = (*NEVER_A_LABEL, "-", "?", "NA", "None")
NUMBER = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{other}'\s]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def tidy(text: str) -> str:
    """Without the differences that a reader cannot see."""
    return unicodedata.normalize(
        "NFC", " ".join(text.replace("\ufeff", "").replace("\u200b", "").split())
    )


def fold(text: str) -> str:
    """Text in a form that ignores letter case, for comparing."""
    return tidy(text).casefold()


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
