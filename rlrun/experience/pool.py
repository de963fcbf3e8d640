"""The opponents of self-play."""

import numpy as np

from rlrun.core.state import State
from rlrun.envs.games.opponents import Opponents
from rlrun.envs.recipe import Recipe
from rlrun.experience.buffer.buffer import Buffer
from rlrun.policy import Player, Policy


class Pool(Opponents):
    """Opponent 0 is the policy that is learning. The others are its latest snapshots, of which
    one is taken when a game starts after each multiple of `env.pool_every` steps."""

    def __init__(self, policy: Policy, buffer: Buffer, recipe: Recipe, horizon: int) -> None:
        self._policies = [policy, *(policy.copy() for _ in range(recipe.pool_size))]
        self._buffer, self._size, self._share = buffer, recipe.pool_size, recipe.pool_share
        self._every = recipe.pool_every or max(1, horizon // max(1, recipe.pool_size))
        self._n_taken = 0
        self._due = 0  # the step of the next snapshot

    def pick(self, rng: np.random.Generator) -> int:
        if self._size and (step := self._buffer.n_steps) >= self._due:
            weights = self._policies[0].get_weights()
            self._policies[1 + self._n_taken % self._size].set_weights(weights)
            self._n_taken += 1
            self._due = (step // self._every + 1) * self._every
        if self._size and rng.random() < self._share:
            return 1 + int(rng.integers(min(self._n_taken, self._size)))
        return 0

    def start(self, number: int) -> Player:
        return self._policies[number].start()

    def state_dict(self) -> State:
        snapshots = [each.get_weights() for each in self._policies[1:][: self._n_taken]]
        return {"snapshots": snapshots, "n_taken": self._n_taken, "due": self._due}

    def load_state_dict(self, state: State) -> None:
        self._n_taken, self._due = state["n_taken"], state["due"]
        for policy, weights in zip(self._policies[1:], state["snapshots"], strict=False):
            policy.set_weights(weights)
