"""`rlrun check [key=value ...]`: validates the config and tries the env, and trains nothing."""

import functools
import logging
from statistics import fmean
from typing import Any

from rlrun.cli.options import Parser, add_config_options
from rlrun.errors import ConfigError, RunError
from rlrun.system.terminal import say

log = logging.getLogger(__name__)

# DQN's and SAC's general presets spend 0.1 to 1 ms of learning on each step. Once the env costs
# more than that, the steps that they save outweigh PPO's cheaper updates.
_QUICK_STEPS_PER_SECOND = 1000


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun check", description="Validate a set-up and try its env.")
    add_config_options(parser)
    options = parser.parse_intermixed_args(arguments)

    from rich.filesize import decimal

    from rlrun.algos.base.deep import DeepAlgorithm
    from rlrun.assemble.compiled_check import COMPARED_STEPS, compare_forms
    from rlrun.assemble.plan import giving_way, make_plan
    from rlrun.assemble.sets import set_advice
    from rlrun.assemble.training import build_run
    from rlrun.config.compose import Composer
    from rlrun.config.overrides import normalize
    from rlrun.config.resolve import resolve
    from rlrun.config.trust import trusting
    from rlrun.diagnosis.of_env import of_trial
    from rlrun.envs.checks.goals import goal_entries
    from rlrun.envs.checks.trial import try_env
    from rlrun.envs.info import OfferedKeys, mean_of_given
    from rlrun.system.limits import available_bytes

    composer = Composer(options.config_dir, options.config_name)
    overrides = normalize(options.overrides, multirun=False)
    with trusting(options.trust):
        composed = resolve(composer, overrides)
    plan = giving_way(composed, functools.partial(make_plan, thorough=True))
    config, is_tuned = plan.config, composed.is_tuned
    try:
        trial = try_env(plan.env, config.seed)
    except Exception as error:
        is_the_envs = not isinstance(error, ConfigError | RunError)
        if is_the_envs and plan.env.spaces.actions.counts and not plan.env.spaces.mask:
            error.add_note(
                "The env has no action mask, so any action was tried. If some are illegal, name "
                "the method that tells which, as in env.mask=legal_moves."
            )
        raise
    built = build_run(plan)  # networks, callbacks and workers get their say too
    built.close()
    agreement = compare_forms(plan, built.parts.policy)

    spaces, limit = plan.env.spaces, plan.env.step_limit
    inputs = ", ".join(f"{name} {shape}" for name, shape in spaces.observations.shapes.items())
    played = f"{trial.steps:,} steps at {trial.steps / trial.seconds:,.0f} a second"
    if trial.episodes:
        reward = fmean(episode.reward for episode in trial.episodes)
        played += f"; {len(trial.episodes)} episodes, mean reward {reward:.4g}"
    say(f"Set-up: {config.algo['name']} on {config.env.id}")
    say(f"Observations: {trial.observation_space}")
    say(f"Network input: {inputs}")
    say(f"Actions: {trial.action_space}")
    if not spaces.mask:  # else a notice names it
        say("Mask: none")
    say(f"Step limit: {limit or 'none'}")
    say("\n".join(plan.notices()))
    say(f"Memory: {decimal(sum(plan.bytes_needed.values()))} of {decimal(available_bytes())}")
    say(f"Random play: {played}")
    if agreement:
        rates = f"{agreement.compiled_rate:,.0f} a second, against {agreement.python_rate:,.0f}"
        equal = f"{COMPARED_STEPS:,} steps equal the Python form's, at {rates}"
        say(f"Compiled: {agreement.notice or equal}")
    flags = [episode.success for episode in trial.episodes if episode.success is not None]
    succeeded = f"true in {sum(flags)} of {len(flags)} episodes" if flags else "not given"
    say(f'info["is_success"]: {succeeded}')
    for key in filter(
        OfferedKeys(each.offered for each in trial.episodes).has, config.env.reductions
    ):
        mean = mean_of_given(episode.info[key] for episode in trial.episodes)
        say(f'info["{key}"]: {mean:.5g}, as the {config.env.reductions[key]} of an episode')
    is_deep = isinstance(plan.algorithm, DeepAlgorithm)
    # The first choice is for none of these.
    is_special = plan.goals or plan.is_offline or getattr(plan.algorithm, "recurrent", None)
    if len(goal_entries(spaces)) == 2 and not plan.goals:
        fitting = "algo=sac " if spaces.actions.has_reals else "algo=dqn "
        algo = "" if hasattr(plan.algorithm, "replay") else fitting
        say(f"Goals: this is a goal env. If its reward is sparse, try {algo}algo.replay=hindsight")
    elif is_deep and not (is_special or is_tuned):
        first, reason = first_choice(spaces.actions, trial.steps / trial.seconds)
        verb = "Keep to" if first == plan.algorithm.name else "Also try"
        say(f"Settings: this env has no preset of its own. {verb} algo={first}, since {reason}")
    if advice_on_sets := set_advice(plan.env):
        say(f"Sets: {advice_on_sets}")
    for warning in trial.warnings:
        log.warning(warning)
    setup = built.parts.watch.setup
    # A preset of the env's own is known to find its reward.
    findings = [] if plan.is_offline else of_trial(trial, setup, is_tuned or setup.starts_trained)
    for finding in findings:
        say(f"Finding: {finding.message}")
    say("It can train, but may not learn." if findings else "Ready to train.")
    return 0


def first_choice(actions: Any, steps_per_second: float) -> tuple[str, str]:
    """The algorithm to begin with, and the reason for it."""
    if steps_per_second >= _QUICK_STEPS_PER_SECOND:
        return "ppo", "the env's steps are quick"
    if actions.kind == "Discrete":
        return "dqn", "the env's steps are slow, and DQN reuses them"
    if actions.continuous and not actions.unbounded:
        return "sac", "the env's steps are slow, and SAC reuses them"
    return "ppo", "neither DQN nor SAC takes these actions"
