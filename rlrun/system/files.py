"""Writing a file so that a crash leaves either the old one or the new one."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

from rlrun.errors import ConfigError
from rlrun.system.held import BRIEFLY, Held, newest, patiently, put_back, set_aside
from rlrun.system.paths import check_allowed

if sys.platform != "win32":
    import fcntl


@contextmanager
def replacing(path: Path, is_log: bool = False) -> Iterator[Path]:
    """Yields a path to write to, then syncs that file and renames it to `path`. If another program
    holds that, a log goes on in a copy, and any other file raises `Held` after a wait."""
    draft = path.with_name(f".{path.name}.tmp")
    draft.unlink(missing_ok=True)  # it may be a link
    try:
        yield draft
        if not draft.is_symlink():
            sync(draft)
        try:
            if is_log and put_back(path) != path:
                raise Held(path)
            patiently(lambda: draft.replace(path), BRIEFLY if is_log else None)
        except PermissionError:
            if not is_log:
                raise Held(path) from None
            set_aside(draft, path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def append_to(log: Path) -> TextIO:
    """Opens a log for appending, and never through a symbolic link."""

    def opener(name: str, flags: int) -> int:
        if sys.platform != "win32":
            flags |= os.O_NOFOLLOW
        elif Path(name).is_symlink():
            raise OSError(errno.ELOOP, "It is a link", name)
        return os.open(name, flags, 0o666)

    with suppress(PermissionError):
        return open(put_back(log), "a", encoding="utf-8", newline="", opener=opener)
    with replacing(log, is_log=True) as draft:
        shutil.copyfile(newest(log), draft)
    return open(newest(log), "a", encoding="utf-8", newline="", opener=opener)


def replace_text(path: Path, text: str) -> None:
    """Writes a text file, whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def sync(path: Path) -> None:
    """Waits until a file or a folder has reached the disk."""
    if sys.platform == "win32" and path.is_dir():  # which opens no folder, and journals renames
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # where that reaches only the drive's cache
            with suppress(OSError):  # a network's file system
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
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
    return f"sqlite:///file:{quote(path.as_posix())}?uri=true"


def output_file(given: str | os.PathLike[str], stem: str, *endings: str) -> Path:
    """A file that can be written, with one of the `endings`. In a folder, it is named `stem`."""
    path = Path(given).expanduser()
    check_allowed(path)
    is_folder = path.is_dir() or str(given).endswith(("/", os.sep))
    path = path / f"{stem}{endings[0]}" if is_folder else path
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
