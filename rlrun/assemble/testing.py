"""The part of a set-up that says how a run is judged: its metric, cases, baseline and test env."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from rlrun.assemble.games import is_self_play
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import derive_seed
from rlrun.envs.cases import Case
from rlrun.envs.checks.inspection import EnvInfo, inspect_env, inspect_evaluation_env
from rlrun.envs.recipe import RANDOM, Recipe
from rlrun.errors import ConfigError, RunError, suggest
from rlrun.evaluation.baselines import Baseline, RandomPlay, Rule, label_of
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.episodes import EvalOptions, EvalSettings, play
from rlrun.usercode.targets import locate

_METRICS = ("mean_reward", "mean_ep_length", "success_rate")
_OF_THE_TEST = ("test_kwargs", "test_cases", "baseline")
_TRIED_STEPS = 20  # of the baseline, so that its plain mistakes show before training


def check_metric(metric: str, recipe: Recipe) -> None:
    """Refuses a name that an evaluation has no figure for."""
    metrics = [*_METRICS, *(f"info/{key}" for key in recipe.reductions)]
    if metric.startswith("info/") and metric not in metrics:
        key = metric.removeprefix("info/")
        raise ConfigError(
            f"An evaluation has no {metric}. Add it to env.info_keys, as env.info_keys.{key}=sum "
            "for its total over an episode, or =last for its final value."
        )
    if metric not in metrics:
        raise ConfigError(f"An evaluation has no {metric}. {suggest(metric, metrics)}")


def check_judging(env: EnvInfo, options: EvalOptions | None) -> None:
    """Refuses keys that this run has no use for. `options` are None if it is not evaluated."""
    recipe = env.recipe
    for key in (key for key in ("eval_cases", *_OF_THE_TEST) if getattr(recipe, key)):
        if not options:
            raise ConfigError(f"env.{key} needs evaluations. Add callbacks.eval=true.")
        if key in _OF_THE_TEST and not options.test_episodes:
            raise ConfigError(
                f"env.{key} needs a closing test. Drop callbacks.eval.test_episodes=0."
            )
        if env.spaces.table and key != "baseline":
            raise ConfigError(f"A table is scored on its held-out rows. Drop env.{key}.")
    if not options:
        return
    try:
        check_metric(options.metric, recipe)
    except ConfigError as error:
        raise ConfigError(f"callbacks.eval.metric: {error}") from None
    is_by_reward = options.metric == "mean_reward" and not options.lower_is_better
    if not is_by_reward and (is_self_play(env) or env.spaces.table):
        what = "A table" if env.spaces.table else "Self-play"
        raise ConfigError(f"{what} is judged by the reward. Drop callbacks.eval.metric.")


def inspect_test_env(config: RunConfig, env: EnvInfo, eval_env: EnvInfo) -> EnvInfo:
    """`env` is the training env. Neither has its cases inspected."""
    recipe = config.env.for_test()
    if not recipe.test_kwargs:
        return replace(eval_env, recipe=recipe.for_evaluation(config.n_envs))
    seed = derive_seed(config.seed, "inspection")
    try:
        return inspect_evaluation_env(replace(env, recipe=recipe), config.n_envs, seed)
    except ConfigError as error:
        text = str(error).replace("env.eval_kwargs", "env.test_kwargs")
        raise ConfigError(text.replace("env.eval_id", "env.test_kwargs")) from None


def inspect_cases(env: EnvInfo, seed: int) -> EnvInfo:
    """Refuses any that the policy does not fit. The step limit becomes the longest of theirs."""
    cases, limits = env.recipe.evaluation_cases(seed, episodes=1), [env.step_limit]
    if env.n_agents and any(case.options for case in cases):
        raise ConfigError("A PettingZoo env's cases cannot have options. Use kwargs or seeds.")
    seed, files = derive_seed(seed, "inspection"), [*env.files_read]
    for case in {repr(each.kwargs): each for each in cases if each.kwargs}.values():
        try:
            made = inspect_env(env.recipe.for_case(case), seed, env.spaces.observations.dtype)
        except ConfigError as error:
            raise ConfigError(
                f"In the case {case.name}: {error}".replace("env.kwargs.", "kwargs.")
            ) from None
        if made.spaces != env.spaces:
            raise ConfigError(
                f"In the case {case.name}, the env has {made.spaces_shown}, in place of "
                f"{env.spaces_shown}. One policy must fit both."
            )
        limits.append(made.step_limit)
        files += made.files_read
    limit = None if None in limits else max(filter(None, limits))
    return replace(env, step_limit=limit, files_read=files)


def try_judging(env: EnvInfo, seed: int, tries_baseline: bool) -> None:
    """Begins each case that has options, and lets the baseline take a few steps."""
    cases = env.recipe.evaluation_cases(seed, episodes=1)
    rules = own_rule(env.recipe).values() if tries_baseline else ()
    with_options: Sequence[Case] = [case for case in cases if case.options]
    if not (rules or with_options):
        return
    with closing(EvaluationEnv(env.recipe, env.spaces, seed)) as played:
        try:
            for case in with_options:
                played.begin(case)
            for rule in rules:
                play(rule, played, cases[:1], EvalSettings(_TRIED_STEPS))
        except RunError as error:
            raise ConfigError(str(error)) from None


def own_rule(recipe: Recipe) -> dict[str, Baseline]:
    """`env.baseline` by its name, if there is one."""
    return {label_of(recipe.baseline): Rule(locate(recipe.baseline))} if recipe.baseline else {}


def baselines_of(recipe: Recipe) -> dict[str, Baseline]:
    """Those of a closing test."""
    return {RANDOM: RandomPlay(), **own_rule(recipe)}
