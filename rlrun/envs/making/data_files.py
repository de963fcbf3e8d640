"""The files that an env reads, or that its arguments or its code name, such as a CSV of prices.

A run does not copy them. It records where each was and a checksum, so that a file that has since
been refreshed, or that a relative path no longer reaches, can be told from a fault of the policy.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rlrun.core.secrets import VARIABLE, revealed
from rlrun.core.values import texts_in
from rlrun.envs.making.code import code_of_env
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError

DataFiles = dict[str, dict[str, Any]]
"""The `path`, `checksum` and `modified` time of each file, under the text that names it. A file
that changed while the run went on, as an env's own log does, has an empty checksum."""

_PIECE, _FIRST_PIECES = 1_000_000, 100


def find_data_files(recipe: Recipe, opened: Iterable[str] = ()) -> DataFiles:
    """Of the training and the evaluation env. `opened` are those that it was seen to read."""
    arguments = texts_in(recipe.arguments)
    places = {text: [Path()] for text in arguments}
    for reach in code_of_env(recipe).values():
        places |= {text: [Path(), home] for text, home in reach.texts.items() if "." in text}
    files: DataFiles = {}
    for text, folders in (places | {each: [Path()] for each in opened}).items():
        with suppress(OSError, ValueError, RuntimeError, ConfigError):  # most texts are not paths
            name = Path(revealed(text) if VARIABLE.match(text) else text).expanduser()
            path = next((each / name for each in folders if (each / name).is_file()), None)
            known = [] if text in places else [each["path"] for each in files.values()]
            if path and not any(map(path.samefile, known)):
                files[text] = {"path": str(path.absolute()), "modified": path.stat().st_mtime_ns}
                files[text]["checksum"] = checksum_of_file(path)
    return files


def forget_rewritten(files: DataFiles) -> None:
    """Empties the checksum of each file that has been written since it was found."""
    for file in files.values():
        with suppress(OSError):
            if Path(file["path"]).stat().st_mtime_ns != file["modified"]:
                file["checksum"] = ""


def checksum_of_file(path: Path) -> str:
    """Its size, a CRC of its first pieces, and one of any others."""
    checksums: dict[bool, int] = {False: 0}
    with path.open("rb") as file:
        for number, piece in enumerate(iter(lambda: file.read(_PIECE), b"")):
            is_late = number >= _FIRST_PIECES
            checksums[is_late] = zlib.crc32(piece, checksums.get(is_late, 0))
    return "-".join([str(path.stat().st_size), *(f"{each:08x}" for each in checksums.values())])


@contextmanager
def explaining_missing_data(recorded: DataFiles, recipe: Recipe) -> Iterator[None]:
    """Turns the env's failure to open a recorded file into an error that says where it was."""
    try:
        yield
    except FileNotFoundError:
        for name in texts_in(recipe.arguments):
            if name in recorded and not Path(name).expanduser().exists():
                path = Path(recorded[name]["path"])
                fix = "Run this from the folder where the run began."
                raise ConfigError(
                    f"The env cannot find its file {name}, which was {path} in training. "
                    + (fix if path.exists() else "Put it back.")
                ) from None
        raise
