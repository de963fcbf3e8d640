"""A user's text, made safe to show."""

import functools
import re


@functools.lru_cache(maxsize=1024)  # each row of a log has the same tags
def visible(text: str) -> str:
    """Spells out control characters, and the bytes of a file name that are no characters."""
    hidden = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
    return re.sub(hidden, lambda found: ascii(found[0])[1:-1], text)


def as_cell(text: str) -> str:
    """For a CSV file. A spreadsheet would take text that begins like a formula for one."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + visible(text)
