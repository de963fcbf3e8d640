"""The opponents of self-play."""

import sys

from rlrun.core.state import State
from rlrun.envs.games.opponents import Snapshots
from rlrun.envs.recipe import Recipe
from rlrun.policy import Policy


class Pool(Snapshots):
    """Takes a snapshot at each multiple of `env.pool_every` steps, and keeps the latest."""

    def __init__(self, policy: Policy, recipe: Recipe, horizon: int) -> None:
        policies = [policy, *(policy.copy() for _ in range(recipe.pool_size))]
        super().__init__(policies, recipe.pool_share, self._count)
        self._size, self._n_taken = recipe.pool_size, 0
        self._every = recipe.pool_every or max(1, horizon // max(1, recipe.pool_size))
        self._due = 0

    def refresh(self, step: int) -> int:
        """Call it between vector steps, so that the order of the games does not matter. Returns
        the step at which the next snapshot is due."""
        if self._size and step >= self._due:
            self.policies[1 + self._n_taken % self._size].set_weights(
                self.policies[0].get_weights()
            )
            self._n_taken += 1
            self._due = (step // self._every + 1) * self._every
        return self._due if self._size else sys.maxsize

    def state_dict(self) -> State:
        snapshots = [each.get_weights() for each in self.policies[1:][: self._n_taken]]
        return {"snapshots": snapshots, "n_taken": self._n_taken, "due": self._due}

    def load_state_dict(self, state: State) -> None:
        self._n_taken, self._due = state["n_taken"], state["due"]
        for policy, weights in zip(self.policies[1:], state["snapshots"], strict=False):
            policy.set_weights(weights)

    def _count(self) -> int:
        return max(1, min(self._n_taken, self._size))  # until then, each is the first policy
