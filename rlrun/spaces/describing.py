"""Decides how each part of an observation space is encoded."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from rlrun.errors import ConfigError, suggest
from rlrun.spaces.observations import Entry, Observations, Path

_SMALLEST_IMAGE = 8  # smaller grids, such as MiniGrid's 7x7 codes, suit an MLP


def describe_observations(
    space: spaces.Space[Any],
    stack: int = 1,
    skip: str | None = None,
    dtype: str = "float32",
    image: bool | None = None,
    sees_edges: bool = True,
    drop: Collection[str] = (),
    critic_only: Collection[str] = (),
) -> tuple[Observations, dict[str, spaces.Space[Any]]]:
    """The encoding of `space` without its top-level key `skip` and the entries in `drop`. Also
    the other entries that no network takes, by their names.

    `image` says whether grids are images. By default their type, bounds and size decide.
    """
    entries, left_out, leaves = [], {}, list(named_leaves(space, []))
    names = {name_of(path[:depth]) for path, _ in leaves for depth in range(1, len(path) + 1)}
    for key, given in (("drop", drop), ("critic_only", critic_only)):
        for name in {*given} - names:
            advice = suggest(name, sorted(names))
            raise ConfigError(f"env.{key}: the observation has no {name}. {advice}")
    for path, leaf in leaves:
        own_names = {name_of(path[: depth + 1]) for depth in range(len(path))}
        if own_names & {*drop} or (skip is not None and path[:1] == [skip]):
            continue
        if entry := _image(path, leaf, image, sees_edges) or _entry(path, leaf, dtype):
            entries.append(replace(entry, critic_only=bool(own_names & {*critic_only})))
        else:
            left_out[name_of(path)] = leaf
    if not entries:
        raise ConfigError(
            f"Nothing in the observation space {space} can be fed to a network. "
            "Turn it into numbers with a wrapper in env.wrappers."
        )
    if all(entry.critic_only for entry in entries):
        raise ConfigError("env.critic_only leaves the policy nothing to see. Name fewer entries.")
    for entry in (entry for entry in entries if entry.critic_only and entry.kind == "image"):
        raise ConfigError(f"env.critic_only cannot take the {entry.label}, which is an image.")
    if image and not any(entry.kind == "image" for entry in entries):
        raise ConfigError(
            f"env.image=true needs a Box or MultiBinary of 2 to 4 axes, and {space} has none."
        )
    return Observations(entries, stack, dtype), left_out


def name_of(path: Path) -> str:
    """An entry's name in `env.drop`, such as `orders` or `sensors.1`."""
    return ".".join(map(str, path))


def named_leaves(space: spaces.Space[Any], path: Path) -> Iterator[tuple[Path, spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict):
        for key, child in space.spaces.items():
            yield from named_leaves(child, [*path, key])
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space.spaces):
            yield from named_leaves(child, [*path, index])
    else:
        yield path, space


def _entry(path: Path, space: spaces.Space[Any], dtype: str) -> Entry | None:
    shape = [int(size) for size in space.shape or ()]
    if isinstance(space, spaces.Box):
        return Entry(path, "real", shape, dtype=dtype)
    if isinstance(space, spaces.MultiBinary):
        return Entry(path, "binary", shape)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        return Entry(path, "one_hot", shape, counts, np.ravel(space.start).tolist(), "float64")
    return None


def _image(
    path: Path, space: spaces.Space[Any], wanted: bool | None, sees_edges: bool
) -> Entry | None:
    shape = [int(size) for size in space.shape or ()]
    is_grid = isinstance(space, spaces.Box | spaces.MultiBinary) and len(shape) in (2, 3, 4)
    if not is_grid or wanted is False:
        return None
    channels_last = len(shape) > 2 and _ends_in_channels(*shape[-3:])
    sides = shape[-3:-1] if channels_last else shape[-2:]
    if not (wanted or (min(sides) >= _SMALLEST_IMAGE and _looks_like_an_image(space))):
        return None
    brightest = float(space.high.max()) if isinstance(space, spaces.Box) else 1.0
    is_bytes = isinstance(space, spaces.MultiBinary) or space.dtype in (np.uint8, np.bool_)
    return Entry(
        path,
        "image",
        shape,
        dtype="uint8" if is_bytes else "float32",
        brightest=brightest if 0 < brightest < 1e6 else 1.0,  # or else it has no real bound
        channels_last=channels_last,
        sees_edges=sees_edges and any(side % 2 for side in sides),
    )


def _looks_like_an_image(space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Box) or space.low.any():
        return False
    shape, brightest = space.shape, space.high.max()
    if space.dtype == np.uint8:
        return bool(brightest == 255 or (len(shape) > 2 and brightest > 0))
    return len(shape) == 3 and brightest in (1, 255) and min(shape[0], shape[2]) <= 4


def _ends_in_channels(first: int, middle: int, last: int) -> bool:
    """Two equal neighbours are the sides of a square. Otherwise the channels are the fewer."""
    return middle != last and (first == middle or last < first)
