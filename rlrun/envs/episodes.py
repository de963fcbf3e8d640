"""Episodes, and the one tracker that adds them up for single, vector and compiled envs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rlrun.core.state import State
from rlrun.envs.info import InfoReader

RETURN, LENGTH, SUCCESS, FIRST_KEY = 0, 1, 2, 4  # places in a row of totals

_KINDS = ("sum", "mean", "max", "last")
_SUM, _MEAN, _MAX, LAST = range(4)


class GameResult(NamedTuple):
    """How a game went for one seat."""

    seat: str
    outcome: int  # 1 for a win, 0 for a draw and -1 for a loss
    margin: float  # its total reward, less the mean of the other seats' totals
    fingerprint: int  # of its moves and its rewards; equal for repeats of one game
    side: int = 0


@dataclass(slots=True)
class Episode:
    """An episode that has ended: the sum of its rewards, and its length in steps."""

    reward: float
    length: int
    success: bool | None = None  # None if the env never gave info["is_success"]

    info: dict[str, float] = field(default_factory=dict)
    """The value of each of `env.info_keys`. Where none was given, a sum is 0 and the rest NaN."""

    offered: dict[str, str] = field(default_factory=dict)
    """The keys that the env's `info` has had, each with why it is no number, or else with ""."""

    game: GameResult | None = None  # how it ended, if it was a game between sides
    role: str | None = None  # whose reward it is, if the env has several roles

    def to_state(self) -> list[Any]:
        """The arguments that make it again, without its game."""
        return [self.reward, self.length, self.success, self.info, self.offered]


class EpisodeTracker:
    """The totals of the present episode in each of N envs, whatever steps them.

    A row of `totals` has the return and the length. Then it has a pair of a value and a count for
    the success flag, and one for each key of `reductions`. `reader` reads those keys, and after
    them the `stored_keys`, which go into the buffer.
    """

    def __init__(
        self, count: int, reductions: Mapping[str, str], stored_keys: Sequence[str]
    ) -> None:
        self.reader = InfoReader([*reductions, *stored_keys])
        self.kinds = [_KINDS.index(each) for each in reductions.values()]
        self.blank = np.array([0, 0, *[math.nan, 0] * (1 + len(reductions))])
        self.totals = np.tile(self.blank, (count, 1))

    def begin(self, rows: int | np.ndarray, numbers: ArrayLike | None = None) -> None:
        """The `numbers` that a reset gave stand until a step gives others."""
        self.totals[rows] = self.blank
        if numbers is not None:
            self.totals[rows, FIRST_KEY::2] = np.asarray(numbers)[..., : len(self.kinds)]

    def add_numbers(self, numbers: np.ndarray) -> None:
        """`reduce_numbers` for all N envs at once."""
        values, counts = self.totals[:, FIRST_KEY::2], self.totals[:, FIRST_KEY + 1 :: 2]
        kinds, numbers = np.array(self.kinds), numbers[:, : len(self.kinds)]
        combined = np.where(kinds == _MAX, np.maximum(values, numbers), values + numbers)
        is_given = ~np.isnan(numbers)
        np.copyto(values, np.where(counts * (kinds != LAST), combined, numbers), where=is_given)
        counts += is_given

    def episode(self, totals: list[float]) -> Episode:
        """The episode that a row of totals stands for."""
        success = None if math.isnan(totals[SUCCESS]) else bool(totals[SUCCESS])
        episode = Episode(totals[RETURN], int(totals[LENGTH]), success)
        if self.reader.keys:
            episode.offered = dict(self.reader.offered.faults)
            for index, kind in enumerate(self.kinds):
                value, count = totals[FIRST_KEY + 2 * index :][:2]
                value = 0.0 if kind == _SUM and math.isnan(value) else value
                value = value / count if kind == _MEAN and count else value
                episode.info[self.reader.keys[index]] = value
        return episode

    def state_dict(self) -> State:
        return {"totals": self.totals.copy(), "offered": dict(self.reader.offered.faults)}

    def load_state_dict(self, state: State) -> None:
        self.totals[...] = state["totals"]
        self.reader.offered.add(state["offered"])


def reduce_numbers(pairs: Any, numbers: Any, kinds: Any, count: int) -> None:
    """Takes a step's `numbers` into one env's pairs of a value and a count. NaN is left out.

    It is a plain loop, so that the fast backend can compile this very code.
    """
    for key in range(count):
        number = numbers[key]
        if not math.isnan(number):
            if pairs[2 * key + 1] and kinds[key] != LAST:
                value = pairs[2 * key]
                number = max(value, number) if kinds[key] == _MAX else value + number
            pairs[2 * key] = number
            pairs[2 * key + 1] += 1
