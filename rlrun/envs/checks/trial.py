"""Plays random legal actions, to find faults in an env before training does."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.seeding import derive_seed, stream
from rlrun.envs.batch import Envs
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.episodes import Episode
from rlrun.envs.info import OfferedKeys
from rlrun.errors import RunError
from rlrun.spaces.actions import Actions

_STEPS, _MOST_SECONDS = 1000, 3.0
_MOST_STEPS = 100_000  # where no episode has ended by then


@dataclass
class Trial:
    """What playing an env with random actions showed."""

    steps: int = 0
    seconds: float = 0.0
    episodes: list[Episode] = field(default_factory=list)
    fingerprints: list[int] = field(default_factory=list)  # of each step's result
    warnings: list[str] = field(default_factory=list)
    observation_space: str = ""
    action_space: str = ""
    largest_input: float = 0.0  # by magnitude, of the real numbers in any observation


def try_env(info: EnvInfo, seed: int) -> Trial:
    """Plays an env with random actions, twice from one seed, and notes what looks wrong."""
    trial = _play(info, seed, _STEPS, _STEPS if info.step_limit else _MOST_STEPS)
    again = _play(info, seed, min(trial.steps, _STEPS), 0)
    if again.fingerprints != trial.fingerprints[: again.steps]:
        trial.warnings.append(
            "The same seed and actions gave different results, so runs will not repeat. "
            "Call super().reset(seed=seed), and draw from self.np_random."
        )
    if not trial.episodes and info.step_limit is None:
        trial.warnings.append(
            f"No episode ended in {trial.steps:,} random steps, and there is no step limit. "
            "If an episode can go on without end, set env.max_episode_steps."
        )
    if trial.episodes:
        trial.warnings += OfferedKeys(each.offered for each in trial.episodes).warnings(
            info.recipe.reductions, len(trial.episodes)
        )
    return trial


def try_batch(envs: Envs, actions: Actions, seed: int) -> None:
    """Plays all copies of a vector env with random actions, since its resets show only then."""
    rng, deadline = stream(seed, "trial"), time.perf_counter() + _MOST_SECONDS
    for _ in range(_STEPS):
        uniform = rng.random((len(envs.latest.reward), actions.size))
        envs.step(actions.random(uniform, envs.view.mask))
        if time.perf_counter() > deadline:
            break


def _play(info: EnvInfo, seed: int, steps: int, steps_to_end_one: int) -> Trial:
    trial, rng = Trial(), stream(seed, "trial")
    misfits: dict[str, str] = {}
    with info.trial_env(seed) as env:
        space = env.env.observation_space
        trial.observation_space, trial.action_space = str(space), str(env.env.action_space)
        try:
            env.reset(derive_seed(seed, "trial"))
            began = time.perf_counter()
            while trial.seconds < _MOST_SECONDS and (
                trial.steps < steps or (not trial.episodes and trial.steps < steps_to_end_one)
            ):
                misfits |= dict(_misfits(space, env.given))
                largest = _largest(space, env.given)
                trial.largest_input = max(trial.largest_input, largest)
                result = env.step(env.random_action(rng))
                trial.fingerprints.append(
                    hash((str(result), *map(np.ndarray.tobytes, env.obs.values())))
                )
                if result[2]:
                    if env.given is not None:
                        misfits |= dict(_misfits(space, env.given))
                    trial.episodes += [env.episode] if env.is_valid else []
                    env.reset()
                trial.steps, trial.seconds = trial.steps + 1, time.perf_counter() - began
        except RunError as error:
            raise RunError(f"{info.recipe.id}, at step {trial.steps:,}: {error}.") from None
    trial.warnings += [f"The {label} {fault}." for label, fault in misfits.items()]
    return trial


def _largest(space: gym.Space[Any], value: Any) -> float:
    """The largest magnitude in the Boxes of an observation. Bytes are left out, as images are."""
    if isinstance(space, gym.spaces.Dict) and isinstance(value, Mapping):
        parts = [_largest(space[key], value[key]) for key in value.keys() & space.keys()]
        return max(parts, default=0.0)
    if isinstance(space, gym.spaces.Tuple):
        return max(map(_largest, space.spaces, value), default=0.0)
    if isinstance(space, gym.spaces.Box) and space.dtype != np.uint8:
        return float(np.abs(np.asarray(value, float)).max(initial=0.0))
    return 0.0


def _misfits(
    space: gym.Space[Any], value: Any, label: str = "observation"
) -> Iterator[tuple[str, str]]:
    """Where an observation that rlrun can use still differs from its space, and how."""
    if isinstance(space, gym.spaces.Dict):
        for key, item in value.items() if isinstance(value, Mapping) else ():
            if key in space.spaces:
                yield from _misfits(space[key], item, f"{label}[{key!r}]")
            else:
                yield f"{label}[{key!r}]", "is not in observation_space, so no network sees it"
    elif isinstance(space, gym.spaces.Tuple):
        for index, (part, item) in enumerate(zip(space.spaces, value, strict=False)):
            yield from _misfits(part, item, f"{label}[{index}]")
    elif isinstance(space, gym.spaces.Box):
        array = np.asarray(value, None if hasattr(value, "dtype") else space.dtype)
        if array.shape != space.shape:
            yield label, f"has shape {array.shape}, and its space says {space.shape}"
        elif not np.can_cast(array.dtype, space.dtype):
            yield label, f"is {array.dtype}, and its space says {space.dtype}"
        elif (stray := (array < space.low) | (array > space.high)).any():
            low, high, found = (each[stray][0] for each in (space.low, space.high, array))
            yield label, f"held {found:g}, outside its space's bounds of {low:g} and {high:g}"
    elif not space.contains(value):
        yield label, f"was {value!r:.60}, which is not in {space}"
