"""Opens a .npz file or a Minari data set, and reads its arrays a few rows at a time."""

import itertools
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.errors import ConfigError, require_extra

MINARI = "minari:"

Arrays = dict[str, np.ndarray]

_OTHER_NAMES = {
    other: name
    for name, others in {
        "observations": "observation obs states state",
        "actions": "action acts",
        "rewards": "reward rews",
        "next_observations": "next_observation next_obs next_states next_state",
        "terminations": "termination terminated terminals",
        "truncations": "truncation truncated timeouts",
        "masks": "action_masks action_mask",
        "dones": "done episode_terminals",
    }.items()
    for other in others.split()
}


@dataclass(frozen=True)
class Recording:
    """Arrays with a row for each step. `chunks(n)` reads them all, about n rows at a time."""

    label: str
    n_rows: int
    names: dict[str, str]  # from rlrun's name for an array to the one that it has there
    chunks: Callable[[int, set[str]], Iterator[Arrays]]  # of the arrays with these names
    env_id: str | None = None  # in which it was recorded, if it says


def open_recording(data: str, mask_key: str | None = None) -> Recording:
    """`data` is the config's key. Minari's masks are looked for under `mask_key` in its infos."""
    if data.startswith(MINARI):
        return _open_minari(data, mask_key)
    return _open_npz(Path(data))


def flattened(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The leaves of nested dicts and tuples, under their dotted names."""
    if not isinstance(tree, Mapping | tuple):
        yield name, tree
        return
    for key, child in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
        yield from flattened(child, f"{name}.{key}")


def _open_npz(path: Path) -> Recording:
    if not path.is_file():
        raise ConfigError(f"There is no data file {path}. Give a .npz file, or minari:ID.")
    if path.suffix.lower() != ".npz" and not zipfile.is_zipfile(path):
        raise ConfigError(
            f"data= takes a .npz file, and {path} is none. Save its columns with numpy.savez(path, "
            "observations=..., actions=...). For a log of one-step choices, use env=table."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            shapes = {}
            for member in members:
                with archive.open(member) as stream:
                    shapes[member.removesuffix(".npy")] = _read_header(stream)[0]
    except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ConfigError(f"Cannot read {path}: {error}. Save it with numpy.savez.") from None

    names: dict[str, str] = {}
    for given in shapes:
        first, dot, rest = given.replace("/", ".", 1).partition(".")
        name = _OTHER_NAMES.get(first, first) + dot + rest
        if "state" in first and any(each.startswith(("obs", "next_obs")) for each in shapes):
            name = given  # a simulator's state, beside the observations
        if names.setdefault(name, given) != given:
            raise ConfigError(f"{path} has both {names[name]} and {given}. Keep one of them.")
    actions = next((names[name] for name in names if name.split(".")[0] == "actions"), None)
    if actions is None:
        raise ConfigError(
            f"{path} has no array named actions, only {', '.join(shapes) or 'other files'}. Save "
            "it as numpy.savez(path, observations=..., actions=...)."
        )
    n_rows = shapes[actions][0] if shapes[actions] else 0

    def chunks(size: int, wanted: set[str]) -> Iterator[Arrays]:
        chosen = [name for name in names if name in wanted]
        readers = [_read_rows(path, names[name], n_rows, size) for name in chosen]
        for parts in zip(*readers, strict=True):
            yield dict(zip(chosen, parts, strict=True))

    return Recording(str(path), n_rows, names, chunks)


def _read_header(stream: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _read_rows(path: Path, name: str, n_rows: int, size: int) -> Iterator[np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as stream:
            shape, is_by_column, dtype = _read_header(stream)
            if dtype.kind not in "biuf":
                raise ConfigError(
                    f"{path}: {name} holds {'Python objects' if dtype.hasobject else dtype}, and "
                    f"must hold numbers. Join episodes end to end, and save a Dict as {name}.KEY."
                )
            if shape[:1] != (n_rows,):
                raise ConfigError(
                    f"{path}: {name} has shape {shape}, and actions has {n_rows:,} rows. Each "
                    "array needs one row for each step."
                )
            starts = range(0, n_rows, size)
            if is_by_column:  # its rows do not lie together, so it is read whole
                whole = np.frombuffer(stream.read(), dtype).reshape(shape, order="F")
                yield from (whole[start : start + size] for start in starts)
                return
            for count in (min(size, n_rows - start) for start in starts):
                raw = stream.read(count * math.prod(shape[1:]) * dtype.itemsize)
                yield np.frombuffer(raw, dtype).reshape(count, *shape[1:])
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ConfigError(f"{path}: {name} is damaged ({error}).") from None


def _open_minari(data: str, mask_key: str | None) -> Recording:
    require_extra(f"data={data}", "minari", '"minari[hdf5]"', "minari", "h5py")
    import minari

    try:
        dataset = minari.load_dataset(name := data.removeprefix(MINARI))
    except FileNotFoundError:
        raise ConfigError(
            f"Minari has no data set {name} on this machine. See `minari list local`, or run: "
            f"minari download {name}"
        ) from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read {data}: {error}") from None

    def episodes() -> Iterator[Arrays]:
        for episode in dataset.iterate_episodes():
            arrays = dict(flattened(episode.actions, "actions"))
            for key in ("rewards", "terminations", "truncations"):
                arrays[key] = np.array(getattr(episode, key))
            arrays["truncations"][-1] = True  # the next row begins another episode
            states = dict(flattened(episode.observations, "observations"))
            if mask_key in (episode.infos or {}):
                states["masks"] = episode.infos[mask_key]
            for key, values in states.items():
                if len(values) != len(episode.rewards) + 1:
                    raise ConfigError(
                        f"{data}: episode {episode.id} has {len(values):,} rows of {key} for "
                        f"{len(episode.rewards):,} steps. It needs one more than it has steps, "
                        "for where the last one led."
                    )
                arrays[key], arrays[f"next_{key}"] = np.asarray(values[:-1]), np.asarray(values[1:])
            yield arrays

    names = {name: name for first in itertools.islice(episodes(), 1) for name in first}
    env_id = dataset.env_spec.id if dataset.env_spec else None
    return Recording(data, int(dataset.total_steps), names, lambda *_: episodes(), env_id)
