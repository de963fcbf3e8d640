"""Tries each curriculum on an env of its own, so that one that cannot work is refused early."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from rlrun.assemble.testing import check_metric
from rlrun.callbacks import Callback, Curriculum, Evaluate, StopOnPlateau, StopOnReward
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import derive_seed, stream
from rlrun.envs.calls import Call
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.compiled import CompiledEnv, read_only_params
from rlrun.envs.local.checked import CheckedEnv
from rlrun.errors import ConfigError, RunError, located
from rlrun.resuming.checksums import names_in
from rlrun.usercode.targets import build, locate

_REACHING_ENVS = {"call_envs", "set_env_attr", "evaluate_with"}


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
            if eval_env and (notice := _try_evaluation(curriculum, env, eval_env, seed)):
                notices.append(notice)
        except ConfigError as error:
            raise ConfigError(f"callbacks.{name}: {error}") from None
    return notices


def _check_keys(curriculum: Curriculum, config: RunConfig, kinds: dict[str, type]) -> None:
    check_metric(curriculum.metric, config.env)
    every = config.callback_settings("eval", Evaluate).every or 0
    if curriculum.stages and "eval" in config.callbacks and every > config.total_steps:
        raise ConfigError(
            f"Stages advance at evaluations, and the first is at step {every:,}, after the run's "
            "end. Lower callbacks.eval.every."
        )
    for name, kind in kinds.items():
        if curriculum.where == "all" and issubclass(kind, StopOnReward | StopOnPlateau):
            raise ConfigError(
                f"With where=all, callbacks.{name} would judge the scores of an earlier task. "
                "Drop one of the two."
            )


def _try_values(curriculum: Curriculum, info: EnvInfo, seed: int) -> None:
    name, params = curriculum.attribute, set()
    with _trial_env(info, seed, curriculum) as (env, usual):
        for value in [*curriculum.values, *_a_fraction_on_the_way(curriculum, usual)]:
            advice = "" if value in curriculum.values else " For whole numbers, set integer=true."
            with _explaining(name, value, advice):
                _try_value(env, Call.assignment(name, value), seed)
            if isinstance(core := env.env.unwrapped, CompiledEnv) and not info.alteration:
                params.add(read_only_params(core).tobytes())
    if len(params) == 1:
        raise ConfigError(
            f"A CompiledEnv reads only its params, and {name} does not change them. Name one of "
            "them, as in attribute=params.0."
        )


def _try_value(env: CheckedEnv, assignment: Call, seed: int) -> None:
    env.call(assignment)
    given = env.call(assignment)
    moves = {
        "reset": lambda: env.reset(seed),
        "step": lambda: env.step(env.random_action(stream(seed, "trial"))),
    }
    for method, move in moves.items():
        move()
        if _differ(given, env.call(assignment)):
            raise ConfigError(
                f"The env's {method}() overwrites {assignment.name}, so the curriculum would not "
                f"last. Move an attribute that {method}() only reads."
            )


def _a_fraction_on_the_way(curriculum: Curriculum, usual: Any) -> list[float]:
    """A method does not show whether it takes fractions, as an attribute's value does."""
    if curriculum.stages or curriculum.integer is not None or usual is not None:
        return []
    start, final = curriculum.values
    return [start + (final - start) / math.pi]


def _check_not_shared(curriculum: Curriculum, trained: CheckedEnv, evaluated: CheckedEnv) -> None:
    name, values = curriculum.attribute, curriculum.values
    for value, other in itertools.pairwise(values):
        evaluated.call(Call.assignment(name, value))
        before = evaluated.call(Call.assignment(name, value))
        trained.call(Call.assignment(name, other))
        if _differ(before, evaluated.call(Call.assignment(name, value))):
            raise ConfigError(
                f"The training and evaluation envs share the object that holds {name}, so "
                "evaluation would follow the curriculum. Have the env copy that object in its "
                "constructor, or set where=all."
            )


@contextmanager
def _trial_env(
    info: EnvInfo, seed: int, curriculum: Curriculum
) -> Iterator[tuple[CheckedEnv, Any]]:
    """With the attribute's own value, which is put back, as it may lie in the user's object."""
    name, first = curriculum.attribute, curriculum.values[0]
    with info.trial_env(seed) as env:
        env.reset(seed)
        with _explaining(name, first):
            usual = env.call(Call.assignment(name, first))[0]
        try:
            yield env, usual
        finally:
            if usual is not None:
                env.call(Call.assignment(name, usual))


@contextmanager
def _explaining(name: str, value: Any, advice: str = "") -> Iterator[None]:
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(
            f"With {name}={value}, the env fails: {located(error)}.{advice}"
        ) from None


def _try_evaluation(
    curriculum: Curriculum, info: EnvInfo, eval_info: EnvInfo, seed: int
) -> str | None:
    """Returns a notice if evaluation does not play the curriculum's last value."""
    name, last = curriculum.attribute, curriculum.values[-1]
    if curriculum.where == "all":
        return f"Evaluation follows the curriculum, so `best` begins again when {name} moves"
    with ExitStack() as stack:
        try:
            evaluated, usual = stack.enter_context(_trial_env(eval_info, seed, curriculum))
        except (ConfigError, RunError):
            if curriculum.stages:
                raise
            return None  # a schedule needs nothing of the evaluation env
        with _trial_env(info, seed, curriculum) as (trained, _):
            _check_not_shared(curriculum, trained, evaluated)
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
