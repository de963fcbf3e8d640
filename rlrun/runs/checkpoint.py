"""A state tree in one safetensors file: arrays as tensors, and the rest as JSON."""

import functools
import json
import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rlrun.core.state import State, join, split
from rlrun.errors import ConfigError, RunError
from rlrun.runs.migration import FORMAT
from rlrun.runs.migration.checkpoints import has_checksums, upgrade_checkpoint
from rlrun.system.files import replacing

_LARGE = 10**7  # elements

# A header holds 100 MB, of which each tensor's entry takes about 100 bytes. So a part with a long
# tree is packed: the tree goes into one tensor, together with the part's small arrays.
_PACKED = "__packed__"
_LONGEST_TREE, _SMALL_ARRAY = 1_000_000, 4096  # bytes

Arrays = dict[str, np.ndarray]


class Damaged(ConfigError):
    """A checkpoint does not hold what was written."""


def write_checkpoint(path: Path, state: State) -> None:
    """Writes a state as a safetensors file, whole or not at all."""
    tree, checksums = {}, {}
    tensors: Arrays = {}
    for part, value in state.items():
        tree[part], arrays = _stored_form(part, value, taken=tensors)
        checksums[part] = _checksum(tree[part], arrays)
        tensors |= arrays
    metadata = {"producer": "rlrun", "format": str(FORMAT)}
    metadata |= {"tree": json.dumps(tree), "checksums": json.dumps(checksums)}
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as draft:
        try:
            save_file(tensors, draft, metadata)
        except SafetensorError as error:
            raise RunError(f"Cannot write {path}: {error}.") from None
        draft.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes it private


def read_checkpoint(path: Path, *parts: str) -> State:
    """The named top-level parts, or all, each held to its checksum. The others are not read."""
    if not path.is_file():
        raise ConfigError(f"There is no checkpoint {path}.")
    try:
        return _read(path, parts)
    except Damaged as error:
        raise Damaged(f"{error} {_what_is_left(path)}".rstrip()) from None


def check_format(found: int, path: Path) -> None:
    """Refuses a file that a later rlrun wrote."""
    if found > FORMAT:
        raise ConfigError(
            f"{path} has format {found}, and this rlrun reads up to {FORMAT}. Upgrade rlrun."
        )


def _stored_form(part: str, value: Any, taken: Arrays) -> tuple[Any, Arrays]:
    """A part's tree for the header, and its tensors, whose names are not among those `taken`."""
    trees, arrays = split({part: value}, taken)
    if len(json.dumps(trees)) <= _LONGEST_TREE:
        return trees[part], arrays
    small = {
        name: [array.dtype.str, array.shape, array.tobytes().hex()]
        for name, array in arrays.items()
        if array.nbytes < _SMALL_ARRAY
    }
    packed = np.frombuffer(json.dumps({"tree": trees[part], "arrays": small}).encode(), np.uint8)
    tensors = {name: array for name, array in arrays.items() if name not in small}
    return {_PACKED: f"{_PACKED}/{part}"}, tensors | {f"{_PACKED}/{part}": packed}


def _from_stored_form(node: Any, tensor: Callable[[str], np.ndarray]) -> Any:
    if not (isinstance(node, dict) and _PACKED in node):
        return join(node, tensor)
    packed = json.loads(tensor(node[_PACKED]).tobytes())

    def array(name: str) -> np.ndarray:
        if name not in packed["arrays"]:
            return tensor(name)
        dtype, shape, digits = packed["arrays"][name]
        return np.frombuffer(bytearray.fromhex(digits), dtype).reshape(shape)

    return join(packed["tree"], array)


def _checksum(node: Any, arrays: Arrays) -> int:
    checksum = zlib.crc32(json.dumps(node).encode())
    for name in sorted(arrays):
        array = arrays[name]
        checksum = zlib.crc32(f"{array.dtype.name}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return checksum


def _read(path: Path, parts: tuple[str, ...]) -> State:
    try:
        with safe_open(path, framework="np") as file:
            metadata = file.metadata() or {}
            if metadata.get("producer") != "rlrun":
                raise ConfigError(f"{path} is a safetensors file, but not an rlrun checkpoint.")
            check_format(version := int(metadata["format"]), path)
            tree, state = json.loads(metadata["tree"]), {}
            checksums = json.loads(metadata["checksums"]) if has_checksums(version) else {}
            for part in parts or tree | checksums:
                arrays: Arrays = {}
                fetch = functools.partial(_fetch, file, path, arrays)
                state[part] = _from_stored_form(tree[part], fetch)
                if has_checksums(version) and _checksum(tree[part], arrays) != checksums[part]:
                    raise Damaged(f"{path} is damaged: its {part} fails its checksum.")
            upgrade_checkpoint(state, version)
            return state
    except (SafetensorError, OSError, KeyError, ValueError, TypeError) as error:
        raise Damaged(f"{path} is damaged or is not a checkpoint ({error}).") from None


def _fetch(file: Any, path: Path, fetched: Arrays, name: str) -> np.ndarray:
    fetched[name] = _array(file, path, name)
    return fetched[name]


def _array(file: Any, path: Path, name: str) -> np.ndarray:
    """A large part of the buffer is mapped and not read, so that it is never in memory twice."""
    part = file.get_slice(name)
    if not name.startswith("buffer/") or math.prod(shape := part.get_shape()) < _LARGE:
        return file.get_tensor(name)
    with path.open("rb") as raw:
        header = raw.read(int.from_bytes(raw.read(8), "little"))
    start = 8 + len(header) + json.loads(header)[name]["data_offsets"][0]
    return np.memmap(path, part[:1].dtype, "r", start, tuple(shape))


def _what_is_left(damaged: Path) -> str:
    """Names the checkpoints of the same run whose policy can still be used."""
    if damaged.parent.name != "checkpoints":
        return ""
    whole = []
    for path in sorted(damaged.parent.glob("*.safetensors")):
        with suppress(ConfigError):
            whole.append(f"{path.stem} (step {_read(path, ('step', 'policy'))['step']:,})")
    if not whole:
        return "No checkpoint of this run has a whole policy."
    return (
        f"The policy is whole in {', '.join(whole)}. Name one with --checkpoint, or train on "
        f"from it with init_from={damaged.parent}/NAME.safetensors."
    )
