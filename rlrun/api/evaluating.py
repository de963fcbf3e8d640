"""`rlrun.evaluate`: scores a policy or a rule, beside any baselines."""

import functools
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import EllipsisType
from typing import Any

from rlrun.api.arguments import plain
from rlrun.api.config import Config
from rlrun.api.subjects import AnyEnv, RunOrPolicy, checked_counts, env_for, open_policy
from rlrun.api.supplied import borrowing, is_the_same
from rlrun.assemble.loading import Saved, load_opponents
from rlrun.assemble.scoring import (
    Score,
    cases_of,
    check_played,
    score,
    settings_of,
    warn_of_repeats,
)
from rlrun.assemble.testing import inspect_cases, own_rule
from rlrun.callbacks import Evaluate
from rlrun.config.cases import check_cases
from rlrun.config.schema import RunConfig
from rlrun.config.sections import UserCode
from rlrun.core.seeding import derive_seed
from rlrun.envs.cases import Case, fresh_seed, named_cases
from rlrun.envs.checks.inspection import EnvInfo, inspect_env
from rlrun.envs.games.opponents import PolicyOpponent, names_a_function
from rlrun.envs.recipe import RANDOM
from rlrun.errors import ConfigError
from rlrun.evaluation.baselines import (
    CONSTANT,
    Baseline,
    Constant,
    OtherPolicy,
    RandomPlay,
    Rule,
    best_constant,
    hides_variety,
)
from rlrun.evaluation.env import traced_env
from rlrun.evaluation.episodes import EvalSettings, Learned, goal_of, play
from rlrun.evaluation.held_out import HeldOutRows, has_rows
from rlrun.evaluation.results import Evaluation, Goal
from rlrun.evaluation.video import has_display
from rlrun.policy import Policy
from rlrun.usercode.targets import explaining_a_move, locate

log = logging.getLogger(__name__)

Rival = RunOrPolicy | Callable[..., Any]
Cases = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_USUAL_EPISODES, _EPISODES_AGAINST = 10, 100
# How a policy reads an env. Another run's policy does so in its own way.
_OF_READING = (
    "frame_stack",
    "frame_padding",
    "mask",
    "image",
    "cnn_layers",
    "cnn_sees_edges",
    "drop",
    "drop_unusable",
    "critic_only",
    "entities",
    "picks",
)


def evaluate(
    run_or_policy: Rival,
    env: AnyEnv | Config = None,
    episodes: int | EllipsisType | None = ...,
    seed: int | None = None,
    *,
    against: Rival | Iterable[Rival] | Mapping[str, Rival] | None = None,
    cases: Cases | None = None,
    checkpoint: str | None = None,
    deterministic: bool | None = None,
    render: bool = False,
    trust: bool = False,
    **keys: Any,
) -> Score:
    """Plays new episodes, and changes nothing in the run.

    It scores a run, a policy or a rule. Each of `against` plays the same episodes, and may also be
    "random" or "constant". The env is that of the run's closing test, or else `env`, which for a
    rule may be a `Config`. `keys` are those of `Config.environment`, such as `kwargs`.

    Unless you give `episodes`, it plays `cases`, or the run's test cases, or 10 episodes, or 100
    with `against`. Where `episodes` or `deterministic` is None, the run's own setting holds, except
    that both sides sample their actions when `opponent` names a run. With `trust`, it runs the code
    that someone else's run names.
    """
    if render and not (has_display() or "SDL_VIDEODRIVER" in os.environ):
        raise ConfigError("Rendering needs a display. Without one, use `rlrun video`.")
    count, seed = checked_counts(None if episodes is ... else episodes, seed)
    for key in ("eval_cases", "test_cases"):
        cases = keys.pop(key, cases)
    listed = check_cases(plain(cases, "env.test_cases"), "cases")
    if listed and count:
        raise ConfigError("Each case is played once, so give cases or episodes, and not both.")

    if is_a_rule(run_or_policy):
        if checkpoint:
            raise ConfigError("A rule has no checkpoints.")
        saved, (config, info) = None, _env_for_a_rule(env, keys, trust)
    elif isinstance(env, Config):
        raise ConfigError("A Config is the env of a rule. For a policy, give an id or a class.")
    else:
        saved = open_policy(run_or_policy, checkpoint, env, trust)  # type: ignore[arg-type]
        config, info = saved.config, _env_for_a_policy(saved, env, keys, seed, trust)
    is_own_env = not saved or _is_its_own(saved, env, keys)
    if not (listed or count) and is_own_env and isinstance(info.recipe.eval_cases, list):
        listed = info.recipe.eval_cases
    info = inspect_cases(replace(info, recipe=replace(info.recipe, eval_cases=listed)), config.seed)
    usual = _EPISODES_AGAINST if against else _USUAL_EPISODES if episodes is ... else None
    played = cases_of(config, count or usual, seed)
    if listed:
        played = named_cases(listed, fresh_seed(config.seed) if seed is None else seed)

    options = config.callback_settings("eval", Evaluate)
    goal = goal_of(options, info)
    if goal.metric.startswith("info/") and goal.metric[5:] not in info.recipe.reductions:
        goal = Goal(budgets=goal.budgets)
    settings = EvalSettings.of(options, info, 0.0, 0.0)
    is_by_rows = (
        has_rows(info) and not listed and seed != config.seed and (info.is_log or not count)
    )
    venue = _Venue(
        config, info, played, settings, goal, is_by_rows, deterministic, trust, "wrappers" in keys
    )
    baselines = {name: venue.baseline(each) for name, each in _named(against).items()}
    if against is None and (is_own_env or "baseline" in keys):
        with explaining_a_move("Give its new place as env.baseline=, or use --against."):
            baselines = own_rule(info.recipe)

    mode = "human" if render else None
    if saved:
        result = venue.score_policy(saved, mode, "opponent" in keys)
    else:
        result = venue.score_rule(run_or_policy, mode)
    scores = {name: venue.score(each) for name, each in baselines.items()}
    return replace(result, baselines=venue.logged() | scores, goal=goal)


def is_a_rule(given: object) -> bool:
    """As opposed to a run or a policy. A folder named `random` is `./random`."""
    if not isinstance(given, str):
        return callable(given)
    return given in (RANDOM, CONSTANT) or (names_a_function(given) and not Path(given).is_dir())


@dataclass
class _Venue:
    """An env, and the episodes that every contestant plays in it."""

    config: RunConfig
    env: EnvInfo
    cases: list[Case]
    settings: EvalSettings
    goal: Goal
    is_by_rows: bool  # a table's held-out rows take the place of the cases
    deterministic: bool | None
    trust: bool
    has_chosen_wrappers: bool

    def baseline(self, given: Rival) -> Baseline:
        if not is_a_rule(given):
            return self._other_policy(given)
        if given == RANDOM:
            return RandomPlay()
        if given == CONSTANT:
            return self._best_constant()
        if isinstance(given, str):
            given = locate(UserCode([Path.cwd()]).remember(given))
        return Rule(given)  # type: ignore[arg-type]

    def score(self, baseline: Baseline, render_mode: str | None = None) -> Evaluation:
        if self.is_by_rows:
            return self._rows.score(baseline)
        with self._opened(render_mode) as env:
            result = play(baseline, env, self.cases, self.settings)
        check_played(result, self.settings)
        return result

    def score_rule(self, rule: Rival, render_mode: str | None) -> Score:
        result = Score(**vars(self.score(self.baseline(rule), render_mode)))
        is_varied = hides_variety(result, self._opened, self.settings)
        return result.without_levels() if is_varied else result

    def score_policy(self, saved: Saved, render_mode: str | None, has_opponent: bool) -> Score:
        deterministic = self.deterministic
        if self.is_by_rows:
            is_greedy = settings_of(saved, self.env, deterministic).deterministic
            with saved.backend.working():
                rows = self._rows.score(Learned(saved.policy, saved.backend), is_greedy)
            return Score(**vars(rows), checkpoint=saved.checkpoint, step=saved.step)
        with self._opened(render_mode) as env:
            seat = env.checked.seat if has_opponent else None
            if deterministic is None and seat and isinstance(seat.opponents, PolicyOpponent):
                deterministic = False  # the opponent samples, and greedy play would have an edge
            result = score(saved, self.env, env, self.cases, deterministic)
        if hides_variety(result, self._opened, self.settings):
            return result.without_levels()
        if not has_opponent:
            warn_of_repeats(saved, self.env, result)
        return result

    def logged(self) -> dict[str, Evaluation]:
        return self._rows.logged() if self.is_by_rows else {}

    @functools.cached_property
    def _rows(self) -> HeldOutRows:
        with self._opened() as env:  # a table has nothing to close
            return HeldOutRows(env.checked, self.cases[0].seed)

    def _opened(self, render_mode: str | None = None) -> Any:
        return traced_env(self.env.recipe, self.env.spaces, self.config.seed, render_mode)

    def _best_constant(self) -> Constant:
        actions = self.env.spaces.actions
        if self.is_by_rows:
            best = self._rows.best_constant()
        else:
            named = self.cases if self.cases[0].name else []
            best = best_constant(
                self._opened, actions, named, self.config.seed, self.settings, self.goal
            )
        action, table = actions.decode(best.action), self.env.spaces.table
        log.info(f"The best constant action is {table.arms[action] if table else action}")
        return best

    def _other_policy(self, given: Any) -> OtherPolicy:
        name = given if isinstance(given, str | os.PathLike) else "The other policy"
        if isinstance(name, str) and name is given and not Path(name).expanduser().is_dir():
            raise ConfigError(
                f"Unknown baseline {name!r}. Give random, constant, a function or a class as "
                "file.py:name, or a run's directory."
            )
        if hasattr(given, "act") and not isinstance(given, Policy):
            raise ConfigError(
                "Give a rule's class, and not an instance: each episode gets a new one."
            )
        other = open_policy(given, None, self.env.recipe.id, self.trust)
        theirs, recipe = other.config.env, self.env.recipe
        reading = {key: getattr(theirs, key) for key in _OF_READING}
        seed, dtype = (
            derive_seed(self.config.seed, "inspection"),
            other.policy.spaces.observations.dtype,
        )
        seen = inspect_env(replace(recipe, **reading), seed, dtype).spaces
        if misfit := other.policy.spaces.misfit(seen):
            raise ConfigError(f"{name} does not fit this env: {misfit}.")
        if theirs.wrappers != recipe.wrappers and not self.has_chosen_wrappers:
            raise ConfigError(
                f"{name} was trained with other env.wrappers, so it may misread this env. To play "
                "both with the same ones, give env.wrappers."
            )
        return OtherPolicy(
            other.policy, settings_of(other, self.env, self.deterministic).deterministic
        )


def _named(against: Any) -> dict[str, Rival]:
    if against is None or isinstance(against, Mapping):
        return {str(name): each for name, each in (against or {}).items()}
    named: dict[str, Rival] = {}
    for each in (
        against if isinstance(against, Iterable) and not isinstance(against, str) else [against]
    ):
        is_text = isinstance(each, str | os.PathLike)
        name = os.fspath(each) if is_text else getattr(each, "__name__", type(each).__name__)
        if named.setdefault(name, each) != each:
            raise ConfigError(f"Two baselines are called {name}. Give against= a dict, by names.")
    return named


def _env_for_a_policy(
    saved: Saved, env: AnyEnv, keys: dict[str, Any], seed: int | None, trust: bool
) -> EnvInfo:
    """The test's, unless the caller asks for the evaluation's by its keys or by the run's seed."""
    recipe = saved.config.env
    if seed != saved.config.seed:
        wants_other = not _is_its_own(saved, env, keys) or any(k.startswith("eval_") for k in keys)
        tested = replace(recipe, test_kwargs={}) if wants_other else recipe
        saved = replace(saved, config=replace(saved.config, env=tested.for_test()))
        if tested.test_kwargs:
            log.info("The env has the run's env.test_kwargs")
    keys = {key.replace("test_kwargs", "eval_kwargs", 1): value for key, value in keys.items()}
    info = env_for(saved, env, keys, trust)
    return replace(info, spaces=saved.policy.spaces.sized(info.spaces.capacities))


def _is_its_own(saved: Saved, env: AnyEnv | Config, keys: dict[str, Any]) -> bool:
    """It may be named again, as after a move."""
    given = keys.get("id", env)
    return given is None or is_the_same(saved.config.env.id, given)


def _env_for_a_rule(
    env: AnyEnv | Config, keys: dict[str, Any], trust: bool
) -> tuple[RunConfig, EnvInfo]:
    if env is None:
        raise ConfigError("A rule has no run to say which env it is for. Give env=.")
    if not isinstance(env, Config):
        env = Config(trust=trust).environment(borrowing(env))
    config = env.set(**{f"env.{key}": value for key, value in keys.items()})._resolve()
    load_opponents(recipe := config.env.for_test().for_evaluation(config.n_envs))
    info = inspect_env(
        recipe, derive_seed(config.seed, "inspection"), "float32", n_envs=config.n_envs
    )
    if info.refusal:
        raise ConfigError(info.refusal)
    return config, info
