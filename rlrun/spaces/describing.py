"""Decides how each part of an observation space is encoded."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from rlrun.errors import ConfigError, suggest
from rlrun.spaces.observations import Entry, Observations, Path, name_of
from rlrun.spaces.sets import SetEntry

_SMALLEST_IMAGE = 8  # smaller grids, such as MiniGrid's 7x7 codes, suit an MLP
_USUAL_ITEMS, _USUAL_NODES = 64, 32  # a Graph takes room for every pair of its nodes
_MOST_CHOICES_AS_ITEMS = 256


@dataclass(frozen=True)
class SetKeys:
    """What the keys of `env` say of sets. `choices` are those of a Discrete action."""

    entities: Collection[str] = ()
    picks: str | None = None
    max_entities: int | None = None
    choices: int | None = None

    def capacity(self, name: str, is_graph: bool) -> int:
        """The slots of a Sequence or a Graph."""
        if name == self.picks and self.choices:
            return min(self.choices, self.max_entities or self.choices)
        # The action may yet turn out to pick from it.
        choices = min(self.choices or 0, _MOST_CHOICES_AS_ITEMS)
        return self.max_entities or max(_USUAL_NODES if is_graph else _USUAL_ITEMS, choices)


def describe_observations(
    space: spaces.Space[Any],
    stack: int = 1,
    skip: str | None = None,
    dtype: str = "float32",
    image: bool | None = None,
    sees_edges: bool = True,
    drop: Collection[str] = (),
    critic_only: Collection[str] = (),
    sets: SetKeys | None = None,
    cnn_layers: list[list[int]] | None = None,
) -> tuple[Observations, dict[str, spaces.Space[Any]]]:
    """The encoding of `space` without its top-level key `skip` and the entries in `drop`. Also
    the other entries that no network takes, by their names.

    `image` says whether grids are images. By default their type, bounds and size decide. Without
    `sets`, no entry is read as one.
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
        entry: Entry | None = _set(path, leaf, sets) if sets else None
        entry = entry or _image(path, leaf, image, sees_edges, cnn_layers)
        if entry := entry or _entry(path, leaf, dtype):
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
    has_image = any(entry.kind == "image" for entry in entries)
    if cnn_layers and not (has_image or image):
        raise ConfigError(
            "env.cnn_layers needs an image. Set env.image=true, or env.cnn_layers=null."
        )
    if image and not has_image:
        raise ConfigError(
            f"env.image=true needs a Box or MultiBinary of 2 to 4 axes, and {space} has none."
        )
    if sets:
        _check_sets(entries, sets, stack)
    return Observations(entries, stack, dtype), left_out


def _set(path: Path, space: spaces.Space[Any], keys: SetKeys) -> SetEntry | None:
    name, edge_space = name_of(path), None
    form: Any
    if isinstance(space, spaces.Sequence):
        form, item_space = "stacked" if space.stack else "listed", space.feature_space
    elif isinstance(space, spaces.Graph):
        form, item_space, edge_space = "graph", space.node_space, space.edge_space
    elif name in keys.entities or name == keys.picks:
        if not isinstance(space, spaces.Box | spaces.MultiBinary) or len(space.shape) != 2:
            raise ConfigError(
                f"env.{'picks' if name == keys.picks else 'entities'}: {name} is {space}, and a "
                "set must be a Sequence, a Graph, or a Box of shape (items, features)."
            )
        row = Entry([], "real" if isinstance(space, spaces.Box) else "binary", [space.shape[1]])
        return SetEntry(path, "set", [space.shape[0]], item=[row], is_picked=name == keys.picks)
    else:
        return None
    item, edge = _leaves(item_space), [] if edge_space is None else _leaves(edge_space)
    if not item or edge is None:
        return None
    shape = [keys.capacity(name, form == "graph")]
    return SetEntry(
        path, "set", shape, form=form, item=item, edge=edge, is_picked=name == keys.picks
    )


def _leaves(space: spaces.Space[Any]) -> list[Entry] | None:
    """Those of an item or an edge. None if no network takes one of them."""
    found = [_entry(path, leaf, "float32") for path, leaf in named_leaves(space, [])]
    return [*filter(None, found)] if all(found) else None


def _check_sets(entries: list[Entry], keys: SetKeys, stack: int) -> None:
    sets = {entry.name: entry for entry in entries if isinstance(entry, SetEntry)}
    for key, given in (("entities", keys.entities), ("picks", [keys.picks] if keys.picks else [])):
        for name in {*given} - {*sets}:
            advice = suggest(name, [entry.name for entry in entries])
            raise ConfigError(f"env.{key}: the observation has no set {name}. {advice}")
    if keys.max_entities and all(entry.form == "padded" for entry in sets.values()):
        raise ConfigError("env.max_entities is for a Sequence or a Graph, and there is none.")
    for entry in sets.values():
        if stack > 1 or entry.critic_only:
            key = "frame_stack" if stack > 1 else "critic_only"
            raise ConfigError(f"env.{key} cannot take the {entry.label}, which is a set.")
        if entry.is_picked and (keys.choices or 0) < entry.capacity:
            raise ConfigError(
                f"env.picks needs a Discrete action, with a choice for each item of {entry.name}."
            )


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
    path: Path,
    space: spaces.Space[Any],
    wanted: bool | None,
    sees_edges: bool,
    cnn_layers: list[list[int]] | None,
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
        cnn_layers=cnn_layers or None,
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
