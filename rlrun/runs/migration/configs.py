"""Gives a stored config the keys with which it means what it meant."""

import re
from typing import Any

from rlrun.core.secrets import concealed, has_reference, map_arguments
from rlrun.core.state import State, flatten
from rlrun.core.values import REPLACE, is_tagged, map_texts

MOVED = {
    "rlrun.algos.linear.": "rlrun.bandits.algorithms.",
    "rlrun.envs.bandits:": "rlrun.bandits.simulators:",
    "rlrun.envs.table.env:": "rlrun.bandits.table.env:",
}
STANDARDIZING = ("rlrun.algos.iql.IQL", "rlrun.bandits.algorithms.")

_ADDED = (
    *("drop_unusable", "assume_uniform", "merge_numbers", "compare_eval_spaces", REPLACE),
    *("cnn_sees_edges", "convert_lists", "announce_limit", "atari_fire", "consecutive_seeds"),
    *("critic_only", "split_roles"),
)
_OLD_DEFAULTS = (("env.workers", 0), ("callbacks.eval.every", 10_000))
_WITHOUT_IMAGES = (
    r"rlrun\.|CartPole|Acrobot|MountainCar|Pendulum|LunarLander|BipedalWalker|FrozenLake|Taxi"
    r"|Ant-|HalfCheetah|Hopper|Humanoid|Swimmer|Walker2d"
)


def upgraded(config: State) -> State:
    """A complete config that any release wrote."""
    if not isinstance(config.get("env"), dict) or "drop" in config["env"]:
        return concealed(config)
    config = with_moved_names(config)
    env, algo = config["env"], config.get("algo")
    env |= {"drop": [], "drop_unusable": True, "consecutive_seeds": False}
    env["split_roles"] = False
    kwargs = env.get("kwargs") or {}
    is_table = env.get("id") == "rlrun.bandits.table.env:Table"
    if is_table and kwargs.get("action") and not kwargs.get("propensity"):
        kwargs["assume_uniform"] = True
    if env.get("vector") and not re.match(_WITHOUT_IMAGES, str(env.get("id"))):
        env["critic_only"] = []  # its policy saw every entry, even one named `critic`
    is_of_0_1 = env.pop("revision", 1) == 1
    if is_of_0_1:
        _keep_rules_of_0_1(env)
    if is_table:
        kwargs["merge_numbers"] = not is_of_0_1
    if isinstance(algo, dict) and str(algo.get("_target_")).startswith(STANDARDIZING):
        algo.setdefault("standardize_rewards", False)
    if isinstance(algo, dict) and "batch_norm_momentum" in algo:  # CrossQ, which refused its tau
        algo.pop("tau", None)
    return concealed(map_arguments(config, _as_plain_text))


def is_of_a_release(key: str, value: Any) -> bool:
    """Whether a stored setting comes from this migration, or is a default that has changed."""
    return key.rpartition(".")[2] in _ADDED or (key, value) in _OLD_DEFAULTS


def with_moved_names(tree: Any) -> Any:
    """A copy, in which rlrun's classes have the paths of today."""
    pattern = re.compile("|".join(map(re.escape, MOVED)))
    return map_texts(tree, lambda text: pattern.sub(lambda found: MOVED[found[0]], text))


def _keep_rules_of_0_1(env: State) -> None:
    """Only where a rule can matter, so that `compare` pools the other runs with newer ones."""
    env_id, wrappers = str(env.get("id")), env.get("wrappers") or []
    eval_kwargs = env.get("eval_kwargs") or {}
    arguments = [env.get("kwargs") or {}, eval_kwargs, *wrappers]
    values = [v for each in arguments if isinstance(each, dict) for v in flatten(each).values()]
    matters = {
        "compare_eval_spaces": eval_kwargs,
        "cnn_sees_edges": wrappers or not re.match(_WITHOUT_IMAGES, env_id),
        "convert_lists": any(isinstance(value, list) for value in values),
        "announce_limit": env.get("max_episode_steps") and (wrappers or ":" in env_id),
        "atari_fire": re.search("ALE/|ale_py|Frameskip|Deterministic", env_id),
    }
    env |= {key: False for key, can_matter in matters.items() if can_matter}
    for value in eval_kwargs.values() if env.get("eval_id") in (None, env_id) else ():
        if isinstance(value, dict):
            value[REPLACE] = True


def _as_plain_text(key: str, value: Any) -> Any:
    is_ambiguous = has_reference(value) and not is_tagged(value)
    return f"<python literal> {value!r}" if is_ambiguous else value
