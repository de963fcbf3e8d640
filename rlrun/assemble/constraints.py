"""The part of a set-up that concerns `env.constraints`."""

import logging
import time
from dataclasses import replace
from typing import Any

from rlrun.algos.base.algorithm import Algorithm
from rlrun.config.general import ComposedConfig
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import stream
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.info import OfferedKeys
from rlrun.errors import ConfigError
from rlrun.evaluation.episodes import EvalOptions

log = logging.getLogger(__name__)

_MOST_STEPS, _MOST_SECONDS = 2000, 3.0
_STEPS_OF_AN_EVALUATION, _MOST_EPISODES = 10_000, 200


def check_constraints(config: RunConfig, algorithm: Algorithm[Any], env: EnvInfo) -> None:
    """Refuses what budgets cannot be paired with."""
    if not config.env.budgets:
        return
    if not algorithm.keeps_budgets:
        raise ConfigError(
            f"{algorithm.name} cannot keep env.constraints. Use algo=ppo or algo=sac."
        )
    obstacles = {
        "a PettingZoo env": env.n_agents,
        "a table": env.spaces.table,
        "algo.replay=hindsight": algorithm.relabels_goals,
        "data=, whose steps have no costs": config.data,
    }
    for what in (what for what, is_there in obstacles.items() if is_there):
        raise ConfigError(f"env.constraints cannot go with {what}.")


def with_enough_episodes(config: RunConfig, env: EnvInfo) -> RunConfig:
    """The usual ten cannot tell whether a budget is kept, so short episodes get more."""
    spec = config.callbacks.get("eval", {})
    is_usual = spec.get("episodes") == EvalOptions.episodes and not config.env.eval_cases
    is_given = isinstance(config, ComposedConfig) and "callbacks.eval.episodes" in config.given
    if is_given or not (config.env.budgets and is_usual):
        return config
    length = env.step_limit or _length_of_a_random_episode(env)
    if (count := min(_STEPS_OF_AN_EVALUATION // length, _MOST_EPISODES)) <= spec["episodes"]:
        return config
    log.info(f"To judge the budgets, callbacks.eval.episodes={count}")
    return replace(config, callbacks=config.callbacks | {"eval": spec | {"episodes": count}})


def _length_of_a_random_episode(env: EnvInfo) -> int:
    rng, most = stream(0, "costs"), _STEPS_OF_AN_EVALUATION // EvalOptions.episodes
    with env.trial_env(0) as played:
        played.reset(0)
        return next((n for n in range(1, most) if played.step(played.random_action(rng))[2]), most)


def try_costs(env: EnvInfo, seed: int) -> None:
    """Refuses a key that random play never meets. As a cost of 0, it would pass any budget."""
    if not (keys := [*env.recipe.budgets]):
        return
    rng, offered, episodes = stream(seed, "costs"), OfferedKeys(), 1
    with env.trial_env(seed) as played:
        played.reset(seed)
        deadline = time.perf_counter() + _MOST_SECONDS
        for _ in range(_MOST_STEPS):
            has_ended = played.step(played.random_action(rng))[2]
            offered.add(played.episode.offered)
            if all(map(offered.has, keys)) or time.perf_counter() > deadline:
                break
            if has_ended:
                episodes += 1
                played.reset()
    for fault in offered.warnings(keys, episodes, "env.constraints"):
        raise ConfigError(f"{fault} If the cost is rare, give 0 in the other steps.")
