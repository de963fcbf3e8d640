"""`env.info_keys` for a vector env, whose `info` has an array for each key."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlrun.core.state import State
from rlrun.envs.episodes import Episode
from rlrun.envs.info import OfferedKeys, as_number, entries_of, look_up
from rlrun.spaces.rows import info_row

_OF_THE_PROTOCOL = ("final_obs", "final_info")


class BatchTally:
    """As `InfoTally`, for N copies at once. `rows` are flags of shape (N,)."""

    def __init__(self, reductions: Mapping[str, str], count: int) -> None:
        self._reductions = reductions
        self._count = count
        self._values = {key: np.full(count, math.nan) for key in reductions}
        self._counts = {key: np.zeros(count, np.int64) for key in reductions}
        self._offered = OfferedKeys()
        self._outer_keys: set[Any] = set()

    def begin(self, info: Mapping[str, Any], rows: np.ndarray) -> None:
        self._note_keys(info)
        for key in self._reductions:
            self._values[key][rows] = self._column(info, key)[rows]
            self._counts[key][rows] = 0

    def add(self, info: Mapping[str, Any], rows: np.ndarray) -> None:
        self._note_keys(info)
        for key in self._reductions:
            self._combine(key, np.where(rows, self._column(info, key), math.nan))

    def add_row(self, info: Mapping[str, Any], row: int) -> None:
        """Takes the `info` of a single copy."""
        self._offered.add({key: as_number(value)[1] for key, value in entries_of(info)})
        for key in self._reductions:
            numbers = np.full(self._count, math.nan)
            numbers[row] = as_number(look_up(info, key))[0]
            self._combine(key, numbers)

    def complete(self, episode: Episode, row: int) -> Episode:
        """Gives `episode` the values of one copy."""
        info = {}
        for key, reduction in self._reductions.items():
            value, count = self._values[key][row].item(), self._counts[key][row].item()
            if reduction == "sum" and math.isnan(value):
                value = 0.0
            info[key] = value / (count or 1) if reduction == "mean" else value
        return episode.with_info(info, dict(self._offered.faults))

    def state_dict(self) -> State:
        return {
            "values": {key: values.copy() for key, values in self._values.items()},
            "counts": {key: counts.copy() for key, counts in self._counts.items()},
            "offered": dict(self._offered.faults),
        }

    def load_state_dict(self, state: State) -> None:
        for key in self._reductions:
            self._values[key][:] = state["values"][key]
            self._counts[key][:] = state["counts"][key]
        self._offered.faults = dict(state["offered"])
        self._outer_keys.clear()

    def _combine(self, key: str, numbers: np.ndarray) -> None:
        """`numbers` is NaN for each copy that has given none."""
        values, counts, reduction = self._values[key], self._counts[key], self._reductions[key]
        is_given = ~np.isnan(numbers)
        if reduction != "last":
            combined = np.maximum(values, numbers) if reduction == "max" else values + numbers
            numbers = np.where(counts > 0, combined, numbers)
        np.copyto(values, numbers, where=is_given)
        counts += is_given

    def _column(self, info: Mapping[str, Any], key: str) -> np.ndarray:
        """The number that each copy has given, or NaN."""
        given = look_up(info, key)
        if given is None:
            return np.full(self._count, math.nan)
        is_numeric = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
        if is_numeric and given.size == self._count:
            numbers = given.astype(np.float64).reshape(self._count)
        elif isinstance(given, np.ndarray | list | tuple) and np.shape(given)[:1] == (self._count,):
            numbers = np.array([as_number(each)[0] for each in given])
        else:
            numbers = np.full(self._count, as_number(given)[0])
        outer, dot, inner = ("", "", key) if key in info else key.rpartition(".")
        flags = look_up(info, f"{outer}{dot}_{inner}")
        is_given = ~np.isnan(numbers) & (True if flags is None else np.asarray(flags, bool))
        if is_given.any():
            self._offered.faults[key] = ""
        return np.where(is_given, numbers, math.nan)

    def _note_keys(self, info: Mapping[str, Any]) -> None:
        if not self._outer_keys.issuperset(info):
            self._outer_keys.update(info)
            own = {key: value for key, value in info.items() if key not in _OF_THE_PROTOCOL}
            for row in range(self._count):
                entries = entries_of(info_row(own, row))
                self._offered.add({key: as_number(value)[1] for key, value in entries})
