"""How the measuring scripts keep their figures, and print them as the docs' tables."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from rlrun.system.files import replace_text


def kept(path: Path, measure: Callable[[], Any]) -> Any:
    """The figures in a JSON file, which are measured first if it is missing. So a script that was
    interrupted goes on where it stopped."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_text(path, json.dumps(measure()))
    return json.loads(path.read_text())


def print_header(columns: Sequence[str]) -> None:
    print_row(columns)
    print("|---" * len(columns) + "|")


def print_row(cells: Iterable[str]) -> None:
    print("|" + "".join(f" {cell} |" if cell else " |" for cell in cells), flush=True)
