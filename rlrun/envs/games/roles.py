"""Which agents share a policy, and which are on one side."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError, suggest

# What counts the agents: digits, a single letter, or an ordinal.
_NUMBER = r"\d+|(?<![a-z])([a-z]|first|second|third|fourth|one|two|three|four)(?![a-z])"
_UNNAMED = "player"


def roles_of(game: Any, names: Sequence[Any], recipe: Recipe) -> dict[Any, str]:
    """Each agent's role. By default, agents share one if their spaces are equal and their names
    differ only in their number."""
    if recipe.roles:
        roles = _matched(names, recipe.roles, "env.roles")
    elif not recipe.split_roles:
        roles = dict.fromkeys(names, _UNNAMED)
    else:
        stems = {name: re.sub(_NUMBER, "", str(name).lower()).strip("_- ") for name in names}
        roles = {name: stem or _UNNAMED for name, stem in stems.items()}
        unlike = {roles[name] for name in names if _misfit(game, name, roles)}
        roles = {name: str(name) if role in unlike else role for name, role in roles.items()}
    for fault in filter(None, (_misfit(game, name, roles) for name in names)):
        raise ConfigError(f"{fault} One policy cannot play both, so part them in env.roles.")
    for role in recipe.fixed.keys() - roles.values():
        raise ConfigError(f"env.fixed: there is no role {role}. {suggest(role, {*roles.values()})}")
    if recipe.fixed.keys() >= {*roles.values()}:
        raise ConfigError("env.fixed leaves no role to learn. Name fewer.")
    return roles


def sides_of(roles: dict[Any, str], recipe: Recipe, is_parallel: bool) -> dict[Any, int]:
    """Each agent's side. Unless `env.sides` says more, a parallel env has one, and in a turn-based
    game each agent is on its own."""
    if recipe.sides:
        return _matched([*roles], dict(enumerate(recipe.sides)), "env.sides")
    return {name: 0 if is_parallel else number for number, name in enumerate(roles)}


def _matched(names: Sequence[Any], groups: dict[Any, Any], key: str) -> dict[Any, Any]:
    """The one group of each agent. A group is a pattern such as agent_*, or a list of them."""
    found: dict[Any, list[Any]] = {name: [] for name in names}
    for group, given in groups.items():
        for pattern in map(str, given if isinstance(given, list) else [given]):
            members = [n for n in names if str(n) == pattern or fnmatchcase(str(n), pattern)]
            if not members:
                advice = suggest(pattern, map(str, names))
                raise ConfigError(f"{key}: no agent's name is like {pattern}. {advice}")
            for name in members:
                found[name] += [group] * (group not in found[name])
    for name, its in found.items():
        if len(its) != 1:
            raise ConfigError(f"{key} must name each agent once, and has {name} {len(its)} times.")
    return {name: its[0] for name, its in found.items()}


def _misfit(game: Any, name: Any, roles: dict[Any, str]) -> str | None:
    first = next(each for each in roles if roles[each] == roles[name])
    for method in ("observation_space", "action_space"):
        try:
            usual, own = map(getattr(game, method), (first, name))
        except (AttributeError, TypeError, LookupError):
            raise ConfigError(f"A PettingZoo env needs a method {method}(agent).") from None
        if own != usual:
            return f"The {method} of {first} is {usual}, and that of {name} is {own}."
    return None
