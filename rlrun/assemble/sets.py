"""The part of a set-up that concerns sets, and actions that pick from one."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from rlrun.algos.base.algorithm import Algorithm
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import derive_seed, stream
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.errors import ConfigError, RunError
from rlrun.spaces.sets import sets_of

log = logging.getLogger(__name__)

_STEPS, _FEWEST_TELLING = 128, 8
_FEWEST_ROWS = 3


def check_sets(config: RunConfig, algorithm: Algorithm[Any], env: EnvInfo) -> None:
    """Refuses what sets cannot be paired with."""
    obstacles = {
        "a simulator of tensors": env.tensor_device,
        "algo.replay=hindsight": algorithm.relabels_goals,
        "data=": config.data,
    }
    for what in (what for what, is_there in obstacles.items() if is_there):
        if env.spaces.observations.has_sets:
            raise ConfigError(f"A set (a Sequence, a Graph or env.entities) cannot go with {what}.")


def with_picks(config: RunConfig, env: EnvInfo) -> RunConfig | None:
    """The config with `env.picks`, if the mask shows that the action picks from a set. Without
    the key, a policy that does not see the items' order could never learn that."""
    spaces = env.spaces
    is_open = config.env.picks is None and spaces.mask and spaces.actions.kind == "Discrete"
    if not (is_open and spaces.observations.has_sets) or env.tensor_device:
        return None
    vectors, masks = _random_steps(env, derive_seed(config.seed, "inspection"))
    names = [
        place.entry.name
        for place in sets_of(spaces.observations)
        if _follows(masks, vectors[:, place.flags] != 0)
    ]
    if len(names) != 1:
        return None
    log.info(f"The mask follows the items of {names[0]}, so env.picks={names[0]}")
    return replace(config, env=replace(config.env, picks=names[0]))


def _random_steps(env: EnvInfo, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng, vectors, masks = stream(seed, "picks"), [], []
    try:
        with env.trial_env(seed) as played:
            played.reset(seed)
            for _ in range(_STEPS):
                vectors.append(played.obs["vector"])
                masks.append(played.mask)
                if played.step(played.random_action(rng))[2]:
                    played.reset()
    except RunError as error:
        raise ConfigError(f"{env.recipe.id}, in random play: {error}.") from None
    return np.array(vectors), np.array(masks)


def _follows(masks: np.ndarray, present: np.ndarray) -> bool:
    """Whether choices are legal only while their slots are filled. The last may be to wait."""
    width = min(masks.shape[1] - 1, present.shape[1])
    legal, present = masks[:, :width], present[:, :width]
    is_telling = ~present & legal.any(axis=0)
    return bool(is_telling.any(axis=1).sum() >= _FEWEST_TELLING and not (legal & ~present).any())


def set_advice(env: EnvInfo) -> str | None:
    """The keys to try, if the env's spaces look as if its action picked from a set."""
    spaces = env.spaces
    if spaces.actions.kind != "Discrete" or env.recipe.picks is not None or env.n_agents:
        return None
    if spaces.observations.stack > 1 or spaces.table:
        return None
    for entry in spaces.observations.acting.entries:
        if entry.kind == "set":
            return f"if the action picks an item of {entry.name}, set env.picks={entry.name}"
        has_rows = entry.kind != "one_hot" and len(entry.shape) == 2
        if has_rows and _FEWEST_ROWS <= entry.shape[0] in range(
            spaces.actions.counts[0] - 1, spaces.actions.counts[0] + 1
        ):
            return (
                f"{entry.name} has a row for each choice. If those are items that the action picks "
                f"from, try 'env.entities=[{entry.name}]' env.picks={entry.name}"
            )
    return None
