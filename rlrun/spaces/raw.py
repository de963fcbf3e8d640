"""Observations and masks as a program hands them to a policy, turned into what a learner takes."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from rlrun.errors import RunError
from rlrun.spaces.masks import check_mask
from rlrun.spaces.observations import Obs
from rlrun.spaces.rows import mask_row
from rlrun.spaces.sets import sets_of
from rlrun.spaces.spaces import Spaces, View


def encode_frame(spaces: Spaces, frame: Any) -> Obs:
    """One observation, not yet stacked. For a table, it may be a row of named cells."""
    with _as_value_error():
        if spaces.table and hasattr(frame, "items"):
            frame = spaces.table.encode(frame)
        return spaces.observations.widened(spaces.observations.acting.encode(frame))


def encode_mask(spaces: Spaces, frame: Any, mask: Any) -> np.ndarray | None:
    """`mask`, or else the one inside the latest observation, if the env keeps it there."""
    source = spaces.mask
    if mask is None and source and source.place == "obs" and isinstance(frame, Mapping):
        mask = frame.get(source.name)
    if mask is None and spaces.picked:
        mask = spaces.item_mask(encode_frame(spaces, frame)["vector"])
    with _as_value_error():
        return None if mask is None else check_mask(mask, spaces.actions)


def capacities_for(spaces: Spaces, frames: Sequence[Any], masks: Any) -> dict[str, int]:
    """The slots that each set needs for these observations, and their masks if there are any."""
    found, source = spaces.capacities, spaces.mask
    mask = None if masks is None else masks[0]
    if mask is None and source and source.place == "obs" and isinstance(frames[0], Mapping):
        mask = frames[0].get(source.name)
    for entry, _ in sets_of(spaces.observations):
        with _as_value_error():
            count = max(map(entry.count, frames))
        if entry.form == "padded":
            found[entry.name] = count
        elif entry.is_picked and mask is not None:
            found[entry.name] = max(1, entry.capacity + np.size(mask) - spaces.actions.counts[0])
        elif count > entry.capacity:
            # Doubling keeps the sizes few, but would move any choices that follow the slots.
            has_spare = entry.is_picked and spaces.actions.counts[0] > entry.capacity
            found[entry.name] = count if has_spare else 1 << (count - 1).bit_length()
    return found


def rows_of(observations: Any) -> list[Any]:
    """Each observation of a list, or of a dict of batches."""
    if not isinstance(observations, Mapping):
        return list(observations)
    return [_row(observations, row) for row in range(_count(observations))]


def encode_one(spaces: Spaces, obs: Any, mask: Any) -> View:
    """A batch of one. With a frame stack, `obs` holds that many observations."""
    stack = spaces.observations.stack
    frames = [obs] if stack == 1 else list(obs) if np.iterable(obs) else []
    if len(frames) != stack:
        raise ValueError(
            f"This policy takes its last {stack} observations. The player that policy.start() "
            "returns keeps them for you."
        )
    first, *later = (encode_frame(spaces, frame) for frame in frames)
    observations = spaces.observations
    encoded = functools.reduce(observations.next_stack, later, observations.first_stack(first))
    return View.single(encoded, encode_mask(spaces, frames[-1], mask))


def encode_many(spaces: Spaces, observations: Any, masks: Any) -> View:
    """A list or array with an observation in each row, or a dict or tuple of such batches."""
    if not np.iterable(observations):
        raise ValueError("act_batch takes a batch of observations. For one, use act.")
    is_of_a_tuple = any(isinstance(key, int) for key in spaces.observations.entries[0].path[:1])
    if isinstance(observations, tuple) and not is_of_a_tuple:
        observations = list(observations)
    count = _count(observations)
    if isinstance(masks, Mapping):
        masks = [mask_row(masks, row) for row in range(count)]
    if masks is not None and len(masks) != count:
        raise ValueError(f"There are {count} observations and {len(masks)} masks.")
    if not count:
        return View.zeros(spaces, 0)
    is_batched = isinstance(observations, np.ndarray | Mapping | tuple)
    has_mask_inside = masks is None and spaces.mask and spaces.mask.place == "obs"
    if is_batched and not (spaces.observations.stack > 1 or spaces.table or has_mask_inside):
        obs = spaces.observations.acting.encode_batch(observations, count)
        if obs is not None:
            obs = spaces.observations.widened(obs)
            obs = {name: np.array(part, order="C") for name, part in obs.items()}
            legal = None if masks is None else [encode_mask(spaces, None, each) for each in masks]
            return View(obs, None if legal is None else np.array(legal))

    views = []
    for row in range(count):
        try:
            observation = _row(observations, row, spaces.observations.stack)
            views.append(encode_one(spaces, observation, None if masks is None else masks[row]))
        except ValueError as error:
            raise ValueError(f"Row {row} of the batch: {error}") from None
    obs = {name: np.concatenate([view.obs[name] for view in views]) for name in views[0].obs}
    if all(view.mask is None for view in views):
        return View(obs, None)
    all_legal = np.ones((1, sum(spaces.actions.counts)), bool)
    return View(obs, np.concatenate([all_legal if v.mask is None else v.mask for v in views]))


def _count(batch: Any) -> int:
    if not _has_parts(batch):
        return len(batch)
    counts = {_count(part) if np.iterable(part) else None for part in _parts(batch)}
    if len(counts) != 1 or (count := counts.pop()) is None:
        raise ValueError("Each part of the batch must have a row for each observation.")
    return count


def _row(batch: Any, row: int, stack: int = 1) -> Any:
    if hasattr(batch, "iloc"):  # a DataFrame, whose [] picks columns
        return batch.iloc[row]
    if not _has_parts(batch):
        return batch[row]
    parts = [_row(part, row) for part in _parts(batch)]
    found = dict(zip(batch, parts, strict=True)) if isinstance(batch, Mapping) else tuple(parts)
    return found if stack == 1 else [_row(found, frame) for frame in range(_count(found))]


def _has_parts(batch: Any) -> bool:
    return isinstance(batch, Mapping | tuple)


def _parts(batch: Any) -> Sequence[Any]:
    return list(batch.values()) if isinstance(batch, Mapping) else batch


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise ValueError(f"Cannot use this observation: {error}.") from None
