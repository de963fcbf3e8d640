"""What is known of an episode that has ended."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple


class GameResult(NamedTuple):
    """How a game went for one seat."""

    seat: str
    outcome: int  # 1 for a win, 0 for a draw and -1 for a loss
    margin: float  # its total reward, less the mean of the other seats' totals
    fingerprint: int  # of its moves and its rewards; equal for repeats of one game


class _Totals(NamedTuple):
    reward: float
    length: int
    success: bool | None = None  # None if the env never gave info["is_success"]


class Episode(_Totals):
    """An episode that has ended: the sum of its rewards, and its length in steps.

    Programs may unpack it as three values, so whatever else it tells is an attribute.
    """

    info: Mapping[str, float] = MappingProxyType({})
    """The value of each of `env.info_keys`. Where none was given, a sum is 0 and the rest NaN."""

    offered: Mapping[str, str] = MappingProxyType({})
    """The keys that its `info` dicts had, each with why it is no number, or else with ""."""

    game: GameResult | None = None
    """How it ended, if it was a turn-based game."""

    def with_info(self, info: Mapping[str, float], offered: Mapping[str, str]) -> "Episode":
        self.info, self.offered = info, offered
        return self

    def to_state(self) -> list[Any]:
        return [*self, dict(self.info), dict(self.offered)] if self.info else [*self]

    @staticmethod
    def from_state(state: list[Any]) -> "Episode":
        episode = Episode(*state[:3])
        return episode.with_info(*state[3:]) if state[3:] else episode
