"""The opponents' moves in a batch of games, chosen with one pass of each opposing policy."""

from typing import Any

import numpy as np

from rlrun.envs.games.seat import SeatEnv
from rlrun.policy import Policy
from rlrun.spaces.spaces import View


class Replies:
    """A game always has the same row among all `n_games`, so that its opponent's move does not
    depend on which other games share its process."""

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
                actions, decode = batch.choose(), batch.policy.spaces.actions.decode
                for row, seat in seats:
                    seat.reply = decode(actions[row])


class _Batch:
    def __init__(self, policy: Policy, rows: int, is_masked: bool) -> None:
        self.policy, actions = policy, policy.spaces.actions
        mask = np.ones((rows, sum(actions.counts)), bool) if is_masked else None
        self.view = View(View.zeros(policy.spaces, rows).obs, mask)
        self.uniform = np.zeros((rows, actions.size + 1))  # the last says whether to explore
        self.seats: list[tuple[int, SeatEnv]] = []

    def choose(self) -> np.ndarray:
        policy, noise = self.policy, self.uniform[:, :-1]
        chosen = policy.choose(*self.view, noise)
        if policy.epsilon:
            explore = self.uniform[:, -1] < policy.epsilon
            chosen[explore] = policy.spaces.actions.random(noise, self.view.mask)[explore]
        return chosen
