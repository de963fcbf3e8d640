"""Tries each curriculum on an env of its own, so that one that cannot work is refused early."""

from contextlib import closing
from typing import Any

import numpy as np

from rlrun.callbacks import Callback, Curriculum, StopOnPlateau, StopOnReward
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import derive_seed
from rlrun.envs.calls import Call
from rlrun.envs.checked import CheckedEnv
from rlrun.envs.compiled import CompiledEnv, read_only_params
from rlrun.envs.inspection import EnvInfo
from rlrun.errors import ConfigError, RunError, located, suggest
from rlrun.exactness.checksums import names_in
from rlrun.isolation.targets import build, locate

_REACHING_ENVS = {"call_envs", "set_env_attr", "evaluate_with"}
_METRICS = ("mean_reward", "mean_ep_length", "success_rate")


def calls_envs(kind: type[Callback]) -> bool:
    """Whether a method of the callback names one of the ways to reach the envs."""
    methods = (method for base in kind.__mro__ for method in vars(base).values())
    return any(_REACHING_ENVS & {*names_in(m.__code__)} for m in methods if hasattr(m, "__code__"))


def check_curricula(config: RunConfig, env: EnvInfo, eval_env: EnvInfo | None) -> list[str]:
    """Returns a notice for each curriculum whose evaluations do not play its last value."""
    kinds = {name: locate(spec["_target_"]) for name, spec in config.callbacks.items()}
    seed, notices = derive_seed(config.seed, "inspection"), []
    for name in (name for name, kind in kinds.items() if issubclass(kind, Curriculum)):
        curriculum: Curriculum = build(config.callbacks[name])
        try:
            _check_keys(curriculum, config, kinds)
            _try_values(curriculum, env, seed)
            if eval_env and (notice := _notice(curriculum, eval_env, seed)):
                notices.append(notice)
        except ConfigError as error:
            raise ConfigError(f"callbacks.{name}: {error}") from None
    return notices


def _check_keys(curriculum: Curriculum, config: RunConfig, kinds: dict[str, type]) -> None:
    metrics = [*_METRICS, *(f"info/{key}" for key in config.env.reductions)]
    if curriculum.metric not in metrics:
        is_of_info = curriculum.metric.startswith("info/")
        advice = "Add it to env.info_keys." if is_of_info else suggest(curriculum.metric, metrics)
        raise ConfigError(f"An evaluation has no {curriculum.metric}. {advice}")
    for name, kind in kinds.items():
        if curriculum.where == "all" and issubclass(kind, StopOnReward | StopOnPlateau):
            raise ConfigError(
                f"With where=all, callbacks.{name} would judge the scores of an earlier task. "
                "Drop one of the two."
            )


def _try_values(curriculum: Curriculum, info: EnvInfo, seed: int) -> None:
    name, params = curriculum.attribute, set()
    with closing(CheckedEnv(info.recipe.for_copy(0), info.spaces, seed)) as env:
        env.reset(seed)
        for value in curriculum.values:
            assignment = Call.assignment(name, value)
            try:
                env.call(assignment)
                given = env.call(assignment)
                env.reset(seed)
                kept = env.call(assignment)
            except ConfigError:
                raise
            except Exception as error:
                raise ConfigError(
                    f"With {name}={value}, the env fails: {located(error)}."
                ) from None
            if _differ(given, kept):
                raise ConfigError(
                    f"The env's reset() overwrites {name}, so the curriculum would not last. Move "
                    "an attribute that reset() only reads."
                )
            if isinstance(core := env.env.unwrapped, CompiledEnv) and not info.alteration:
                params.add(read_only_params(core).tobytes())
    if len(params) == 1:
        raise ConfigError(
            f"A CompiledEnv reads only its params, and {name} does not change them. Name one of "
            "them, as in attribute=params.0."
        )


def _notice(curriculum: Curriculum, info: EnvInfo, seed: int) -> str | None:
    name, last = curriculum.attribute, curriculum.values[-1]
    if curriculum.where == "all":
        return f"Evaluation follows the curriculum, so `best` begins again when {name} moves"
    with closing(CheckedEnv(info.recipe, info.spaces, seed)) as env:
        try:
            usual = env.call(Call.assignment(name, last))[0]
        except (ConfigError, RunError):
            if curriculum.stages:
                raise
            return None
    if usual is None:
        return "The curriculum moves training alone. Evaluation plays the env as it is made"
    if _differ(usual, last):
        return (
            f"The curriculum ends at {name}={last}, and evaluation stays at {name}={usual}. To "
            "score the last stage, make the env with it, through env.kwargs"
        )
    return None


def _differ(first: Any, second: Any) -> bool:
    try:
        return not np.array_equal(first, second)
    except (ValueError, TypeError):  # such as dicts of arrays
        return repr(first) != repr(second)
