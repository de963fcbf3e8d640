"""`init_from=RUN`: a new run that begins with another's policy."""

import dataclasses
import logging

import numpy as np

from rlrun.algos.base.algorithm import Algorithm
from rlrun.algos.base.soft import SoftAlgorithm
from rlrun.core.state import State, split
from rlrun.errors import ConfigError
from rlrun.nn.renorm_weights import folded, renorm_layers, with_identities
from rlrun.policy import Learner, Policy
from rlrun.runs.parent import ParentRun
from rlrun.spaces.spaces import Spaces

log = logging.getLogger(__name__)

# A clone of a controller without noise has next to no deviation, and would never explore.
_LEAST_LOG_STD = -2.0


def take_policy(policy: Policy, algorithm: Algorithm[Learner], init_from: str) -> None:
    """Gives `policy` the stored one's weights and normaliser, which may be another algorithm's."""
    source = ParentRun.read(init_from)
    path, saved = source.path, source.policy
    spaces = dataclasses.replace(Spaces.from_dict(saved["spaces"]), mask=policy.spaces.mask)
    if not spaces.fits(policy.spaces):
        raise ConfigError(f"init_from: {path} was trained on other observations or actions.")
    if bool(saved["normalizer"]) != bool(policy.scaler):
        raise ConfigError(
            f"init_from: {path} needs normalize.obs={str(not policy.scaler).lower()}."
        )
    if not (their_algo := source.config.get("algo", {})) and not algorithm.is_bandit:
        log.warning(
            f"{path} is not in its run, so nothing shows how it acted. Make sure that "
            "algo.activation and any algo.squash_mean are that run's."
        )
    weights, own = saved["weights"], policy.learner.weights()
    if getattr(algorithm, "recurrent", None) and not source.has("cells"):
        raise ConfigError(
            f"init_from: {path} has no memory, so it cannot begin a policy that has. Set "
            "algo.recurrent=null. For a short memory, give both runs env.frame_stack."
        )
    if source.has("actor") and "actor.0.weight" in own:
        _check_squashing(source, algorithm, spaces, has_log_std="log_std" in own)
        is_another = not source.has("critic") and their_algo.get("name") != algorithm.name
        weights = weights if renorm_layers(own) else folded(weights)
        weights = _with_our_heads(weights, own, algorithm, spaces, is_another)
        if not renorm_layers(weights):
            weights = with_identities(weights, renorm_layers(own))
    elif source.has("actor") and "q.0.weight" in own:
        raise ConfigError(
            f"init_from: {path} has an actor, and {algorithm.name} acts by values. Use algo=ppo "
            "or algo=sac, or give its episodes as data=."
        )
    elif source.has("q") and "actor.0.weight" in own:
        raise ConfigError(
            f"init_from: {path} acts by values, and has no actor for {algorithm.name}. Use that "
            "run's algo, or clone it first, with `rlrun record` and algo=bc."
        )
    _check_shapes(weights, own, source)
    activation = their_algo.get("activation")
    if activation and activation != getattr(algorithm, "activation", activation):
        log.warning(f"{path} will not act as it did without algo.activation={activation}.")
    policy.load_state_dict(saved | {"weights": weights})
    policy.learner.sync_targets()
    log.info(f"Starting from the policy in {path}")


def _check_squashing(
    source: ParentRun, algorithm: Algorithm[Learner], spaces: Spaces, has_log_std: bool
) -> None:
    squashes = getattr(algorithm, "squash_mean", not has_log_std)
    if spaces.actions.unbounded or source.squashes_mean in (None, squashes):
        return
    advice = f"Set algo.squash_mean={str(not squashes).lower()}."
    if not has_log_std:
        advice = "Clone it first, with `rlrun record` and algo=bc."
    raise ConfigError(
        f"init_from: of {algorithm.name} and {source.path}, only one passes its actions through "
        f"tanh. {advice}"
    )


def _with_our_heads(
    theirs: State,
    ours: State,
    algorithm: Algorithm[Learner],
    spaces: Spaces,
    is_another_algorithm: bool,
) -> State:
    """Their actor, with the critic and the kind of deviation that our algorithm has."""

    def is_critic(name: str) -> bool:
        return name.startswith(("critic.", "cells.critic."))

    weights = dict(theirs)
    if any(map(is_critic, theirs)) != any(map(is_critic, ours)):
        weights = {name: array for name, array in theirs.items() if not is_critic(name)}
        weights |= {name: array for name, array in ours.items() if is_critic(name)}
    if is_another_algorithm and "log_std" in weights:
        weights["log_std"] = np.maximum(weights["log_std"], _LEAST_LOG_STD)
    if not spaces.actions.continuous:
        return weights

    size = spaces.actions.size
    last = max(int(name.split(".")[1]) for name in weights if name.startswith("actor."))
    weight, bias = names = f"actor.{last}.weight", f"actor.{last}.bias"
    has_deviations = len(weights[bias]) == 2 * size  # as outputs, after the means
    if isinstance(algorithm, SoftAlgorithm) and not has_deviations:
        log_std = np.maximum(weights.get("log_std", np.float32(-np.inf)), _LEAST_LOG_STD)
        weights[weight] = np.concatenate([weights[weight], np.zeros_like(weights[weight])])
        weights[bias] = np.concatenate([weights[bias], np.broadcast_to(log_std, size)])
    elif has_deviations and len(ours.get(bias, ())) == size:
        weights |= {name: weights[name][:size] for name in names}
    if "log_std" in ours:
        return {"log_std": np.full_like(ours["log_std"], _LEAST_LOG_STD)} | weights
    return {name: array for name, array in weights.items() if name != "log_std"}


def _check_shapes(weights: State, own: State, source: ParentRun) -> None:
    theirs, ours = (
        {name: array.shape for name, array in split(each)[1].items()} for each in (weights, own)
    )
    for name in theirs | ours:
        if theirs.get(name) != ours.get(name):
            raise ConfigError(
                f"init_from: {name} is {theirs.get(name, 'absent')} in {source.path}, and "
                f"{ours.get(name, 'absent')} here. Use that run's algo, and its keys for the "
                "network, such as algo.hidden and algo.recurrent."
            )
