"""One copy's share of the batches that a vector env returns."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.errors import RunError


def observation_row(space: gym.Space[Any], batch: Any, row: int) -> Any:
    """`space` is that of one copy. Whatever is missing stays missing, for the checks to name."""
    if isinstance(space, gym.spaces.Dict) and isinstance(batch, Mapping):
        return {k: observation_row(space[k], batch[k], row) for k in space.keys() & batch.keys()}
    if isinstance(space, gym.spaces.Tuple) and isinstance(batch, tuple | list):
        pairs = zip(space.spaces, batch, strict=False)
        return tuple(observation_row(part, each, row) for part, each in pairs)
    try:
        return batch[row]
    except (TypeError, LookupError):
        raise RunError("the observation is no batch with a row for each env") from None


def info_row(info: Mapping[str, Any], row: int) -> dict[str, Any]:
    """In a batched info, the flags `_key` tell which copies have given `key`."""
    found = {}
    for key, values in info.items():
        flags = info.get(f"_{key}")
        if str(key).startswith("_") or (flags is not None and not flags[row]):
            continue
        if isinstance(values, Mapping):
            found[key] = info_row(values, row)
        else:
            is_batch = isinstance(values, list | tuple) or np.ndim(values) > 0
            found[key] = values[row] if is_batch else values
    return found


def mask_row(masks: Any, row: int) -> Any:
    """From a row for each copy, or from a dict of such batches, for Dict actions."""
    return info_row(masks, row) if isinstance(masks, Mapping) else masks[row]


def final_step(
    space: gym.Space[Any], info: Mapping[str, Any], row: int, terminated: bool, mask: str | None
) -> tuple[Any, dict[str, Any]]:
    """The last observation and info of an episode, from an env that has reset in the same step.
    The observation may be None if the episode has `terminated`, since nothing follows that.
    `mask` is the key under which `info` may hold an action mask."""
    final = info.get("final_obs")
    if isinstance(final, np.ndarray | list):  # an item for each copy, whatever the space
        observation = final[row]
    else:
        observation = None if final is None else observation_row(space, final, row)
    if observation is None and not terminated:
        raise RunError(
            "an episode was truncated, and its last observation is not in "
            'info["final_obs"], where an env that resets in the same step must put it'
        )
    if "final_info" not in info:
        # Then a mask can only be of the new episode, and all else is taken to be of the old one.
        return observation, info_row(
            {k: v for k, v in info.items() if k not in (mask, "final_obs")}, row
        )
    final_info = info["final_info"]
    is_batched = isinstance(final_info, Mapping)
    return observation, info_row(final_info, row) if is_batched else final_info[row] or {}
