"""The numbers in an env's `info`: reading them, and noticing a key that never comes."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from rlrun.core.arguments import convert
from rlrun.core.state import State, flatten
from rlrun.errors import nearest

Reduction = Literal["sum", "mean", "max", "last"]

_MOST_LISTED = 20

log = logging.getLogger(__name__)

_PATIENCE = 20  # episodes; a key may stand for a rare event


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


class InfoReader:
    """Reads the numbers under `keys`, and notes all the keys that the env offers."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = list(keys)
        self.offered = OfferedKeys()
        self._outer_keys: set[Any] = set()

    def has_new_keys(self, info: Mapping[str, Any]) -> bool:
        """Whether it has any that no earlier `info` had."""
        if is_new := not self._outer_keys.issuperset(info):
            self._outer_keys.update(info)
        return is_new

    def note(self, info: Mapping[str, Any]) -> None:
        self.offered.add({key: as_number(value)[1] for key, value in entries_of(info)})

    def numbers(self, info: Mapping[str, Any]) -> list[float]:
        """One for each key, with NaN where `info` has none."""
        if self.has_new_keys(info):
            self.note(info)
        numbers, faults = [], self.offered.faults
        for key in self.keys:
            number = math.nan
            if (value := look_up(info, key)) is not None:
                number, fault = as_number(value)
                faults[key] = faults.get(key, fault) and fault
            numbers.append(number)
        return numbers


class OfferedKeys:
    """The keys that an env has put in its `info` so far, over many episodes."""

    def __init__(self, offers: Iterable[Mapping[str, str]] = ()) -> None:
        self.faults: dict[str, str] = {}  # "" for a key that has been a number
        for offered in offers:
            self.add(offered)

    def add(self, offered: Mapping[str, str]) -> None:
        for key, fault in offered.items():
            self.faults[key] = self.faults.get(key, fault) and fault

    def has(self, key: str) -> bool:
        """Whether `key` has ever been a number."""
        return self.faults.get(key) == ""

    def warnings(
        self, wanted: Iterable[str], n_episodes: int, asker: str = "env.info_keys"
    ) -> list[str]:
        """One for each of the `wanted` keys that has never been a number."""
        numbers = sorted(filter(self.has, self.faults))
        listed = ", ".join(numbers[:_MOST_LISTED]) + ", ..." * (len(numbers) > _MOST_LISTED)
        choices = f"The numbers in its info are: {listed or 'none'}."
        warnings = []
        for key in wanted:
            if fault := self.faults.get(key):
                warnings.append(f"{asker}: {key} is {fault}, and not one number. {choices}")
            elif not self.has(key):
                match = nearest(key, set(numbers) - {*wanted}, cutoff=0.7)
                warnings.append(
                    f"{asker}: the env has not given {key} in {n_episodes:,} "
                    f"episode{'s' * (n_episodes != 1)}. {choices}"
                    + (f" Did you mean {match}?" if match else "")
                )
        return warnings


def mean_of_given(values: Iterable[float]) -> float:
    """The mean over the episodes that gave a value, or NaN if none did."""
    given = [value for value in values if not math.isnan(value)]
    return sum(given) / len(given) if given else math.nan


class InfoWatch:
    """A key gets a tag only once the env has given it, so a misspelt sum is never logged as 0."""

    def __init__(self, keys: Iterable[str], stored_keys: Iterable[str]) -> None:
        self.keys, self.stored_keys = list(keys), list(stored_keys)  # the latter are of columns
        self.offered = OfferedKeys()
        self._n_episodes = 0
        self._has_warned = False

    def add(self, offered: Mapping[str, str], n_episodes: int = 1) -> None:
        self.offered.add(offered)
        self._n_episodes += n_episodes
        if self._n_episodes >= _PATIENCE:
            self.warn()

    def warn(self) -> None:
        """Tells of the keys that have not appeared so far, unless that has been done."""
        if self._n_episodes and not self._has_warned:
            self._has_warned = True
            warnings = self.offered.warnings(self.keys, self._n_episodes)
            warnings += self.offered.warnings(
                self.stored_keys, self._n_episodes, "A column's source"
            )
            for warning in warnings:
                log.warning(warning)

    def means(self, infos: Sequence[Mapping[str, float]]) -> dict[str, float]:
        """Over the episodes that these are the `info` of."""
        keys = filter(self.offered.has, self.keys)
        means = {key: mean_of_given(info[key] for info in infos) for key in keys}
        return {key: mean for key, mean in means.items() if not math.isnan(mean)}

    def state_dict(self) -> State:
        return {"offered": self.offered.faults, "n_episodes": self._n_episodes}

    def load_state_dict(self, state: State) -> None:
        self.offered.faults, self._n_episodes = state["offered"], state["n_episodes"]
