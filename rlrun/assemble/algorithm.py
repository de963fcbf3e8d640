"""Fits the algorithm to the env: whether it can train there, which one does if the user has named
none, and with which general settings."""

import logging
from dataclasses import replace

from rlrun.algos.base.algorithm import Algorithm
from rlrun.algos.base.offline import OfflineAlgorithm
from rlrun.config.general import ComposedConfig
from rlrun.config.resolve import as_overrides
from rlrun.config.schema import RunConfig
from rlrun.config.sources import built_in_algorithms
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.errors import ConfigError
from rlrun.policy import Learner
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.targets import build

log = logging.getLogger(__name__)


def with_fitting_algorithm(
    config: RunConfig, algorithm: Algorithm[Learner], env: EnvInfo
) -> RunConfig | None:
    """The config with another algorithm, if nobody asked for this one and it cannot train."""
    if not (isinstance(config, ComposedConfig) and config.with_algorithm):
        return None
    spaces = env.spaces
    reason = refusal_of(algorithm, spaces)
    if env.is_log:
        name, reason = "linucb", "it cannot learn from a log"
    elif config.env.budgets or spaces.observations.acting is not spaces.observations:
        name, reason = "ppo", reason or "it keeps no budget, and has no critic"
    elif reason:
        # SAC learns most from few steps, but a gradient step for each is slow on images, and
        # would waste a vector env's speed.
        is_slow = spaces.observations.images or config.env.vector
        name = (
            "ppo" if is_slow or refusal_of(build(built_in_algorithms()["sac"]), spaces) else "sac"
        )
    else:
        return None
    log.info(f"algo={name}, since the usual {algorithm.name} cannot train on this env: {reason}")
    return config.with_algorithm(name)


def with_general_keys(config: RunConfig, env: EnvInfo) -> RunConfig | None:
    """The config with the general preset's values for this kind of env, if it lacks them."""
    if not isinstance(config, ComposedConfig):
        return None
    spaces = env.spaces
    has = {"sets": spaces.observations.has_sets, "discrete actions": not spaces.actions.has_reals}
    for feature, keys in config.refits.items():
        if keys and has[feature]:
            log.info(f"For {feature}, {as_overrides({f'algo.{k}': v for k, v in keys.items()})}")
            return replace(config, algo=config.algo | keys, refits=config.refits | {feature: {}})
    return None


def check_fit(config: RunConfig, algorithm: Algorithm[Learner], env: EnvInfo) -> None:
    if refusal := refusal_of(algorithm, env.spaces):
        others = (build(spec) for spec in built_in_algorithms().values())
        usable = (each for each in others if config.data or not isinstance(each, OfflineAlgorithm))
        fitting = [each.name for each in usable if not refusal_of(each, env.spaces)]
        raise ConfigError(
            f"{algorithm.name} cannot train on {config.env.id}: {refusal}. "
            f"These would do: {', '.join(fitting)}."
        )
    if algorithm.relabels_goals and env.spaces.observations.padding is not None:
        raise ConfigError("algo.replay=hindsight cannot use env.frame_padding. Drop it.")
    if env.is_log and not algorithm.is_bandit:
        raise ConfigError(
            f"{algorithm.name} cannot learn from a log. Use algo=linucb or algo=lints."
        )
    if algorithm.is_bandit and (config.normalize.obs or config.normalize.reward):
        raise ConfigError(
            f"{algorithm.name} cannot use normalize: its regression needs a fixed scale. "
            "Scale the data with a wrapper in env.wrappers."
        )


def refusal_of(algorithm: Algorithm[Learner], spaces: Spaces) -> str | None:
    if spaces.roles:
        refusals = ((name, refusal_of(algorithm, own)) for name, own in spaces.roles.items())
        return next((f"for the role {name}, {why}" for name, why in refusals if why), None)
    is_unfit = spaces.actions.is_mixed and not (
        algorithm.is_traced and algorithm.takes_mixed_actions
    )
    mixed = "its actions cannot have both discrete and Box parts" if is_unfit else None
    if spaces.observations.has_sets and (algorithm.is_bandit or not algorithm.is_traced):
        return "it cannot read a set: a Sequence, a Graph or env.entities"
    if spaces.picked and not algorithm.takes_picks:
        return "it cannot use env.picks"
    return algorithm.refusal(spaces) or mixed
