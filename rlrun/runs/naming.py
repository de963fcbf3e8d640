"""Claims a new, numbered directory."""

import os
import re
from pathlib import Path

from rlrun.errors import ConfigError
from rlrun.system.paths import allowed_name, check_allowed

_LONGEST_NAME = 200  # bytes; file systems allow 255, and the number needs some


def folder_name(name: str) -> str:
    """`name` as one visible folder: no separators, control characters or leading dots."""
    safe = re.sub(r"[/\\:\x00-\x1f\x7f-\x9f]", "-", allowed_name(name))
    safe = re.sub(r"^\.+", lambda dots: "_" * len(dots[0]), safe)
    try:
        size = len(os.fsencode(safe))
    except UnicodeError:
        raise ConfigError(
            f"This locale cannot spell the name {name!r}. Set LANG=C.UTF-8."
        ) from None
    if not 0 < size <= _LONGEST_NAME:
        raise ConfigError(f"name must have between 1 and {_LONGEST_NAME} bytes.")
    return safe


def claim_numbered(root: Path, name: str) -> Path:
    """Makes `<root>/<name>_<N>`, with N above every number in use. `mkdir` settles races."""
    check_allowed(root)
    name = folder_name(name)
    pattern = re.compile(re.escape(name) + r"_([0-9]+)")
    try:
        root.mkdir(parents=True, exist_ok=True)
        matches = (pattern.fullmatch(entry.name) for entry in root.iterdir())
        number = max((int(match[1]) for match in matches if match), default=0)
        while True:
            number += 1
            try:
                (path := root / f"{name}_{number}").mkdir()
            except FileExistsError:
                continue
            return path
    except OSError as error:
        raise ConfigError(
            f"Cannot make a run directory in {root}: {error.strerror}. Choose another root=."
        ) from None
