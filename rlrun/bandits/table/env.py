"""`env=table`: each row is a context, and an episode is one round."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from gymnasium import spaces

from rlrun.bandits.table.dataset import Request, load_dataset
from rlrun.core.arguments import FileName, Range
from rlrun.core.state import State
from rlrun.envs.interface import REJECTED, RowEnv, Rows
from rlrun.errors import ConfigError


class Table(RowEnv):
    """With `label`, the arm that the row names pays 1. With `action` and `reward`, the rows are a
    log, and one counts only if the policy picks its action (Li et al., 2011)."""

    def __init__(
        self,
        path: FileName,
        label: str | None = None,
        action: str | None = None,
        reward: str | None = None,
        propensity: str | None = None,
        drop: Sequence[str] = (),
        categorical: Sequence[str] = (),
        holdout: Annotated[float, Range(0, 0.9, exclude_low=True)] = 0.2,
        decimal: Literal["point", "comma"] | None = None,
        encoding: str | None = None,
        held_out: bool = False,
        assume_uniform: bool | None = None,
        merge_numbers: bool = True,  # the labels 1 and 1.0 are one arm
    ) -> None:
        self.is_log = bool(action and reward and not label)
        if not self.is_log and (not label or action or reward or propensity):
            raise ConfigError(
                "env=table needs env.kwargs.label=COLUMN, or else, for a log, "
                "env.kwargs.action=COLUMN and env.kwargs.reward=COLUMN."
            )
        mark = decimal and {"point": ".", "comma": ","}[decimal]
        columns = str(label or action), reward, propensity, tuple(drop), tuple(categorical)
        reading = holdout, mark, encoding, merge_numbers, bool(assume_uniform)
        self._data = load_dataset(Request(Path(path), *columns, *reading))
        self.encoding = self._data.encoding
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.encoding.width,), np.float64)
        self.action_space = spaces.Discrete(len(self.encoding.arms))
        self._held_out, self._order, self._shown = held_out, np.zeros(0, int), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Training goes through its rows in shuffled passes. Evaluation draws each at random."""
        super().reset(seed=seed)
        if self._held_out:
            return self._show(self.np_random.choice(self._data.held_out)), {}
        if seed is not None or self._shown == len(self._order):
            self._order, self._shown = self.np_random.permutation(self._data.training), 0
        self._shown += 1
        return self._show(self._order.item(self._shown - 1)), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        data, row = self._data, self._row
        matches = int(action) == data.arm.item(row)
        if data.reward is None:
            return self._context, float(matches), True, False, {"regret": 1.0 - matches}
        if matches and (data.acceptance is None or self.np_random.random() < data.acceptance[row]):
            return self._context, float(data.reward[row]), True, False, {}
        return self._context, 0.0, True, False, {REJECTED: True}

    def rows(self, held_out: bool) -> Rows:
        data = self._data
        rows = np.sort(data.held_out if held_out else data.training)
        logged = (None if each is None else each[rows] for each in (data.reward, data.propensity))

        def contexts(places: np.ndarray) -> np.ndarray:
            return np.array([self._context_of(row) for row in rows[places].tolist()])

        return Rows(contexts, data.lines[rows], data.arm[rows], *logged)

    def state_dict(self) -> State:
        return {"order": self._order, "shown": self._shown}

    def load_state_dict(self, state: State) -> None:
        self._order, self._shown = state["order"], state["shown"]
        self._show(self._order.item(self._shown - 1))

    def _show(self, row: int) -> np.ndarray:
        self._row, self._context = row, self._context_of(row)
        return self._context

    def _context_of(self, row: int) -> np.ndarray:
        if not self.encoding.categorical:
            return self._data.numbers[row] if self.encoding.numeric else np.ones(1)
        context = np.zeros(self.encoding.width)
        context[: len(self.encoding.numeric)] = self._data.numbers[row]
        context[self._data.hot[row]] = 1
        return context
