"""`env.info_keys`: the numbers in an env's `info`, reduced to one value for each episode."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np

from rlrun.core.arguments import convert
from rlrun.core.state import State, flatten
from rlrun.envs.episodes import Episode
from rlrun.errors import nearest

Reduction = Literal["sum", "mean", "max", "last"]

_COMBINE: dict[str, Callable[[float, float], float]] = {
    "sum": operator.add,
    "mean": operator.add,
    "max": max,
    "last": lambda _, value: value,
}
_MOST_LISTED = 20


def check_info_keys(given: Any) -> dict[str, str]:
    """The reduction of each key, from a mapping, or from names that each mean `last`."""
    if not isinstance(given, dict):
        given = dict.fromkeys([given] if isinstance(given, str) else given or [], "last")
    return {
        key: convert(reduction, Reduction, f"env.info_keys.{key}")
        for key, reduction in flatten(given).items()
    }


def look_up(info: Mapping[Any, Any], key: str) -> Any:
    """The value under `key`, or None. A dot leads into a nested dict."""
    if key in info:
        return info[key]
    outer, dot, inner = key.partition(".")
    nested = info.get(outer) if dot else None
    return look_up(nested, inner) if isinstance(nested, Mapping) else None


def entries_of(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of `info` and of the dicts directly inside it, under its dotted key."""
    for key, value in info.items():
        if isinstance(value, Mapping) and not prefix:
            yield from entries_of(value, f"{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def as_number(value: Any) -> tuple[float, str]:
    """`value` as a float and "", or else NaN and what it is instead."""
    try:
        if isinstance(value, str | bytes):  # float() would read some texts
            raise TypeError
        number = float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return math.nan, f"a value of type {type(value).__name__}"
    return number, "NaN" if math.isnan(number) else ""


class InfoTally:
    """The values of one env's current episode. What `reset` gave stands until a step gives one."""

    def __init__(self, reductions: Mapping[str, str]) -> None:
        self._reductions = reductions
        self._combine = {key: _COMBINE[reduction] for key, reduction in reductions.items()}

    def begin(self, info: Mapping[str, Any]) -> None:
        self._offered: dict[str, str] = {}
        self._outer_keys: set[Any] = set()
        self._values = dict(self._numbers(info))
        self._counts = dict.fromkeys(self._reductions, 0)

    def add(self, info: Mapping[str, Any]) -> None:
        values, counts = self._values, self._counts
        for key, number in self._numbers(info):
            values[key] = self._combine[key](values[key], number) if counts[key] else number
            counts[key] += 1

    def complete(self, episode: Episode) -> Episode:
        """Gives `episode` the values so far."""
        info = {}
        for key, reduction in self._reductions.items():
            value = self._values.get(key, 0.0 if reduction == "sum" else math.nan)
            info[key] = value / (self._counts[key] or 1) if reduction == "mean" else value
        return episode.with_info(info, dict(self._offered))

    def state_dict(self) -> State:
        parts: State = {"values": self._values, "counts": self._counts, "offered": self._offered}
        return {name: dict(part) for name, part in parts.items()}

    def load_state_dict(self, state: State) -> None:
        self._values = dict(state["values"])
        self._counts = dict(state["counts"])
        self._offered = dict(state["offered"])

    def _numbers(self, info: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
        offered = self._offered
        if not self._outer_keys.issuperset(info):
            self._outer_keys.update(info)
            for key, value in entries_of(info):
                if key not in offered:
                    offered[key] = as_number(value)[1]
        for key in self._reductions:
            if (value := look_up(info, key)) is not None:
                number, fault = as_number(value)
                if not fault:
                    offered[key] = ""
                    yield key, number
                elif key not in offered:
                    offered[key] = fault


class OfferedKeys:
    """The keys that an env has put in its `info` so far, over many episodes."""

    def __init__(self, episodes: Iterable[Episode] = ()) -> None:
        self.faults: dict[str, str] = {}  # "" for a key that has been a number
        for episode in episodes:
            self.add(episode.offered)

    def add(self, offered: Mapping[str, str]) -> None:
        for key, fault in offered.items():
            self.faults[key] = self.faults.get(key, fault) and fault

    def has(self, key: str) -> bool:
        """Whether `key` has ever been a number."""
        return self.faults.get(key) == ""

    def warnings(self, wanted: Iterable[str], n_episodes: int) -> list[str]:
        """One for each of the `wanted` keys that has never been a number."""
        numbers = sorted(filter(self.has, self.faults))
        listed = ", ".join(numbers[:_MOST_LISTED]) + ", ..." * (len(numbers) > _MOST_LISTED)
        choices = f"The numbers in its info are: {listed or 'none'}."
        warnings = []
        for key in wanted:
            if fault := self.faults.get(key):
                warnings.append(f"env.info_keys: {key} is {fault}, and not one number. {choices}")
            elif not self.has(key):
                match = nearest(key, set(numbers) - {*wanted}, cutoff=0.7)
                warnings.append(
                    f"env.info_keys: the env has not given {key} in {n_episodes:,} "
                    f"episode{'s' * (n_episodes != 1)}. {choices}"
                    + (f" Did you mean {match}?" if match else "")
                )
        return warnings


def mean_of_given(values: Iterable[float]) -> float:
    """The mean over the episodes that gave a value, or NaN if none did."""
    given = [value for value in values if not math.isnan(value)]
    return sum(given) / len(given) if given else math.nan
