"""The user's code that makes an env."""

import sys
from contextlib import suppress
from typing import Any

from gymnasium.envs.registration import EnvSpec

from rlrun.core.values import tagged_in, targets_in
from rlrun.envs.making.lookup import constructor_of, find_env
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError
from rlrun.usercode.reach import Reach, reach_of
from rlrun.usercode.targets import import_source, is_in_memory, split_target


def code_of_env(recipe: Recipe) -> dict[str, Reach]:
    """Of the training and the evaluation env, by the names that the config has for it."""
    ids = [each for each in (recipe.id, recipe.eval_id) if each]
    found = code_named([*(each for each in ids if ":" in each), *names_of_code(recipe.arguments)])
    for env_id in ids:
        with suppress(ConfigError):
            if isinstance(spec := find_env(env_id, recipe.vector), EnvSpec) and spec.entry_point:
                maker = constructor_of(spec)
                module = sys.modules.get(getattr(maker, "__module__", ""))
                if module and (reach := reach_of(module, getattr(maker, "__name__", "*"))):
                    found[f"the class of {env_id}"] = reach
    return found


def code_named(targets: list[str]) -> dict[str, Reach]:
    """For those of the `targets` that are in the user's files."""
    found = {}
    for target in targets:
        where, name = split_target(target)
        with suppress(ConfigError):  # `envpool:`, say, names no module
            if not is_in_memory(where) and (reach := reach_of(import_source(where), name)):
                found[target] = reach
    return found


def names_of_code(tree: Any) -> list[str]:
    """The classes and functions that a part of a config names."""
    return targets_in(tree) + tagged_in(tree, "name")
