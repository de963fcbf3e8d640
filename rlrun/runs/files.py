"""Writing a file so that a crash leaves either the old one or the new one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, then syncs that file and renames it to `path`."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def keep_lines(path: Path, keep: Callable[[int, bytes], bool]) -> None:
    """Cuts a log at its first line, counted from 0, that is half written or not to be kept."""
    path.touch()
    with path.open("r+b") as file:
        size = 0
        for number, line in enumerate(file):
            if not (line.endswith(b"\n") and keep(number, line)):
                break
            size += len(line)
        file.truncate(size)


def sqlite_url(path: Path) -> str:
    """As a URI, so that a `?` or `%` in the path stays text."""
    return f"sqlite:///file:{quote(str(path))}?uri=true"
