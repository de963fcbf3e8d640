"""Writing a file so that a crash leaves either the old one or the new one."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from rlrun.errors import ConfigError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, then syncs that file and renames it to `path`."""
    draft = path.with_name(f".{path.name}.tmp")
    draft.unlink(missing_ok=True)  # it may be a link
    try:
        yield draft
        if not draft.is_symlink():
            sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def replace_text(path: Path, text: str) -> None:
    """Writes a text file, whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def sync(path: Path) -> None:
    """Waits until a file or a folder has reached the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def refuse_links(paths: Iterable[Path]) -> None:
    """A directory that came from someone else may hold a link to any file of the user's."""
    for path in paths:
        if path.is_symlink():
            raise ConfigError(
                f"{path} is a link, and rlrun never writes through one. Put a copy in its place."
            )


def sqlite_url(path: Path) -> str:
    """As a URI, so that a `?` or `%` in the path stays text."""
    return f"sqlite:///file:{quote(str(path))}?uri=true"


def output_file(given: str | os.PathLike[str], stem: str, *endings: str) -> Path:
    """A file that can be written, with one of the `endings`. In a folder, it is named `stem`."""
    path = Path(given).expanduser()
    path = path / f"{stem}{endings[0]}" if path.is_dir() or str(given).endswith("/") else path
    if path.suffix.lower() not in endings:
        raise ConfigError(f"{path} must end in {' or '.join(endings)}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise ConfigError(
            f"Cannot write in {path.parent}: {error.strerror}. Name another file, as with --out."
        ) from None
    return path
