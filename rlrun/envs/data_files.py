"""The files that an env's arguments name, such as a CSV of prices.

A run does not copy them. It records where each was and a checksum, so that a file that has since
been refreshed, or that a relative path no longer reaches, can be told from a fault of the policy.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError

DataFiles = dict[str, dict[str, str]]
"""The `path` and the `checksum` of each file, under the text by which the arguments name it."""

_MOST_BYTES = 100_000_000  # a larger file is known by its size and its beginning


def find_data_files(recipe: Recipe) -> DataFiles:
    """Each argument of the training or the evaluation env that is the path of a file."""
    files = {}
    for text in dict.fromkeys(_texts_in([recipe.kwargs, recipe.eval_kwargs])):
        with suppress(OSError, ValueError, RuntimeError):  # most texts are not paths
            if (path := Path(text).expanduser()).is_file():
                files[text] = {"path": str(path.absolute()), "checksum": _checksum(path)}
    return files


def changed_data_files(recorded: DataFiles, recipe: Recipe) -> list[str]:
    """The names of those that `recipe` still uses, and whose content is not the recorded one."""
    return [
        name
        for name, file in find_data_files(recipe).items()
        if recorded.get(name, file)["checksum"] != file["checksum"]
    ]


@contextmanager
def explaining_missing_data(recorded: DataFiles, recipe: Recipe) -> Iterator[None]:
    """Turns the env's failure to open a recorded file into an error that says where it was."""
    try:
        yield
    except FileNotFoundError:
        for name in _texts_in([recipe.kwargs, recipe.eval_kwargs]):
            if name in recorded and not Path(name).expanduser().exists():
                path = Path(recorded[name]["path"])
                fix = "Run this from the folder where the run began."
                raise ConfigError(
                    f"The env cannot find its file {name}, which was {path} in training. "
                    + (fix if path.exists() else "Put it back.")
                ) from None
        raise


def _texts_in(tree: Any) -> Iterator[str]:
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _texts_in(item)
    elif isinstance(tree, str):
        yield tree


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return f"{path.stat().st_size}-{zlib.crc32(file.read(_MOST_BYTES)):08x}"
