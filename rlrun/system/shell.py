"""Commands that rlrun shows, in a form that the user's shell takes."""

import os
import re
import shlex
from collections.abc import Iterable

from rlrun.system import paths


def quote(word: str | os.PathLike[str]) -> str:
    """On Windows it is for PowerShell, and for cmd too wherever one form suits both."""
    text = os.fspath(word)
    if not paths.ON_WINDOWS:
        return shlex.quote(text)
    if re.fullmatch(r"(?!-\w.*[.:])[\w+=:./\\-]+", text):  # PowerShell would split `-a.b`
        return text
    if re.search('[$`"\u201c-\u201e]', text):
        return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", text) + "'"
    return f'"{text}"'


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))
