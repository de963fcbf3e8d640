"""A state tree in one safetensors file: arrays as tensors, and the rest as JSON metadata."""

import functools
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rlrun.core.state import State, join, split
from rlrun.errors import ConfigError, RunError
from rlrun.runs.files import replacing

FORMAT = 1

_LARGE = 10**7  # elements


def write_checkpoint(path: Path, state: State) -> None:
    """Writes a state as a safetensors file, whole or not at all."""
    tree, arrays = split(state)
    metadata = {"producer": "rlrun", "format": str(FORMAT), "tree": json.dumps(tree)}
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as draft:
        try:
            save_file(arrays, draft, metadata)
        except SafetensorError as error:
            raise RunError(f"Cannot write {path}: {error}.") from None
        draft.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes it private


def read_checkpoint(path: Path, *parts: str) -> State:
    """The named top-level parts, or all. The others' arrays are not read."""
    if not path.is_file():
        raise ConfigError(f"There is no checkpoint {path}.")
    try:
        with safe_open(path, framework="np") as file:
            metadata = file.metadata() or {}
            if metadata.get("producer") != "rlrun":
                raise ConfigError(f"{path} is a safetensors file, but not an rlrun checkpoint.")
            check_format(int(metadata["format"]), FORMAT, path)
            tree = json.loads(metadata["tree"])
            fetch = functools.partial(_array, file, path)
            return {part: join(tree[part], fetch) for part in parts or tree}
    except (SafetensorError, OSError, KeyError, ValueError, TypeError) as error:
        raise ConfigError(f"{path} is damaged or is not a checkpoint ({error}).") from None


def _array(file: Any, path: Path, name: str) -> np.ndarray:
    """A large part of the buffer is mapped and not read, so that it is never in memory twice."""
    part = file.get_slice(name)
    if not name.startswith("buffer/") or math.prod(shape := part.get_shape()) < _LARGE:
        return file.get_tensor(name)
    with path.open("rb") as raw:
        header = raw.read(int.from_bytes(raw.read(8), "little"))
    start = 8 + len(header) + json.loads(header)[name]["data_offsets"][0]
    return np.memmap(path, part[:1].dtype, "r", start, tuple(shape))


def check_format(found: int, known: int, path: Path) -> None:
    """Refuses a file that a later rlrun wrote."""
    if found > known:
        raise ConfigError(
            f"{path} has format {found}, and this rlrun reads up to {known}. Upgrade rlrun."
        )
