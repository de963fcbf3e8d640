"""Gives a config that an earlier release stored the keys with which it means what it meant then."""

import re
from typing import Any

from rlrun.core.secrets import concealed, has_reference, map_arguments
from rlrun.core.values import ALL_UNUSABLE, is_tagged

UPGRADED_KEYS = ("env.revision", "env.drop", "env.kwargs.assume_uniform")

_ALPHAS = {
    "rlrun.bandits.algorithms.LinUCB": (1.0, 1.5),
    "rlrun.bandits.algorithms.LinTS": (0.25, 0.4),
}
_STANDARDIZING = ("rlrun.algos.iql.IQL", *_ALPHAS)


def upgraded(config: dict[str, Any], is_finished: bool = True) -> dict[str, Any]:
    """A complete config that any release wrote. Unless it `is_finished`, it has interpolations."""
    if is_from_0_2_or_before(config):
        config = config | {"env": {"revision": 1} | config["env"] | {"drop": [ALL_UNUSABLE]}}
        env, algo = config["env"], config.get("algo")
        if isinstance(algo, dict) and algo.get("_target_") in _STANDARDIZING:
            config["algo"] = {"standardize_rewards": False} | algo
        kwargs = env.get("kwargs") if env.get("id") == "rlrun.bandits.table.env:Table" else None
        if isinstance(kwargs, dict) and kwargs.get("action") and not kwargs.get("propensity"):
            env["kwargs"] = kwargs | {"assume_uniform": True}
        config = map_arguments(config, _as_plain_text) if is_finished else config
    return concealed(config) if is_finished else config


def is_from_0_2_or_before(config: dict[str, Any]) -> bool:
    return isinstance(config.get("env"), dict) and "drop" not in config["env"]


def defaults_of_0_2(algo: dict[str, Any], is_general: bool, overrides: list[str]) -> list[str]:
    """The overrides under which a new trial of an old search is composed as its others were."""
    added = ["preset=none"] * is_general
    added += ["++algo.standardize_rewards=false"] * (algo["_target_"] in _STANDARDIZING)
    old, new = _ALPHAS.get(algo["_target_"], (None, None))
    is_default = old and algo["alpha"] == new and not any("algo.alpha=" in o for o in overrides)
    return added + [f"++algo.alpha={old}"] * bool(is_default)


def settings_in(label: str) -> dict[str, str]:
    """Of a job from 0.2 or before, whose file has only its label."""
    return dict(word.split("=", 1) for word in re.split(r" (?=[\w./]+=)", label) if "=" in word)


def _as_plain_text(key: str, value: Any) -> Any:
    is_ambiguous = has_reference(value) and not is_tagged(value)
    return f"<python literal> {value!r}" if is_ambiguous else value
