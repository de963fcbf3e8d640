"""What the compiled MLP learners share: acting and state."""

import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from rlrun.backends.fast import acting
from rlrun.backends.fast.adam import Adam
from rlrun.backends.fast.mlp import Mlp
from rlrun.backends.fast.model import Model
from rlrun.envs.observations import Obs
from rlrun.envs.spaces import Spaces
from rlrun.seeding import stream
from rlrun.state import State


class FastLearner(ABC):
    """Its attributes have the names of the torch learner's, so that checkpoints interchange."""

    network: Model
    rule: acting.OutputRule
    acting_mlp = "actor"

    def __init__(self, algo: Any, spaces: Spaces, seed: int, device: str) -> None:
        self.algo, self.spaces = algo, spaces
        self.build(stream(seed, "weights"))

    @abstractmethod
    def build(self, rng: np.random.Generator) -> None: ...

    def sizes(self, outputs: int, more_inputs: int = 0) -> list[int]:
        return [self.spaces.observations.width + more_inputs, *self.algo.hidden, outputs]

    def output_rule(self, kind: int, spread: np.ndarray | None = None) -> acting.OutputRule:
        edges = np.cumsum([0, *self.spaces.actions.counts])
        return acting.OutputRule(kind, edges, np.zeros(0, np.float32) if spread is None else spread)

    def actor(self, rows: int) -> Mlp:
        return self.network.net(self.acting_mlp, rows)

    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        rows, space = len(obs["vector"]), self.spaces.actions
        actions = np.empty((rows, space.size), np.float32)
        given = or_empty(mask, rows, bool), or_empty(noise, rows, float)
        acting.act(self.actor(rows), self.rule, obs["vector"].ravel(), *given, actions)
        return actions if space.continuous else actions.astype(np.int64)

    def weights(self) -> State:
        return self.network.export()

    def load_weights(self, weights: State) -> None:
        self.network.restore(weights)

    def state_dict(self) -> State:
        return {
            name: part.state_dict() if isinstance(part, Adam) else part.export()
            for name, part in self._learning_parts().items()
        }

    def load_state_dict(self, state: State) -> None:
        for name, part in self._learning_parts().items():
            (part.load_state_dict if isinstance(part, Adam) else part.restore)(state[name])

    def _learning_parts(self) -> dict[str, Model | Adam]:
        parts = vars(self).items()
        return {n: part for n, part in parts if isinstance(part, Model | Adam) and n != "network"}


def or_empty(array: np.ndarray | None, rows: int, dtype: type) -> np.ndarray:
    """A kernel takes rows of width 0 for None."""
    return _empty(rows, dtype) if array is None else array


@functools.lru_cache(maxsize=64)
def _empty(rows: int, dtype: type) -> np.ndarray:
    return np.zeros((rows, 0), dtype)
