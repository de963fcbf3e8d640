"""A user's text, made safe to show."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence


@functools.lru_cache(maxsize=1024)  # each row of a log has the same tags
def visible(text: str) -> str:
    """Spells out control characters, and the bytes of a file name that are no characters."""
    hidden = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
    return re.sub(hidden, lambda found: ascii(found[0])[1:-1], text)


def as_cell(text: str) -> str:
    """For a CSV file. A spreadsheet would take text that begins like a formula for one."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + visible(text)


def table(header: list[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns of plain text, never cut, so that a path can be copied and a line searched for."""
    from rich.cells import cell_len

    cells = [[visible(str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )


def tidy(text: str) -> str:
    """Without the differences that a reader cannot see."""
    return unicodedata.normalize(
        "NFC", " ".join(text.replace("\ufeff", "").replace("\u200b", "").split())
    )


def fold(text: str) -> str:
    """Text in a form that ignores letter case, for comparing."""
    return tidy(text).casefold()
