"""Checks that a turn-based game pays through `last` what its moves have put in `rewards`."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from rlrun.core.seeding import stream
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.recipe import RANDOM
from rlrun.errors import ConfigError

_GAMES, _MOST_STEPS = 4, 400


def check_rewards(info: EnvInfo, seed: int) -> None:
    """Plays a few random games, and keeps the books a second time."""
    recipe, rng = replace(info.recipe, opponent=RANDOM), stream(seed, "trial")
    with replace(info, recipe=recipe).trial_env(seed) as env:
        assert env.seat
        books, n_games = _Books(env.seat.game), 0
        env.reset(seed)
        for _ in range(_MOST_STEPS):
            if env.step(env.random_action(rng))[2]:
                if (n_games := n_games + 1) == _GAMES:
                    break
                env.reset()
    if books.mismatch and books.has_paid:  # a game may leave `rewards` alone altogether
        agent, given, due = books.mismatch
        raise ConfigError(
            f"{recipe.id}: last() gave {agent!r} a reward of {given:g}, where `rewards` has paid "
            f"{due:g} since its move. In step, set `_cumulative_rewards[agent] = 0` for the mover, "
            "call `_clear_rewards()`, fill `rewards`, and end with `_accumulate_rewards()`."
        )


class _Books:
    """Stands in for the game's `reset` and `step`."""

    def __init__(self, game: Any) -> None:
        self._game, self._reset, self._step = game, game.reset, game.step
        self._due: dict[Any, float] = defaultdict(float)
        self.mismatch: tuple[Any, float, float] | None = None
        self.has_paid = False
        game.reset, game.step = self.reset, self.step

    def reset(self, **arguments: Any) -> None:
        self._reset(**arguments)
        self._due = defaultdict(float, getattr(self._game, "_cumulative_rewards", {}))

    def step(self, action: Any) -> None:
        agent = self._game.agent_selection
        given, due = self._game._cumulative_rewards[agent], self._due.pop(agent, 0.0)
        if not np.allclose(given, due, 1e-4, 1e-6):
            self.mismatch = self.mismatch or (agent, float(given), float(due))
        self._step(action)
        paid = {} if action is None else getattr(self._game, "rewards", {})
        for name, reward in paid.items():
            self._due[name] += reward
            self.has_paid |= bool(reward)
