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
from rlrun.spaces.observations import Obs

_STEPS, _MOST_SECONDS = 1000, 3.0
_MOST_STEPS = 100_000  # where no episode has ended by then
_MOST_ALIKE = 200  # episodes that all score the same
_MOST_BYTES = 2**24  # of observations that are kept


@dataclass
class Trial:
    """What playing an env with random actions showed."""

    steps: int = 0
    seconds: float = 0.0
    episodes: list[Episode] = field(default_factory=list)
    fingerprints: list[tuple[int, int]] = field(default_factory=list)  # of each view and outcome
    warnings: list[str] = field(default_factory=list)
    observation_space: str = ""
    action_space: str = ""
    outcomes: list[tuple[float, bool, bool]] = field(default_factory=list)  # as `step` gives them
    observations: list[tuple[Obs, Obs]] = field(default_factory=list)  # before and after some steps
    # Whether other actions, from the same seed, gave other observations and other rewards.
    actions_move_it: bool = True
    actions_pay: bool = True
    compared_steps: int = 0


def try_env(info: EnvInfo, seed: int) -> Trial:
    """Plays an env with random actions, three times from one seed, and notes what looks wrong."""
    trial = _play(info, seed, _STEPS, _MOST_STEPS)
    again = _play(info, seed, min(trial.steps, _STEPS), 0)
    if again.fingerprints != trial.fingerprints[: again.steps]:
        trial.warnings.append(
            "The same seed and actions gave different results, so runs will not repeat. "
            "Call super().reset(seed=seed), and draw from self.np_random."
        )
    else:
        other = _play(info, seed, again.steps, 0, "other actions")
        pairs = [*zip(trial.fingerprints, other.fingerprints, strict=False)]
        trial.actions_move_it = any(ours[0] != theirs[0] for ours, theirs in pairs)
        trial.actions_pay = any(ours[1] != theirs[1] for ours, theirs in pairs)
        trial.compared_steps = len(pairs)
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


def _play(info: EnvInfo, seed: int, steps: int, most_steps: int, actions: str = "trial") -> Trial:
    """It goes on past `steps`, up to `most_steps`, until two episodes have scored differently."""
    trial, rng, scores, kept_bytes = Trial(), stream(seed, actions), set[float](), 0
    misfits: dict[str, str] = {}
    with info.trial_env(seed) as env:
        space = env.env.observation_space
        trial.observation_space, trial.action_space = str(space), str(env.env.action_space)
        try:
            env.reset(derive_seed(seed, "trial"))
            began = time.perf_counter()
            while trial.seconds < _MOST_SECONDS and (
                trial.steps < steps
                or (
                    trial.steps < most_steps
                    and len(scores) < 2
                    and len(trial.episodes) < _MOST_ALIKE
                )
            ):
                misfits |= dict(_misfits(space, env.given))
                seen, result = env.obs, env.step(env.random_action(rng))
                view = hash(tuple(map(np.ndarray.tobytes, env.obs.values())))
                trial.fingerprints.append((view, hash(str(result))))
                trial.outcomes += [result] * env.is_valid
                if kept_bytes < _MOST_BYTES:
                    trial.observations.append((seen, env.obs))
                    kept_bytes += sum(part.nbytes for part in seen.values())
                if result[2]:
                    if env.given is not None:
                        misfits |= dict(_misfits(space, env.given))
                    if env.is_valid:
                        trial.episodes.append(env.episode)
                        scores.add(trial.episodes[-1].reward)
                    env.reset()
                trial.steps, trial.seconds = trial.steps + 1, time.perf_counter() - began
        except RunError as error:
            raise RunError(f"{info.recipe.id}, at step {trial.steps:,}: {error}.") from None
    trial.warnings += [f"The {label} {fault}." for label, fault in misfits.items()]
    return trial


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
