"""The scores of a policy's evaluation episodes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from rlrun.core.intervals import wilson_interval
from rlrun.envs.cases import Case
from rlrun.envs.episodes import Episode, GameResult
from rlrun.envs.info import OfferedKeys, mean_of_given
from rlrun.evaluation.budgets import Budgets, excess_of
from rlrun.evaluation.trace import Trace

_OUTCOMES = {"win": 1, "draw": 0, "loss": -1}


class Goal(NamedTuple):
    """What makes one evaluation better than another: first that it keeps any `budgets`, and then
    a figure of its `summary`."""

    metric: str = "mean_reward"
    lower_is_better: bool = False
    budgets: Budgets = MappingProxyType({})

    @property
    def keys(self) -> dict[str, Any]:
        """As `callbacks.eval` has them."""
        return {"metric": self.metric, "lower_is_better": self.lower_is_better}

    def excess(self, result: "Evaluation") -> float:
        return excess_of(result.info, self.budgets)

    def scores(self, result: "Evaluation") -> dict[str, Any]:
        """What `rank` goes by, and any roles' own."""
        scores: dict[str, Any] = {"mean_reward": result.mean_reward, self.metric: self.of(result)}
        if len(roles := result.role_rewards()) > 1:
            scores["roles"] = roles
        if result.leading_role:  # a checkpoint holds all roles, so the gain of each counts
            scores["merit"] = fmean(roles.values())
        if self.budgets:
            # Among many evaluations near a budget, the one that earns most is likely to be over
            # it in truth. So one that is within it by more than its noise comes first.
            doubt = excess_of(result.info, self.budgets, errors=1)
            scores |= {"excess": self.excess(result), "doubt": doubt}
        return scores

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else 1

    def of(self, result: "Evaluation") -> float:
        if self.metric == "mean_reward":
            return result.mean_reward
        return mean_of_given(result.values(self.metric).tolist())

    def rank(self, figures: Mapping[str, Any]) -> tuple[float, ...]:
        """Higher is better. The reward breaks a tie, and a figure that was never given is worst."""
        value = figures.get("merit", self.sign * figures[self.metric])
        within = (-figures["excess"], -figures["doubt"]) if self.budgets else ()
        return *within, -math.inf if math.isnan(value) else value, figures["mean_reward"]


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
    roles: tuple[str, ...] = field(default=(), kw_only=True)  # if the env has several
    cases: tuple[Case, ...] = field(default=(), kw_only=True, repr=False)
    trace: Trace | None = field(default=None, kw_only=True, repr=False, compare=False)
    effective_rows: float | None = field(default=None, kw_only=True)  # of an estimate from a log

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
            roles=tuple(each.role for each in episodes if each.role),
        )

    @property
    def mean_reward(self) -> float:
        """The mean over the episodes that count, or NaN if none does. Opposed roles are never
        averaged, so there it is that of the `leading_role`."""
        return float(self._counted.mean()) if len(self._counted) else math.nan

    @property
    def std_reward(self) -> float:
        """The standard deviation over the same episodes."""
        return float(self._counted.std()) if len(self._counted) else math.nan

    @property
    def _counted(self) -> np.ndarray:
        rewards = (
            self.rewards[self.places_of(role)] if (role := self.leading_role) else self.rewards
        )
        return rewards[~np.isnan(rewards)]

    @property
    def leading_role(self) -> str | None:
        """The first of the roles that have played, if they are opposed."""
        is_split = len({*self.roles}) > 1 and len({game.side for game in self.games}) > 1
        return self.roles[0] if is_split else None

    def places_of(self, role: str) -> list[int]:
        return [at for at, each in enumerate(self.roles) if each == role]

    def role_rewards(self) -> dict[str, float]:
        return {r: float(self.rewards[self.places_of(r)].mean()) for r in dict.fromkeys(self.roles)}

    def margin(self) -> float:
        """In the games, with each side counting alike, so that an easier one is no advantage."""
        sides = {game.side for game in self.games}
        return fmean(fmean(g.margin for g in self.games if g.side == side) for side in sides)

    def values(self, metric: str) -> np.ndarray:
        """Each episode's part in one of the figures of `summary`. NaN is none."""
        if metric == "success_rate":
            return np.zeros(len(self.rewards)) if self.successes is None else 1.0 * self.successes
        named = {"mean_reward": self.rewards, "mean_ep_length": self.lengths}
        return (named[metric] if metric in named else self.info[metric.removeprefix("info/")]) * 1.0

    def identities(self) -> list[tuple[int, float]]:
        """They are equal for repeats of one episode. It takes a trace."""
        assert self.trace
        return list(zip(self.trace.fingerprints, self.rewards.tolist(), strict=True))

    def n_distinct(self) -> int:
        """The number of levels, if the episodes go round the same ones, or else of episodes."""
        if not (self.trace and self.trace.has_levels) or self.cases[0].name:
            return len(self.rewards)
        episodes = self.identities()
        period = len({*episodes})
        return period if episodes[period:] == episodes[:-period] else len(episodes)

    def without_levels(self) -> Self:
        """A copy whose episodes all count, even if they look like repeats."""
        return replace(self, trace=self.trace and replace(self.trace, has_levels=False))

    def only(self, places: Sequence[int]) -> "Evaluation":
        """The episodes at those of the `places` that it has."""
        at = [place for place in places if place < len(self.rewards)]
        trace = self.trace
        return replace(
            self,
            rewards=self.rewards[at],
            lengths=self.lengths[at],
            successes=None if self.successes is None else self.successes[at],
            info={key: values[at] for key, values in self.info.items()},
            games=self.games and tuple(self.games[place] for place in at),
            roles=self.roles and tuple(self.roles[place] for place in at),
            cases=tuple(self.cases[place] for place in at),
            trace=trace and replace(trace, fingerprints=[trace.fingerprints[i] for i in at]),
        )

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
        figures |= {f"role/{role}/mean_reward": mean for role, mean in self.role_rewards().items()}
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
