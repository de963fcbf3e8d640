"""The part of a set-up that concerns PettingZoo envs."""

from typing import Any

from rlrun.algos.base.algorithm import Algorithm
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.recipe import SELF, Recipe
from rlrun.errors import ConfigError

_POOL_KEYS = ("pool_size", "pool_every", "pool_share")
_OPPONENT_KEYS = ("opponent", "eval_opponent", *_POOL_KEYS)


def is_self_play(env: EnvInfo) -> bool:
    return env.n_agents > 1 and not env.is_team and env.recipe.opponent == SELF


def check_game(algorithm: Algorithm[Any], env: EnvInfo) -> None:
    """Refuses keys that this kind of env has no use for, and what a game cannot be paired with."""
    recipe = env.recipe
    if not env.n_agents:
        _refuse_keys(recipe, (*_OPPONENT_KEYS, "agent_id"), "is for PettingZoo envs")
    elif algorithm.is_bandit or algorithm.relabels_goals:
        what = algorithm.name if algorithm.is_bandit else "algo.replay=hindsight"
        raise ConfigError(f"{what} cannot train on a PettingZoo env.")
    elif env.is_team:
        _refuse_keys(recipe, _OPPONENT_KEYS, "is for turn-based games, and this is a parallel env")
    elif recipe.eval_opponent == SELF:
        raise ConfigError("A policy always draws level with itself. Drop env.eval_opponent=self.")
    elif recipe.opponent != SELF:
        _refuse_keys(recipe, _POOL_KEYS, "is for self-play, and env.opponent names another")


def game_notices(env: EnvInfo) -> list[str]:
    if env.is_team:
        return [f"One policy plays all {env.n_agents} agents. A step is one action of one agent"]
    if not env.n_agents:
        return []
    opponent = "itself and its past selves" if is_self_play(env) else env.recipe.opponent
    lines = [f"The policy plays {opponent}, from each seat in turn. A step is one of its own moves"]
    if env.could_be_team:
        lines.append("If these agents work together, train on the env's parallel form instead")
    return lines


def _refuse_keys(recipe: Recipe, keys: tuple[str, ...], why: str) -> None:
    usual = Recipe(id=recipe.id)
    for key in keys:
        if getattr(recipe, key) != getattr(usual, key):
            raise ConfigError(f"env.{key} {why}. Drop it.")
