"""N copies of an env, stepped together in this process."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from rlrun.envs.checked import CheckedEnv, Episode
from rlrun.envs.observations import Obs
from rlrun.envs.recipe import Recipe
from rlrun.envs.spaces import Spaces
from rlrun.errors import RunError
from rlrun.seeding import derive_seed


class View(NamedTuple):
    """What N agents see."""

    obs: Obs
    mask: np.ndarray | None  # (N, sum(counts))


class Step(NamedTuple):
    successor: View  # where the actions led, before any reset
    reward: np.ndarray  # (N,)
    terminated: np.ndarray  # (N,) the return ends here
    ended: np.ndarray  # (N,) the episode ends here, so the env was reset
    episodes: list[Episode]


class Envs(Protocol):
    view: View

    def step(self, actions: np.ndarray) -> Step: ...

    def regrets(self) -> list[float]:
        """The total so far of each env that reports `info["regret"]`."""

    def close(self) -> None: ...


def env_seed(seed: int, index: int) -> int:
    return derive_seed(seed, "env", index)


class LocalEnvs:
    """Resets an env in the step that ends its episode, so every step is a real transition."""

    def __init__(self, recipe: Recipe, spaces: Spaces, seed: int, indices: Iterable[int]) -> None:
        self._id = recipe.id
        self.members = {index: CheckedEnv(recipe, spaces) for index in indices}
        for index, env in self.members.items():
            try:
                env.reset(env_seed(seed, index))
            except RunError as error:
                raise self._blame(index, error) from None
        self.view = _gather([View(env.obs, env.mask) for env in self.members.values()])

    def step(self, actions: np.ndarray) -> Step:
        successors, results, episodes = [], [], []
        for (index, env), action in zip(self.members.items(), actions, strict=True):
            try:
                results.append(result := env.step(action))
                successors.append(View(env.obs, env.mask))
                if result[2]:
                    episodes += [] if math.isnan(result[0]) else [env.episode]
                    env.reset()
            except RunError as error:
                raise self._blame(index, error) from None
        self.view = successor = _gather(successors)
        reward, terminated, ended = zip(*results, strict=True)
        if any(ended):
            self.view = _gather([View(env.obs, env.mask) for env in self.members.values()])
        return Step(successor, np.array(reward), np.array(terminated), np.array(ended), episodes)

    def regrets(self) -> list[float]:
        return [env.regret for env in self.members.values() if env.regret is not None]

    def close(self) -> None:
        for env in self.members.values():
            env.close()

    def _blame(self, index: int, error: RunError) -> RunError:
        return RunError(f"Env {index} of {self._id}: {error}.")


def _gather(views: list[View]) -> View:
    obs = {name: np.array([view.obs[name] for view in views]) for name in views[0].obs}
    return View(obs, None if views[0].mask is None else np.array([view.mask for view in views]))
