"""The settings that a run takes from the one that `init_from` names, so that its policy fits."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

from rlrun.config.files import PRESET_KEY, WRITTEN
from rlrun.core.arguments import Count, convert
from rlrun.core.state import flatten
from rlrun.envs.recipe import Recipe
from rlrun.runs.parent import ParentRun
from rlrun.spaces.spaces import Spaces

_OF_THE_POLICY = (
    *("algo.hidden", "algo.activation", "algo.layer_norm", "algo.dueling"),
    *("algo.recurrent", "algo.recurrent_size", "normalize.obs", "env.image", "env.frame_stack"),
    *("env.frame_padding", "env.drop", "env.entities", "env.picks"),
)
_OF_SETS = ("algo.entity_width", "algo.attention_layers")  # which conf/ does not list
# The policy runs without these, but it was trained for them.
_OF_THE_TASK = (
    *("env.id", "env.kwargs.", "env.wrappers", "env.max_episode_steps", "env.mask"),
    *("algo.gamma", "normalize.reward"),
)
_REPLAY_WARMUP, _ON_POLICY_WARMUP, _FEWEST_ROLLOUTS = 25_000, 50_000, 10
_USUAL_TEMPERATURES = 1.0, 0.1  # of the plain defaults, and of the general presets
_FIRST_TEMPERATURE = 0.01  # those would trade a good policy's reward for entropy at once


def inherit(values: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
    """Changes `values`, but none of the keys that the user has `given`. Returns what it changed."""
    init_from, algo = values.get("init_from"), values.get("algo")
    if not (isinstance(init_from, str) and init_from and isinstance(algo, dict)):
        return {}
    source = ParentRun.read(init_from)
    theirs = flatten(source.config)
    wanted = {key: theirs[key] for key in _OF_THE_POLICY if key in theirs}
    if wanted.get("env.frame_padding") == "first":
        del wanted["env.frame_padding"]
    for key in ("env.drop", "env.entities", "env.picks"):
        if not wanted.get(key):
            wanted.pop(key, None)
    if "theta" in source.policy["weights"]:
        wanted["algo.standardize_rewards"] = "moments" in source.policy["weights"]
    if source.has("set0_embed") and "hidden" in algo:
        wanted |= {key: theirs[key] for key in _OF_SETS if key in theirs}
    if source.has("q") and "algo.n_quantiles" in theirs:
        wanted["algo.n_quantiles"] = theirs["algo.n_quantiles"]
    wanted["env.cnn_layers"] = None
    for image in Spaces.from_dict(source.policy["spaces"]).observations.images.values():
        wanted["env.cnn_layers"] = image.cnn_layers
        if any(side % 2 for side in image.image_shape[1:]) and not image.sees_edges:
            wanted["env.cnn_sees_edges"] = False
    if source.squashes_mean is not None:
        wanted["algo.squash_mean"] = source.squashes_mean
    if source.has("critic") and "vf_coef" in algo:
        wanted["algo.critic_hidden"] = theirs.get("algo.critic_hidden", algo.get("critic_hidden"))
    elif algo.get("critic_warmup", 0) is None:
        wanted["algo.critic_warmup"] = _warmup(values)
        # An experiment's network must give way to the policy's, but its temperature need not.
        is_written = "algo.ent_coef_init" in values.get(PRESET_KEY, {}).get(WRITTEN, ())
        if algo.get("ent_coef_init") in _USUAL_TEMPERATURES and not is_written:
            wanted["algo.ent_coef_init"] = _FIRST_TEMPERATURE

    changed = {}
    for key, value in wanted.items():
        name, _, inner = key.partition(".")
        section = values.get(name)
        if key in given or not isinstance(section, dict) or section.get(inner) == value:
            continue
        if inner in section or name == "env" or key in _OF_SETS:
            section[inner] = changed[key] = value
    return changed


def left_behind(values: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
    """The old run's settings of its task that this run lacks, though the user gave no others."""
    if not (isinstance(init_from := values.get("init_from"), str) and init_from):
        return {}
    ours = flatten({"env": dataclasses.asdict(Recipe(id=""))}) | flatten(values)
    replaced = {"env.id" if key == "env" else key for key in given}
    return {
        key: value
        for key, value in flatten(ParentRun.read(init_from).config).items()
        if key.startswith(_OF_THE_TASK) and not _is_alike(key, value, ours.get(key))
        if key in ours or key.startswith("env.")
        if not any(f"{key}.".startswith(f"{each}.") for each in replaced - {"algo"})
    }


def _is_alike(key: str, stored: Any, typed: Any) -> bool:
    """A stored config names the user's files by their absolute paths."""
    if key == "env.id":
        return Path(stored).name == Path(str(typed)).name
    if key == "env.wrappers":
        return bool(typed or not stored)
    return stored == typed


def _warmup(values: dict[str, Any]) -> int:
    """Long enough for a new critic to learn what the policy earns, and at most the whole run."""
    algo, steps = values["algo"], _REPLAY_WARMUP
    if "vf_coef" in algo:
        rollout = convert(algo.get("n_steps"), Count, "algo.n_steps")
        rollout *= convert(values.get("n_envs"), Count, "n_envs")
        steps = max(_ON_POLICY_WARMUP, _FEWEST_ROLLOUTS * rollout)
    return min(steps, convert(values.get("total_steps"), Count, "total_steps"))
