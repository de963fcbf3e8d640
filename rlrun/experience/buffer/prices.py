"""Keeps costs within their budgets, by taking a price for each cost out of the rewards.

The prices are the Lagrange multipliers of Tessler et al. (2019), moved by a proportional-integral
controller as in Stooke et al. (2020). All that it goes by are ratios, so no scale needs tuning.
"""

from collections.abc import Mapping

import numpy as np

from rlrun.core.state import State
from rlrun.experience.buffer.columns import Column
from rlrun.spaces.scalers import Moments

COSTS = "costs"  # the buffer's column

_INTEGRAL_GAIN = 12.0  # over a whole run
_PROPORTIONAL_GAIN = 0.2
_MEMORY = 0.01  # of a run; the estimate of an episode's cost forgets over so much
_MARGIN = 0.03  # of a budget. A policy that aimed at it exactly would miss it half the time
_HIGHEST_LEVEL = 7.0  # at which a cost weighs a thousand times as much as the reward


def cost_columns(budgets: Mapping[str, float]) -> dict[str, Column]:
    sources = tuple(f"info.{key}" for key in budgets)
    return {COSTS: Column((len(sources),), source=sources)} if sources else {}


class Prices:
    """A cost's weight is exp(level) - 1, so it moves by steps near 0 and by factors further up."""

    def __init__(self, budgets: Mapping[str, float], n_envs: int, horizon: int) -> None:
        self._keys, self._horizon = [*budgets], horizon
        self._budgets = np.array([*budgets.values()], float)
        self._moments = Moments((1 + len(budgets),))  # of each step's reward and costs
        self._totals = np.zeros((n_envs, len(budgets)))  # of the episodes that are under way
        self._recent = np.zeros((3, len(budgets)))  # of those that ended: count, sum, squares
        self._integral, self._level = np.zeros((2, len(budgets)))
        self.time = 0  # the vector steps that it has seen
        self._refresh()

    def __call__(self, rewards: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The rewards less the costs, at about the rewards' own size."""
        return (rewards - costs @ self._prices) * self._shrinking

    def add(
        self, rewards: np.ndarray, costs: np.ndarray, ended: np.ndarray, valid: np.ndarray
    ) -> None:
        """Takes in new steps, with shape (T, N), and moves the prices."""
        if not valid.any():
            return
        self._moments.add(np.column_stack([rewards[valid], costs[valid]]))
        progress = rewards.size / self._horizon
        finished = self._finished(costs * valid[..., None], ended, valid)
        self._recent *= np.exp(-progress / _MEMORY)
        self._recent += [(finished**power).sum(axis=0) for power in range(3)]
        error = self._error()
        self._integral = (self._integral + _INTEGRAL_GAIN * progress * error).clip(
            0, _HIGHEST_LEVEL
        )
        self._level = np.maximum(self._integral + _PROPORTIONAL_GAIN * error, 0)
        self._refresh()

    def metrics(self) -> dict[str, float]:
        prices = self._prices.tolist()
        return {f"train/price/{key}": price for key, price in zip(self._keys, prices, strict=True)}

    def state_dict(self) -> State:
        arrays = {name: getattr(self, f"_{name}").copy() for name in _ARRAYS}
        return arrays | {"moments": self._moments.state_dict(), "time": self.time}

    def load_state_dict(self, state: State) -> None:
        for name in _ARRAYS:
            setattr(self, f"_{name}", np.array(state[name]))
        self._moments.load_state_dict(state["moments"])
        self.time = state["time"]
        self._refresh()

    def _finished(self, costs: np.ndarray, ended: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """The summed costs of each episode that has ended. Shape (episodes, costs)."""
        running = self._totals + np.cumsum(costs, axis=0, dtype=np.float64)
        envs, times = np.nonzero(ended.T)  # by env, and then by time
        marks = running[times, envs]
        follows = np.append(False, envs[1:] == envs[:-1])[: len(envs)]
        finished = marks - np.roll(marks, 1, axis=0) * follows[:, None]
        self._totals = running[-1].copy()
        is_last = np.append(envs[1:] != envs[:-1], True)[: len(envs)]
        self._totals[envs[is_last]] -= marks[is_last]
        return finished[valid[times, envs]]

    def _error(self) -> np.ndarray:
        """How far over its aim an episode's cost is, as a share from about -1 to 1."""
        count, total, squares = self._recent
        if count.any():
            mean = total / count
            spread = np.sqrt(np.maximum(squares / count - mean**2, 0))
        else:  # an episode that is over its budget need not end to show that
            mean, spread = self._totals.mean(axis=0), self._totals.std(axis=0)
        aim = self._budgets - _MARGIN * np.abs(self._budgets)
        scale = np.max([np.abs(mean), np.abs(self._budgets), spread], axis=0)
        return (mean - aim) / np.where(scale > 0, scale, 1)

    def _refresh(self) -> None:
        sizes = np.sqrt(self._moments.mean**2 + self._moments.variance)
        sizes[sizes == 0], weights = 1, np.expm1(self._level)
        self._prices = (weights * sizes[0] / sizes[1:]).astype(np.float32)
        self._shrinking = np.float32(1 / (1 + weights.sum()))


_ARRAYS = ("totals", "recent", "integral", "level")
