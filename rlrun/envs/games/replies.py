"""The opponents' moves in a batch of games, chosen with one pass of each opposing policy."""

from typing import Any

import numpy as np

from rlrun.envs.games.seat import SeatEnv
from rlrun.policy import Policy
from rlrun.spaces.spaces import View


class Replies:
    """An opponent's move must not depend on which other games share its process. So where a
    batch's size matters, a game always has the same row among all `n_games`."""

    def __init__(self, n_games: int) -> None:
        self._n_games = n_games
        self._batches: dict[Policy, _Batch] = {}

    def ask(self, row: int, seat: SeatEnv, action: Any) -> None:
        """Makes the learner's move. Call it in the game's sandbox, and before its `step`."""
        if not (question := seat.open_step(action)):
            return
        policy, obs, mask = question
        if policy not in self._batches:
            self._batches[policy] = _Batch(policy, self._n_games, mask is not None)
        batch = self._batches[policy]
        row = len(batch.seats) if policy.learner.rows_stand_alone else row
        for name, part in batch.view.obs.items():
            part[row] = obs[name]
        if batch.view.mask is not None:
            batch.view.mask[row] = mask
        seat.np_random.random(out=batch.uniform[row])
        batch.seats.append((row, seat))

    def answer(self) -> None:
        for batch in self._batches.values():
            seats, batch.seats = batch.seats, []
            if seats:
                actions, decode = batch.choose(len(seats)), batch.policy.spaces.actions.decode
                for row, seat in seats:
                    seat.reply = decode(actions[row])


class _Batch:
    def __init__(self, policy: Policy, rows: int, is_masked: bool) -> None:
        self.policy, actions = policy, policy.spaces.actions
        mask = np.ones((rows, sum(actions.counts)), bool) if is_masked else None
        self.view = View(View.zeros(policy.spaces, rows).obs, mask)
        self.uniform = np.zeros((rows, actions.size + 1))  # the last says whether to explore
        self.seats: list[tuple[int, SeatEnv]] = []

    def choose(self, count: int) -> np.ndarray:
        policy = self.policy
        # Each size is traced, so there are few.
        rows = slice(1 << (count - 1).bit_length() if policy.learner.rows_stand_alone else None)
        obs = {name: part[rows] for name, part in self.view.obs.items()}
        mask = None if self.view.mask is None else self.view.mask[rows]
        chosen = policy.choose(obs, mask, noise := self.uniform[rows, :-1])
        if policy.epsilon:
            explore = self.uniform[rows, -1] < policy.epsilon
            chosen[explore] = policy.spaces.actions.random(noise, mask)[explore]
        return chosen
