"""Checks and encodes what a vector env returns, a whole batch at a time.

A batch with anything unusual in it goes through the checks of a single env row by row. So both
accept the same, and an error names the copy at fault.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.envs.info import InfoReader, as_number, look_up
from rlrun.envs.interface import VectorEnv, one_number
from rlrun.envs.making.vector import attribute_reader
from rlrun.errors import RunError
from rlrun.spaces.masks import ITEMS, check_mask
from rlrun.spaces.observations import LARGEST_FLOAT32, Obs
from rlrun.spaces.rows import final_step, info_row, mask_row, observation_row
from rlrun.spaces.spaces import Spaces

_OF_THE_PROTOCOL = ("final_obs", "final_info")


class BatchReader:
    """Reads the results of one vector env of N copies."""

    def __init__(self, env: VectorEnv, spaces: Spaces) -> None:
        self._space = env.single_observation_space
        self._spaces = spaces
        self._count = env.num_envs
        is_method = spaces.mask and spaces.mask.place == "method"
        self._mask_method = spaces.mask and is_method and attribute_reader(env, spaces.mask.name)

    def frames(self, batch: Any) -> Obs:
        """The N observations, not yet stacked."""
        observations = self._spaces.observations
        if (encoded := observations.encode_batch(batch, self._count)) is not None:
            return encoded
        rows = []
        for row in range(self._count):
            with _blaming(row):
                rows.append(observations.encode(observation_row(self._space, batch, row)))
        return {name: np.stack([each[name] for each in rows]) for name in rows[0]}

    def column(self, given: Any, field: str, dtype: type) -> np.ndarray:
        """A copy of the rewards or of one kind of flag, with shape (N,)."""
        try:
            return np.asarray(given).astype(dtype).reshape(self._count)
        except (TypeError, ValueError):
            raise RunError(
                f"step() must give {field} for each of {self._count} envs, not {given!r:.60}"
            ) from None

    def rewards(self, given: Any) -> np.ndarray:
        rewards = self.column(given, "a reward", np.float64)
        if not np.abs(rewards).max() <= LARGEST_FLOAT32:
            for row, reward in enumerate(rewards):
                with _blaming(row):
                    one_number(reward, "reward")
        return rewards

    def masks(self, batch: Any, info: Mapping[str, Any], live: np.ndarray) -> np.ndarray:
        """With shape (N, choices). A copy that is not `live` needs no legal action."""
        source, actions = self._spaces.mask, self._spaces.actions
        assert source
        holder = info if source.place == "info" else batch
        given: Any
        if source.place == ITEMS:
            given = self._spaces.item_mask(self.frames(batch)["vector"])
        else:
            given = self._mask_method() if self._mask_method else holder.get(source.name)
        is_given = info.get(f"_{source.name}") if source.place == "info" else None
        if is_given is None:
            is_given = np.full(self._count, given is not None)

        masks = np.zeros((self._count, sum(actions.counts)), bool)
        if (
            isinstance(given, np.ndarray)
            and given.dtype.kind in "biuf"
            and given.size == masks.size
        ):
            values = given.reshape(masks.shape)
            masks = (values == 1) & ((values == 0) | (values == 1)).all(axis=1, keepdims=True)
        is_usual = np.logical_and.reduce([masks[:, head].any(axis=1) for head in actions.heads])
        for row in np.flatnonzero(~(is_usual & is_given)):
            with _blaming(row):
                mask = self._mask_in(given, int(row)) if is_given[row] else None
                masks[row] = check_mask(mask, actions, live[row])
        return masks

    def _mask_in(self, given: Any, row: int) -> Any:
        source, space = self._spaces.mask, self._space
        inside = space.spaces if isinstance(space, gym.spaces.Dict) else {}
        if source and source.place == "obs" and source.name in inside:
            return observation_row(inside[source.name], given, row)
        if not isinstance(given, Mapping) and len(given) != self._count:
            raise RunError("the action mask is no batch with a row for each env")
        return mask_row(given, row)

    def final(
        self, info: Mapping[str, Any], row: int, terminated: bool
    ) -> tuple[Obs | None, np.ndarray | None, Mapping[str, Any]]:
        """The last frame, mask and info of a copy that the env has reset in the same step."""
        source = self._spaces.mask
        with _blaming(row):
            observation, final_info = final_step(
                self._space, info, row, terminated, source.name if source else None
            )
            frame = None if observation is None else self._spaces.observations.encode(observation)
            if not source:
                return frame, None, final_info
            # A method would speak of the new episode.
            holder = {"info": final_info, "obs": observation}.get(source.place) or {}
            given = None if terminated else holder.get(source.name)
            if source.place == ITEMS and frame and not terminated:
                given = self._spaces.item_mask(frame["vector"])
            return frame, check_mask(given, self._spaces.actions, live=False), final_info

    def successes(self, info: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Which copies have given `info["is_success"]`, and what each gave."""
        flags = self.column(info["is_success"], 'info["is_success"]', bool)
        return np.asarray(info.get("_is_success", np.ones_like(flags)), bool), flags


@contextmanager
def _blaming(row: int | np.integer[Any]) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise RunError(f"in copy {row}, {error}") from None


def batch_numbers(reader: InfoReader, info: Mapping[str, Any], count: int) -> np.ndarray:
    """As `reader.numbers`, with a row for each of `count` copies."""
    if reader.has_new_keys(info):
        own = {key: value for key, value in info.items() if key not in _OF_THE_PROTOCOL}
        for row in range(count):
            reader.note(info_row(own, row))
    numbers = np.full((count, len(reader.keys)), math.nan)
    for key, column in zip(reader.keys, numbers.T, strict=True):
        if (given := look_up(info, key)) is None:
            continue
        if isinstance(given, np.ndarray) and given.dtype.kind in "biuf" and given.size == count:
            column[:] = given.ravel()
        elif isinstance(given, np.ndarray | list | tuple) and np.shape(given)[:1] == (count,):
            column[:] = [as_number(each)[0] for each in given]
        else:
            column[:] = as_number(given)[0]
        outer, dot, inner = ("", "", key) if key in info else key.rpartition(".")
        if (flags := look_up(info, f"{outer}{dot}_{inner}")) is not None:
            column[~np.asarray(flags, bool)] = math.nan
        if not np.isnan(column).all():
            reader.offered.faults[key] = ""
    return numbers
