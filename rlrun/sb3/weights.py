"""SB3's weights under rlrun's names, changed so that the two take the same actions."""

import logging
import re

import numpy as np

from rlrun.core.state import State
from rlrun.errors import ConfigError
from rlrun.nn.cnn import cnn_layers
from rlrun.policy import Policy
from rlrun.sb3.archive import Model
from rlrun.sb3.inputs import key_of, match_inputs, normalizer_of, numbers_in
from rlrun.sb3.statistics import Statistics
from rlrun.spaces.actions import Actions
from rlrun.spaces.spaces import Spaces

log = logging.getLogger(__name__)

Layer = tuple[np.ndarray, np.ndarray]  # its weight and its bias

_SAME_SET_UP = "Give the env, env.wrappers and env.frame_stack that it was trained with."


def mlps_of(model: Model) -> dict[str, list[Layer]]:
    """The layers of each MLP that rlrun's policy has, under its name there."""

    def layers(*modules: str) -> list[Layer]:
        pattern = rf"({'|'.join(modules)})(\.\d+)?\.weight"
        names = [name for name in model.weights if re.fullmatch(pattern, name)]
        return [(model.weights[name], model.weights[name[:-6] + "bias"]) for name in names]

    if model.is_on_policy:
        shared = layers("mlp_extractor.shared_net")  # which SB3 had before its version 1.8
        return {
            "actor": shared + layers("mlp_extractor.policy_net") + layers("action_net"),
            "critic": shared + layers("mlp_extractor.value_net") + layers("value_net"),
        }
    if model.algo == "dqn":
        return {"q": layers("q_net.q_net")}
    if model.algo != "sac":
        return {"actor": layers("actor.mu")}
    weights, biases = zip(*layers("actor.mu"), *layers("actor.log_std"), strict=True)
    return {"actor": [*layers("actor.latent_pi"), (np.vstack(weights), np.concatenate(biases))]}


def give_weights(policy: Policy, model: Model, statistics: Statistics | None) -> None:
    """Makes `policy`, which has the model's widths, act as the model does."""
    spaces, mlps = policy.spaces, mlps_of(model)
    _check_actions(model, spaces.actions)
    weights, features = _cnns(model, spaces)
    inputs = match_inputs(model, spaces.observations, features)
    width = next(iter(mlps.values()))[0][0].shape[1]
    _check_observations(model, spaces, inputs.width, width)

    factors, normalizer = inputs.factors.astype(float), None
    if statistics and statistics.moments:
        normalizer, scaling = normalizer_of(statistics, spaces.observations)
        factors[: len(scaling)] *= scaling
    for layers in mlps.values():
        layers[0] = layers[0][0][:, inputs.columns] * factors, layers[0][1]
    if model.is_on_policy:
        mlps["actor"][-1] = _action_layer(mlps["actor"][-1], spaces.actions)
        if "log_std" in model.weights:
            weights["log_std"] = model.weights["log_std"] - np.log(spaces.actions.bounds[3])
        if model.has_cnn and model.policy_kwargs.get("share_features_extractor") is False:
            log.warning("The critic had a CNN of its own, which is lost. Acting is not affected.")
    for part, layers in mlps.items():
        for index, (weight, bias) in enumerate(layers):
            weights |= {f"{part}.{index}.weight": weight, f"{part}.{index}.bias": bias}
    weights |= {f"normalizer.{name}": value for name, value in (normalizer or {}).items()}
    try:
        policy.set_weights(weights)
    except ValueError as error:
        raise ConfigError(f"{model.path} does not fit this env: {error} {_SAME_SET_UP}") from None


def _action_layer(layer: Layer, actions: Actions) -> Layer:
    weight, bias = layer
    if actions.kind == "Box":  # SB3's means are in the env's units, and rlrun's are rescaled
        _, _, centre, radius = actions.bounds
        return weight / radius[:, None], (bias - centre) / radius
    if actions.kind == "MultiBinary" and len(bias) == actions.size:  # one logit becomes two
        places = np.arange(actions.size)
        return np.insert(weight, places, 0, axis=0), np.insert(bias, places, 0)
    return layer


def _cnns(model: Model, spaces: Spaces) -> tuple[State, dict[str, int]]:
    """The weights of the CNNs, and how many features each has in the model."""
    owner = "pi_" if model.is_on_policy else "q_net." if model.algo == "dqn" else "actor."
    if f"{owner}features_extractor" not in str(list(model.weights)):
        owner = ""
    weights: State = {}
    features = {}
    for image, entry in spaces.observations.images.items():
        key = key_of(entry)
        prefix = f"{owner}features_extractor." + (f"extractors.{key}." if key else "")
        names = [f"{prefix}{name}" for name in ("cnn.0", "cnn.2", "cnn.4", "linear.0")]
        ours = cnn_layers(spaces.observations, image)
        if f"{names[0]}.weight" not in model.weights or len(ours) != len(names):
            raise ConfigError(
                f"rlrun reads the {entry.label} as an image, for which {model.path} has no Nature "
                f"CNN. {_SAME_SET_UP}"
            )
        features[image] = len(model.weights[f"{names[-1]}.bias"])
        if (spare := ours[-1].filters - features[image]) < 0:
            raise ConfigError(
                f"rlrun cannot represent {model.path}: its CNN has features_dim={features[image]}, "
                f"and the built-in one has {ours[-1].filters}."
            )
        for name, layer in zip(names, ours, strict=True):
            for kind in ("weight", "bias"):
                array = model.weights[f"{name}.{kind}"]
                padding = [(0, spare * (layer is ours[-1]))] + [(0, 0)] * (array.ndim - 1)
                weights[f"{layer.name}.{kind}"] = np.pad(array, padding)
        is_bytes = entry.dtype == "uint8" and entry.brightest == 255
        divisor = 255 if is_bytes and model.policy_kwargs.get("normalize_images", True) else 1
        weights[f"{ours[0].name}.weight"] *= entry.brightest / divisor
    return weights, features


def _check_observations(model: Model, spaces: Spaces, ours: int, theirs: int) -> None:
    if ours == theirs:
        return
    is_a_stack = theirs % ours == 0 and spaces.observations.stack == 1
    advice = f"If it had a VecFrameStack, add env.frame_stack={theirs // ours}." * is_a_stack
    raise ConfigError(
        f"{model.path} takes {theirs} inputs, and this env gives {ours}. {advice or _SAME_SET_UP}"
    )


def _check_actions(model: Model, actions: Actions) -> None:
    space = model.attributes["action_space"]
    kind = str(space[":type:"]).rpartition(".")[2].rstrip("'>")
    fits = kind == actions.kind
    if fits and kind == "Box":
        for printed, ours in ((space["low"], actions.low), (space["high"], actions.high)):
            theirs = numbers_in(printed)
            theirs[np.abs(theirs) > 1e30] *= np.inf
            is_cut = "..." in printed
            fits &= is_cut or (len(theirs) == len(ours) and np.allclose(theirs, ours, rtol=1e-4))
    elif fits:
        counts = (
            [2] * actions.size
            if kind == "MultiBinary"
            else numbers_in(space.get("nvec", space.get("n")))
        )
        fits = list(counts) == actions.counts and not any(actions.low)
    if not fits:
        shown = " ".join(
            f"{key}={space[key]}" for key in ("n", "nvec", "low", "high") if key in space
        )
        raise ConfigError(
            f"{model.path} has {kind} actions ({shown}), and this env has {actions.kind} ones from "
            f"{actions.low} to {actions.high}. {_SAME_SET_UP}"
        )
