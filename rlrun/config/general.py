"""The choices that nobody has asked for: the algorithm and the general preset. They give way to
what a run cannot follow."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rlrun.config.files import PRESET_KEY, UNASKED
from rlrun.config.schema import RunConfig
from rlrun.config.sources import BUILT_IN, built_in_algorithms, find_file
from rlrun.core.arguments import Count, convert
from rlrun.errors import ConfigError

# The network for sets is deep, and the usual rates and passes overfit it.
_FOR_SETS: dict[str, dict[str, Any]] = {
    "PPO": {"n_epochs": 3},
    "DQN": {"lr": 5e-4, "n_steps": 1},
}

# SAC's usual target of entropy leaves a choice nearly random.
_FOR_CHOICES: dict[str, dict[str, Any]] = {
    "SAC": {"ent_coef": 1e-3, "n_steps": 3, "train_freq": 2, "tau": 0.01}
}
_REFITS = {"sets": _FOR_SETS, "discrete actions": _FOR_CHOICES}

_OF_A_LEARNED_TEMPERATURE = {"algo.target_entropy", "algo.ent_coef_init"}

_OF_THE_NETWORK = {
    "algo.hidden",
    "algo.activation",
    "algo.layer_norm",
    "algo.dueling",
    "normalize.obs",
}


@dataclass(frozen=True, kw_only=True)
class ComposedConfig(RunConfig):
    """A config as the groups have just given it, before the env has been seen."""

    notices: list[str] = field(repr=False, compare=False)  # for the user, if this one is run
    given: frozenset[str] = field(repr=False, compare=False)  # the keys that the user has set
    is_tuned: bool = field(repr=False, compare=False)  # by a preset, named or the env's own
    # None if the user has named the algorithm.
    with_algorithm: Callable[[str], RunConfig] | None = field(repr=False, compare=False)
    refits: dict[str, dict[str, Any]] = field(repr=False, compare=False)  # of a general preset


@dataclass(frozen=True, kw_only=True)
class GeneralConfig(ComposedConfig):
    """One with the general preset, unasked. The fields make those that an env may need instead."""

    without_preset: Callable[[], RunConfig] = field(repr=False, compare=False)
    with_fewest_envs: Callable[[], RunConfig] | None = field(repr=False, compare=False)


def is_general(values: dict[str, Any]) -> bool:
    return values.get(PRESET_KEY, {}).get("name", "").endswith("/general")


def is_unasked(values: dict[str, Any]) -> bool:
    return UNASKED in values.get(PRESET_KEY, {})


def tuned_algorithm(values: dict[str, Any], env: str) -> str | None:
    """One that has a preset for this env, if the algorithm of `values` has none."""
    tuned = (name for name in ("sac", "ppo") if find_file(BUILT_IN, f"preset/{name}/{env}"))
    return next(tuned, None) if is_unasked(values) else None


def suits(name: str, values: dict[str, Any], inherited: Collection[str]) -> bool:
    """Whether the run is of the kind that the preset of `algo=name` was tuned on. `inherited` are
    the keys that had to change to fit the policy of `init_from`."""
    algo = values["algo"]
    if not isinstance(algo, dict) or _OF_THE_NETWORK & {*inherited}:
        return False
    is_built_in = any(algo.get("_target_") == s["_target_"] for s in built_in_algorithms().values())
    has_added_memory = algo.get("recurrent") and name != "recurrent_ppo"
    is_special = algo.get("network") or has_added_memory or algo.get("replay") == "hindsight"
    return is_built_in and not is_special


def fewest_envs(values: dict[str, Any], given: Collection[str]) -> int | None:
    """One for each process, if the number of envs is the preset's and not the user's."""
    n_envs, _ = values[PRESET_KEY].get("rollout", (None, None))
    if "n_envs" in given or values.get("n_envs") != n_envs or not isinstance(values["env"], dict):
        return None
    workers = values["env"].get("workers")
    return max(1, workers) if type(workers) is int else 1


def refits(values: dict[str, Any], given: Collection[str]) -> dict[str, dict[str, Any]]:
    """The keys of `algo` that change, by what the env may turn out to have."""
    if not is_general(values):
        return {}
    name = values["algo"]["_target_"].rpartition(".")[2]
    if _OF_A_LEARNED_TEMPERATURE & {*given}:
        given = {*given, "algo.ent_coef"}
    return {
        feature: {k: value for k, value in keys.get(name, {}).items() if f"algo.{k}" not in given}
        for feature, keys in _REFITS.items()
    }


def fit_rollout(values: dict[str, Any], given: Collection[str]) -> None:
    """Changes `values` so that each worker has an env, and fewer envs fill the same rollout."""
    n_envs, n_steps = values[PRESET_KEY].get("rollout", (None, None))
    if fewest := fewest_envs(values, given):
        values["n_envs"] = max(n_envs, fewest)
    is_presets = (
        n_steps and "algo.n_steps" not in given and values["algo"].get("n_steps") == n_steps
    )
    if is_presets and type(count := values.get("n_envs")) is int and 0 < count < n_envs:
        values["algo"]["n_steps"] = n_steps * n_envs // count


def fit_short_run(values: dict[str, Any], given: Collection[str]) -> None:
    """Changes `values` so that a run which would end before its first update has a few."""
    algo = values["algo"]
    key = "n_steps" if "rollout" in values[PRESET_KEY] else "learning_starts"
    with suppress(ConfigError):  # validation names it better
        total = convert(values.get("total_steps"), Count, "total_steps")
        unit = convert(values.get("n_envs"), Count, "n_envs") if key == "n_steps" else 1
        first_update = convert(algo.get(key), Count, key) * unit + (key == "learning_starts")
        if f"algo.{key}" not in given and first_update > total:
            algo[key] = max(2, total // (4 * unit))
