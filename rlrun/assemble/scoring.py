"""Scores a stored policy, in its run's evaluation env or in another."""

import dataclasses
import functools
import logging
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rlrun.assemble.checksums import checksums_of_env, checksums_of_objects
from rlrun.assemble.loading import Saved, admit, load_opponents
from rlrun.callbacks import Epsilon, Evaluate
from rlrun.config.schema import RunConfig
from rlrun.core.seeding import derive_seed
from rlrun.envs.cases import Case, fresh_seed, seeded_cases
from rlrun.envs.checks.inspection import EnvInfo, inspect_env
from rlrun.envs.making.data_files import explaining_missing_data
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError, RunError
from rlrun.evaluation.contest import Contest, Figures
from rlrun.evaluation.env import EvaluationEnv, traced_env
from rlrun.evaluation.episodes import EvalSettings, Learned, play
from rlrun.evaluation.results import Evaluation, Goal
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.checksums import edited, of_task
from rlrun.runs.directory import RunDirectory, episodes_at
from rlrun.usercode.targets import build, explaining_a_move

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Score(Evaluation):
    """An evaluation of a stored policy or of a rule. `checkpoint` and `step` are a run's."""

    checkpoint: str | None = None
    step: int | None = None
    baselines: Mapping[str, Evaluation] = field(default_factory=dict, repr=False)
    goal: Goal = field(default=Goal(), repr=False)

    @property
    def low(self) -> float | None:
        """With `high`, the 95% interval of the mean reward. One episode has none."""
        return self.figures["low"]

    @property
    def high(self) -> float | None:
        return self.figures["high"]

    @property
    def against(self) -> dict[str, Figures]:
        """For each baseline: its `mean_reward`, and the policy's lead as `difference`."""
        return self.figures["against"]

    @functools.cached_property
    def figures(self) -> Figures:
        """All of it as plain values. Its `episodes` counts the repeats of a level once."""
        return Contest(self, self.baselines).figures(self.goal)

    def rows(self) -> list[dict[str, Any]]:
        """One for each episode, with the baselines' results."""
        return Contest(self, self.baselines).rows()


def own_env(saved: Saved) -> EnvInfo:
    """The run's evaluation env, if it still fits the policy."""
    config = saved.config
    admit(config.to_dict(), "env", saved.directory)
    recipe = config.env.for_evaluation(config.n_envs)
    inspected = recipe if recipe.compare_eval_spaces else config.env
    name = recipe.id.rpartition(":")[2]
    with explaining_a_move(f"Give its new place, as in env.id=NEW/PATH.py:{name}."):
        env = _inspect(saved, inspected)
    if not saved.policy.spaces.fits(env.spaces):
        cause = ", or env.eval_kwargs changes them" if inspected.eval_kwargs else ""
        raise ConfigError(
            f"The spaces or the data of {recipe.id} have changed since this run was trained{cause}."
        )
    _warn_of_changed_objects(saved, recipe)
    _warn_of_edits(saved, recipe, env)
    return dataclasses.replace(env, recipe=recipe)


def other_env(saved: Saved, recipe: Recipe) -> EnvInfo:
    """An env that the user has chosen for the policy, if the two fit."""
    env = _inspect(saved, recipe.for_evaluation(saved.config.n_envs))
    if env.refusal:
        raise ConfigError(env.refusal)
    if misfit := saved.policy.spaces.misfit(env.spaces):
        raise ConfigError(
            f"The policy does not fit this env, which has {env.spaces_shown}: {misfit}."
        )
    _warn_of_edits(saved, recipe, env)
    return env


def score(
    saved: Saved,
    env: EnvInfo,
    played: EvaluationEnv,
    cases: Sequence[Case],
    deterministic: bool | None = None,
) -> Score:
    """Plays by the run's evaluation settings."""
    settings = settings_of(saved, env, deterministic)
    if names := _manifest(saved).get("eval_env_changes"):
        log.warning(
            f"Callbacks changed the run's evaluation env, through {', '.join(map(str, names))}. "
            "This env is as its keys make it, so set env.kwargs to the task that you want."
        )
    with saved.backend.working():
        result = play(Learned(saved.policy, saved.backend), played, cases, settings)
    check_played(result, settings)
    return Score(**vars(result), checkpoint=saved.checkpoint, step=saved.step)


def cases_of(config: RunConfig, episodes: int | None, seed: int | None) -> list[Case]:
    """By default they are new ones: those that picked the best checkpoint would flatter it."""
    count = episodes or config.callback_settings("eval", Evaluate).episodes
    if seed == config.seed:
        return seeded_cases(config.seed, count, config.env.consecutive_seeds)
    return seeded_cases(fresh_seed(config.seed) if seed is None else seed, count)


def check_played(result: Evaluation, settings: EvalSettings) -> None:
    """Tells of episodes that were cut short, and of `info` keys that never came."""
    if math.isnan(result.mean_reward):
        raise RunError(result.cap_notice(settings.max_steps))
    if result.capped:
        log.warning(result.cap_notice(settings.max_steps))
    for warning in result.offered.warnings(result.info, len(result.rewards)):
        log.warning(warning)


def warn_of_repeats(saved: Saved, env: EnvInfo, result: Score) -> None:
    """For episodes that are not new after all."""
    if _has_only_repeated(saved, env, result):
        log.warning(
            "These are the very episodes that picked this checkpoint as the best, so the score "
            "flatters it. For a test score, choose other data with env.kwargs or --cases, or leave "
            "the seed out if you gave the run's own."
        )


def _has_only_repeated(saved: Saved, env: EnvInfo, result: Score) -> bool:
    """Equal scores prove nothing, as a perfect one shows. So the old episodes are played again."""
    if saved.directory is None or saved.step is None or saved.step != _best_step(saved.directory):
        return False
    rewards, lengths = episodes_at(saved.directory, saved.step)
    is_alike = np.isclose(result.rewards[:, None], rewards) & (result.lengths[:, None] == lengths)
    if not is_alike.any(axis=1).all():
        return False
    config = saved.config
    if env.recipe != config.env.for_evaluation(config.n_envs):
        try:
            env = own_env(saved)
        except Exception:  # this process lacks its objects or its files
            if not result.rewards.any():  # doing nothing scores 0 on any data
                return False
    cases = config.env.evaluation_cases(config.seed, len(rewards))
    with (
        traced_env(env.recipe, env.spaces, config.seed) as played,
        saved.backend.working(),
    ):
        again = play(Learned(saved.policy, saved.backend), played, cases, settings_of(saved, env))
    old, new = ({view for view, _ in each.identities()} for each in (again, result))
    return np.allclose(again.rewards, rewards) and new <= old


def _best_step(run: Path) -> int | None:
    path = RunDirectory(run).checkpoint("best")
    return read_checkpoint(path, "step")["step"] if path.is_file() else None


def settings_of(saved: Saved, env: EnvInfo, deterministic: bool | None = None) -> EvalSettings:
    """The run's own, unless `deterministic` says otherwise."""
    config = saved.config
    options = config.callback_settings("eval", Evaluate)
    if deterministic is not None:
        options.deterministic = deterministic
    epsilon = config.callback_settings("epsilon", Epsilon)
    step = sys.maxsize if saved.step is None else saved.step
    in_training = epsilon.over(config.horizon)(step) if build(config.algo).epsilon_greedy else 0.0
    return EvalSettings.of(options, env, epsilon.eval, in_training)


def _inspect(saved: Saved, recipe: Recipe) -> EnvInfo:
    seed = derive_seed(saved.config.seed, "inspection")
    load_opponents(recipe)
    with explaining_missing_data(_manifest(saved).get("data_files", {}), recipe):
        return inspect_env(
            recipe, seed, saved.policy.spaces.observations.dtype, n_envs=saved.config.n_envs
        )


def _warn_of_edits(saved: Saved, recipe: Recipe, env: EnvInfo) -> None:
    now = checksums_of_env(recipe, env.files_read)
    for name in edited(of_task(_manifest(saved)), of_task(now)):
        log.warning(f"{name} has changed since the run, so this is not the env that scored it.")


def _warn_of_changed_objects(saved: Saved, recipe: Recipe) -> None:
    before = _manifest(saved).get("objects", {})
    now = checksums_of_objects([recipe.id, recipe.kwargs, recipe.wrappers])
    if any(before.get(name, checksum) != checksum for name, checksum in now.items()):
        log.warning(
            "The Python objects that make this env have changed since the run began, so this may "
            "not be its data. To be sure of the data, pass it in env= or kwargs=."
        )


def _manifest(saved: Saved) -> dict[str, Any]:
    return RunDirectory(saved.directory).read_manifest() if saved.directory else {}
