"""The scores of a policy's evaluation episodes."""

import math
from dataclasses import dataclass, field

import numpy as np

from rlrun.core.intervals import wilson_interval
from rlrun.envs.episodes import Episode, GameResult
from rlrun.envs.info import OfferedKeys, mean_of_given

_OUTCOMES = {"win": 1, "draw": 0, "loss": -1}


@dataclass(frozen=True)
class Evaluation:
    """One entry per episode. A reward is NaN where no row of a log counted."""

    rewards: np.ndarray
    lengths: np.ndarray
    successes: np.ndarray | None  # None if the env never gave info["is_success"]
    capped: int  # episodes that the step cap had to end
    info: dict[str, np.ndarray] = field(default_factory=dict)  # for each of `env.info_keys`
    offered: OfferedKeys = field(default_factory=OfferedKeys, repr=False, compare=False)
    games: tuple[GameResult, ...] = field(default=(), kw_only=True)  # for a turn-based game

    @staticmethod
    def of(episodes: list[Episode], capped: int) -> "Evaluation":
        flags = [each.success for each in episodes]
        return Evaluation(
            rewards=np.array([each.reward for each in episodes]),
            lengths=np.array([each.length for each in episodes]),
            successes=None if {*flags} == {None} else np.array(list(map(bool, flags))),
            capped=capped,
            info={key: np.array([each.info[key] for each in episodes]) for key in episodes[0].info},
            offered=OfferedKeys(each.offered for each in episodes),
            games=tuple(each.game for each in episodes if each.game),
        )

    @property
    def mean_reward(self) -> float:
        """The mean over the episodes that count, or NaN if none does."""
        return float(self._counted.mean()) if len(self._counted) else math.nan

    @property
    def std_reward(self) -> float:
        """The standard deviation over the same episodes."""
        return float(self._counted.std()) if len(self._counted) else math.nan

    @property
    def _counted(self) -> np.ndarray:
        return self.rewards[~np.isnan(self.rewards)]

    def match_score(self) -> tuple[float, float, float]:
        """The share of the points in the games, with a half for a draw, and its 95% interval.

        A game weighs as much as its margin, so the share is above a half if the policy earns more
        than its opponents. The interval is Wilson's, for which repeats of one game count once.
        """
        margins = np.array([game.margin for game in self.games])
        stakes = np.abs(margins)
        stakes[stakes == 0] = stakes[stakes > 0].mean() if stakes.any() else 1  # of the draws
        share = float(0.5 + margins.sum() / stakes.sum() / 2)
        distinct = stakes[np.unique([g.fingerprint for g in self.games], return_index=True)[1]]
        count = distinct.sum() ** 2 / (distinct**2).sum()  # Kish's effective sample size
        return share, *wilson_interval(share, float(count))

    def cap_notice(self, cap: int) -> str:
        if len(self._counted) < len(self.rewards):
            return (
                f"Only {len(self._counted)} of {len(self.rewards)} evaluation episodes found a row "
                f"that counts within {cap:,} draws, and the score is theirs alone. Raise "
                "callbacks.eval.max_steps, or leave out the rows with the smallest propensity."
            )
        return (
            f"{self.capped} of {len(self.rewards)} evaluation episodes were cut at the cap of "
            f"{cap:,} steps. Change it with callbacks.eval.max_steps or env.max_episode_steps."
        )

    def summary(self) -> dict[str, float]:
        """The figures that a run logs under `eval/`."""
        figures = {
            "mean_reward": self.mean_reward,
            "std_reward": self.std_reward,
            "mean_ep_length": float(self.lengths.mean()),
            "std_ep_length": float(self.lengths.std()),
        }
        if self.successes is not None:
            figures["success_rate"] = float(self.successes.mean())
        seats = dict.fromkeys(game.seat for game in self.games)
        for seat in [None, *seats] if seats else ():
            outcomes = np.array([game.outcome for game in self.games if seat in (None, game.seat)])
            for name, outcome in _OUTCOMES.items():
                tag = f"{name}_rate" if seat is None else f"as/{seat}/{name}_rate"
                figures[tag] = float((outcomes == outcome).mean())
        for key in filter(self.offered.has, self.info):
            if not math.isnan(mean := mean_of_given(self.info[key].tolist())):
                figures[f"info/{key}"] = mean
        return figures
