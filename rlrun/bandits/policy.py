"""A bandit policy that can go on learning inside an application."""

import functools
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.bandits.algorithms import LinTS, LinUCB
from rlrun.bandits.ridge import RidgeLearner, RidgeSettings
from rlrun.policy import Policy
from rlrun.runs.checkpoint import read_checkpoint, write_checkpoint
from rlrun.spaces.raw import encode_one
from rlrun.spaces.spaces import Spaces


class BanditPolicy(Policy):
    """The policy of a linear bandit."""

    learner: RidgeLearner

    def __init__(self, spaces: Spaces, learner: RidgeLearner, seed: int) -> None:
        super().__init__(spaces, learner, normalize=False, seed=seed)

    def act(  # type: ignore[override]
        self, obs: Any, mask: Any = None, explore: bool = False, deterministic: bool = True
    ) -> Any:
        """With `explore`, it chooses as it did in training instead of greedily."""
        view = encode_one(self.spaces, obs, mask)
        if explore:
            normals = self._rng.standard_normal(self.learner.extra_normals)
            noise = np.append(self._rng.random(), normals)[None]
            return self.spaces.actions.decode(self.choose(*view, noise)[0])
        return self._act_on(view, deterministic)

    def update(self, obs: Any, action: int, reward: float) -> None:
        """Learns from one round. `action` is as `act` returns it."""
        first, last = self.spaces.actions.low[0], self.spaces.actions.high[0]
        if not (isinstance(action, int | np.integer) and first <= action <= last):
            raise ValueError(f"The action must be a whole number from {first} to {last}.")
        if not math.isfinite(reward):
            raise ValueError(f"The reward is {reward}.")
        context = self.learner.contexts(encode_one(self.spaces, obs, None).obs)[0]
        self.learner.fit(context, int(action - first), float(reward))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, atomically, that `rlrun.load` reads without the run directory."""
        algo = self.learner.algo
        bandit = {
            "samples": algo.samples,
            "settings": {"alpha": algo.alpha, "l2": algo.l2, "intercept": algo.intercept},
            "rng": self._rng.bit_generator.state,
        }
        write_checkpoint(Path(path).expanduser(), {"policy": self.state_dict(), "bandit": bandit})


def read_bandit(path: Path) -> BanditPolicy:
    """The policy in a bandit's checkpoint, which can go on learning."""
    state = read_checkpoint(path, "policy", "bandit")
    spaces, bandit = Spaces.from_dict(state["policy"]["spaces"]), state["bandit"]
    settings = bandit["settings"] | {"standardize_rewards": "moments" in state["policy"]["weights"]}
    algo = (LinTS if bandit["samples"] else LinUCB)(name="bandit", batch_size=1, **settings)
    policy = _new_bandit(algo, spaces)
    policy.load_state_dict(state["policy"])
    policy._rng.bit_generator.state = bandit["rng"]
    return policy


def _new_bandit(algo: RidgeSettings, spaces: Spaces) -> BanditPolicy:
    policy = BanditPolicy(spaces, RidgeLearner(algo, spaces), seed=0)
    policy.blueprint = functools.partial(_new_bandit, algo, spaces)
    return policy
