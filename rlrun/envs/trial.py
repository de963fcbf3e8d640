"""Plays random legal actions, to find faults in an env before training does."""

import time
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.envs.checked import CheckedEnv, Episode
from rlrun.envs.inspection import EnvInfo
from rlrun.errors import RunError
from rlrun.seeding import derive_seed, stream

_MOST_STEPS, _MOST_SECONDS = 1000, 3.0


@dataclass
class Trial:
    steps: int = 0
    seconds: float = 0.0
    episodes: list[Episode] = field(default_factory=list)
    fingerprints: list[int] = field(default_factory=list)  # of each step's result
    warnings: list[str] = field(default_factory=list)
    observation_space: str = ""
    action_space: str = ""


class _BoundsWatch(gym.ObservationWrapper[Any, Any, Any]):
    strayed = False

    def observation(self, observation: Any) -> Any:
        self.strayed = self.strayed or not self.observation_space.contains(observation)
        return observation


def try_env(info: EnvInfo, seed: int) -> Trial:
    trial = _play(info, seed, _MOST_STEPS)
    again = _play(info, seed, trial.steps)
    if again.fingerprints != trial.fingerprints[: again.steps]:
        trial.warnings.append(
            "The same seed and actions gave different results, so runs will not repeat. "
            "Call super().reset(seed=seed), and draw from self.np_random."
        )
    if not trial.episodes and info.step_limit is None:
        trial.warnings.append(
            f"No episode ended in {trial.steps:,} steps, and there is no step limit. "
            "Consider env.max_episode_steps."
        )
    return trial


def _play(info: EnvInfo, seed: int, steps: int) -> Trial:
    trial, rng, actions = Trial(), stream(seed, "trial"), info.spaces.actions
    with closing(CheckedEnv(info.recipe, info.spaces)) as env:
        env.env = watch = _BoundsWatch(env.env)
        trial.observation_space, trial.action_space = (
            str(watch.observation_space),
            str(watch.action_space),
        )
        try:
            env.reset(derive_seed(seed, "trial"))
            began = time.perf_counter()
            while trial.steps < steps and trial.seconds < _MOST_SECONDS:
                mask = None if env.mask is None else env.mask[None]
                result = env.step(actions.random(rng.random((1, actions.size)), mask)[0])
                trial.fingerprints.append(
                    hash((str(result), *map(np.ndarray.tobytes, env.obs.values())))
                )
                if result[2]:
                    trial.episodes += [] if np.isnan(result[0]) else [env.episode]
                    env.reset()
                trial.steps, trial.seconds = trial.steps + 1, time.perf_counter() - began
        except RunError as error:
            raise RunError(f"{info.recipe.id}, at step {trial.steps:,}: {error}.") from None
    if watch.strayed:
        trial.warnings.append("An observation lay outside observation_space, in bounds or dtype.")
    return trial
