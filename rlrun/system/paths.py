"""Paths as each system spells them. A stored run may hold those of another system."""

import glob
import os
import re
import sys
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from urllib.parse import quote, unquote

from rlrun.errors import ConfigError

ON_WINDOWS = sys.platform == "win32"

_DEVICE = r"(?i)(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]|conin\$|conout\$) *(\..*)?"
_FORBIDDEN = '[<>:"|?*]'


def is_windows_path(text: str) -> bool:
    """Whether it begins with a drive, a server or `.\\`."""
    return bool(re.match(r"[A-Za-z]:[\\/]|\\\\\w|(\.\.?|~)\\", text))


def as_written(text: str) -> PurePath:
    """A stored path, read as the system that wrote it would."""
    return PureWindowsPath(text) if is_windows_path(text) else PurePosixPath(text)


def is_foreign(path: Path) -> bool:
    """Whether it is an absolute path of another system. `resolve` would garble that."""
    return not path.is_absolute() and as_written(path.as_posix()).is_absolute()


def resolved(path: Path) -> Path:
    return path if is_foreign(path) and not path.exists() else path.resolve()


def absolute(text: str) -> str:
    """As `resolved`. A path of another system keeps its spelling."""
    path = resolved(Path(text).expanduser())
    return text if is_foreign(path) else str(path)


def mirrored(path: Path) -> Path:
    """An absolute path of any system as a relative one, for a folder that holds copies."""
    whole = path if path.is_absolute() else as_written(path.as_posix())
    return Path(quote(whole.drive, safe=""), *whole.parts[1:])


def unmirrored(relative: Path) -> Path:
    drive, *rest = relative.parts
    return Path(f"{unquote(drive)}/", *rest) if re.match(".%3A$|%5C", drive) else "/" / relative


def allowed_name(name: str) -> str:
    """`name`, without what Windows forbids at the start of a folder's name, if this is Windows."""
    if not ON_WINDOWS:
        return name
    name = re.sub(_FORBIDDEN, "-", name)
    return name.replace(".", "-", 1) if re.fullmatch(_DEVICE, name) else name


def check_allowed(path: Path) -> None:
    """Windows would send what is written to `CON.csv` to the console, and drop all for `NUL`."""
    for name in path.parts[bool(path.anchor) :] if ON_WINDOWS else ():
        if re.fullmatch(_DEVICE, name) or re.search(_FORBIDDEN, name):
            raise ConfigError(f"Windows allows no file or folder called {name}. Choose another.")


def matching(pattern: str) -> list[Path]:
    """The path itself, or else those that its wildcards stand for. Windows' shells leave that to
    each program."""
    path = Path(pattern).expanduser()
    if not re.search("[*?]", pattern) or os.path.lexists(path):
        return [path]
    found = glob.glob(str(path).replace("[", "[[]"))  # noqa: PTH207  # it may be absolute
    return sorted(map(Path, found)) or [path]
