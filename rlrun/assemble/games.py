"""The part of a set-up that concerns PettingZoo envs."""

from collections import Counter
from dataclasses import replace
from typing import Any

from rlrun.algos.base.algorithm import Algorithm
from rlrun.config.schema import RunConfig
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.checks.sides import find_sides
from rlrun.envs.recipe import SELF, Recipe
from rlrun.errors import ConfigError
from rlrun.usercode.targets import is_ours

_POOL_KEYS = ("pool_size", "pool_every", "pool_share")
_OPPONENT_KEYS = ("opponent", "eval_opponent", *_POOL_KEYS)


def is_self_play(env: EnvInfo) -> bool:
    return env.n_agents > 1 and not env.is_team and env.recipe.opponent == SELF


def with_sides(config: RunConfig, env: EnvInfo) -> RunConfig | None:
    """The config with `env.sides`, if the rewards show others than the usual ones."""
    recipe = config.env
    if recipe.sides or not recipe.split_roles or env.n_agents < 2:
        return None
    if not (env.is_parallel or env.spaces.roles):  # a game in which all take turns at one role
        return None
    sides = find_sides(env)
    if len(sides) in (0, 1 if env.is_parallel else env.n_agents):
        return None
    return replace(config, env=replace(recipe, sides=sides))


def check_cast(config: RunConfig, algorithm: Algorithm[Any], env: EnvInfo) -> None:
    """Refuses what a policy for each role cannot be paired with."""
    obstacles = {
        f"{algorithm.name}, which is not built in": not is_ours(type(algorithm)),
        "data=": config.data,
        "init_from. To play beside an earlier run, use env.fixed": config.init_from,
        "env.opponent. Name the role in env.fixed": config.env.opponent != SELF,
    }
    for what in (what for what, is_there in obstacles.items() if is_there and env.spaces.roles):
        raise ConfigError(f"A policy for each role cannot go with {what}.")


def check_game(algorithm: Algorithm[Any], env: EnvInfo) -> None:
    """Refuses keys that this kind of env has no use for, and what a game cannot be paired with."""
    recipe = env.recipe
    if not env.n_agents:
        _refuse_keys(
            recipe,
            (*_OPPONENT_KEYS, "agent_id", "roles", "fixed", "sides"),
            "is for PettingZoo envs",
        )
    elif algorithm.is_bandit or algorithm.relabels_goals:
        what = algorithm.name if algorithm.is_bandit else "algo.replay=hindsight"
        raise ConfigError(f"{what} cannot train on a PettingZoo env.")
    elif env.is_team:
        _refuse_keys(recipe, _OPPONENT_KEYS, "is for turn-based games and opposed sides, not teams")
    elif recipe.eval_opponent == SELF:
        raise ConfigError("A policy always draws level with itself. Drop env.eval_opponent=self.")
    elif recipe.opponent != SELF:
        _refuse_keys(recipe, _POOL_KEYS, "is for self-play, and env.opponent names another")


def game_notices(env: EnvInfo) -> list[str]:
    if not env.n_agents:
        return []
    lines = []
    if env.spaces.roles:
        fixed = {role: f", played by {who}" for role, who in env.recipe.fixed.items()}
        counts = Counter(env.roles).items()
        named = (f"{role} ({n} agent{'s' * (n > 1)}{fixed.get(role, '')})" for role, n in counts)
        lines.append(f"A policy for each role: {', '.join(named)}")
    if len(env.recipe.sides) > 1:
        lines.append(f"Opposed sides: {' against '.join(map(str, env.recipe.sides))}")
    if env.is_team:
        who = "They are one team" if lines else f"One policy plays all {env.n_agents} agents"
        return [*lines, f"{who}. A step is one action of one agent"]
    if env.n_sides < 2 and lines:
        return [*lines, "Each game trains one agent, in turn. A step is one of its actions"]
    opponent = "itself and its past selves" if is_self_play(env) else env.recipe.opponent
    lines += [
        f"The policy plays {opponent}, from each seat in turn. A step is one of its own moves"
    ]
    if env.could_be_team and not (env.is_parallel or env.recipe.sides):
        lines.append("If these agents work together, train on the env's parallel form instead")
    return lines


def _refuse_keys(recipe: Recipe, keys: tuple[str, ...], why: str) -> None:
    usual = Recipe(id=recipe.id)
    for key in keys:
        if getattr(recipe, key) != getattr(usual, key):
            raise ConfigError(f"env.{key} {why}. Drop it.")
