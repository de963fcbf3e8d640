"""Dict and Tuple actions, which algorithms see as one flat row: all choices, and then all reals."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlrun.core.state import State
from rlrun.errors import ConfigError, RunError, suggest
from rlrun.spaces.actions import Actions, describe_plain_actions
from rlrun.spaces.observations import Path


class Leaf(NamedTuple):
    """A space that holds no others, and where it lies in the structure and in the flat row."""

    path: Path
    actions: Actions
    columns: slice


@dataclass(frozen=True)
class StructuredActions(Actions):
    """`parts` are the spaces directly inside, under `keys`. `shape` and `dtype` mean nothing."""

    keys: list[str | int] = field(default_factory=list)
    parts: list[Actions] = field(default_factory=list)

    @cached_property
    def n_choices(self) -> int:
        return sum(part.n_choices for part in self.parts)

    @cached_property
    def leaves(self) -> list[Leaf]:
        """In the order of the space."""
        leaves, ends = [], {False: 0, True: self.n_choices}
        for path, leaf in _walk(self, []):
            start = ends[leaf.continuous]
            ends[leaf.continuous] += leaf.size
            leaves.append(Leaf(path, leaf, slice(start, start + leaf.size)))
        return leaves

    def decode(self, action: np.ndarray) -> Any:
        return self._build(lambda leaf: leaf.actions.decode(action[leaf.columns]))

    def decode_batch(self, actions: np.ndarray) -> Any:
        return self._build(lambda leaf: leaf.actions.decode_batch(actions[:, leaf.columns]))

    def flat_mask(self, given: Any) -> Any:
        """A mask may have the structure of the actions. A part that it leaves out is all legal."""
        is_sequence = isinstance(given, list | tuple) and len(given) == len(self.parts)
        if self.kind == "Tuple" and is_sequence and not any(map(np.isscalar, given)):
            given = dict(enumerate(given))
        if not isinstance(given, Mapping):
            return super().flat_mask(given)
        for key in given.keys() - self.keys:
            advice = suggest(str(key), map(str, self.keys)).rstrip(".")
            raise RunError(f"the action mask has a part {key!r}, which the actions lack. {advice}")
        masks = []
        for key, part in zip(self.keys, self.parts, strict=True):
            size = sum(part.counts)
            mask = np.ones(size, bool) if given.get(key) is None else part.flat_mask(given[key])
            if mask.size != size:
                raise RunError(
                    f"the part {key!r} of the action mask has {mask.size} entries, and must "
                    + (f"have {size}, one for each choice" if size else "be None, as it is a Box")
                )
            masks.append(mask)
        return np.concatenate(masks)

    def _build(self, member_of: Callable[[Leaf], Any]) -> Any:
        return _assembled(self, map(member_of, self.leaves))


def leaves_of_actions(actions: Actions) -> list[Leaf]:
    """A plain space is its own one leaf."""
    if isinstance(actions, StructuredActions):
        return actions.leaves
    return [Leaf([], actions, slice(0, actions.size))]


def describe_actions(space: spaces.Space[Any]) -> Actions:
    """The `Actions` of a Gymnasium space. Refuses a kind that is not supported."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return describe_plain_actions(space)
    children = dict(space.spaces if isinstance(space, spaces.Dict) else enumerate(space.spaces))
    if not children:
        raise ConfigError(f"The action space has an empty {type(space).__name__}. Leave it out.")
    parts = [describe_actions(child) for child in children.values()]
    leaves = [leaf for part in parts for _, leaf in _walk(part, [])]
    leaves.sort(key=lambda leaf: leaf.continuous)
    return StructuredActions(
        "Dict" if isinstance(space, spaces.Dict) else "Tuple",
        shape=[],
        dtype="",
        low=[bound for leaf in leaves for bound in leaf.low],
        high=[bound for leaf in leaves for bound in leaf.high],
        keys=list(children),
        parts=parts,
    )


def actions_from_dict(saved: State) -> Actions:
    """The inverse of `dataclasses.asdict`."""
    if "parts" not in saved:
        return Actions(**saved)
    fields: State = saved | {"parts": list(map(actions_from_dict, saved["parts"]))}
    return StructuredActions(**fields)


def _walk(actions: Actions, path: Path) -> Iterator[tuple[Path, Actions]]:
    if isinstance(actions, StructuredActions):
        for key, part in zip(actions.keys, actions.parts, strict=True):
            yield from _walk(part, [*path, key])
    else:
        yield path, actions


def _assembled(actions: Actions, members: Iterator[Any]) -> Any:
    if not isinstance(actions, StructuredActions):
        return next(members)
    parts = [_assembled(part, members) for part in actions.parts]
    return dict(zip(actions.keys, parts, strict=True)) if actions.kind == "Dict" else tuple(parts)
