"""Python objects on their way between a trainer and its own env workers.

A closure or a notebook's class cannot be imported, so only cloudpickle can take it there. These
bytes cross a private pipe or the user's own Ray cluster, and never reach a file.
"""

import functools
import os
import pickle
import sys
from typing import Any

import cloudpickle
import gymnasium as gym

from rlrun.core import secrets, values
from rlrun.envs.games.opponents import STORED
from rlrun.envs.making.lookup import find_env
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError, is_users_file, summary
from rlrun.usercode import targets


def pack(thing: Any, what: str) -> bytes:
    """`thing` as bytes. `what` names it in an error."""
    _register_user_files(len(sys.modules))
    try:
        return cloudpickle.dumps(thing)
    except Exception as error:
        raise ConfigError(
            f"{what} cannot be sent between processes ({summary(error)}). Have the env open what "
            "it needs itself, or set env.workers=0."
        ) from None


@functools.lru_cache(maxsize=1)
def _register_user_files(n_modules: int) -> None:
    """No import finds these. It is done again whenever the number of modules has changed."""
    for name, module in list(sys.modules.items()):
        if name.startswith(targets.USER_FILE) and module.__name__ == name:
            cloudpickle.register_pickle_by_value(module)


def unpack(parcel: bytes) -> Any:
    return pickle.loads(parcel)  # noqa: S301


def pack_ingredients(recipe: Recipe) -> bytes:
    """All that a recipe names and only this process has."""
    arguments = recipe.arguments
    objects = {name: values.kept(name) for name in values.tagged_in(arguments, "object")}
    named = [recipe.id, *recipe.others, *(wrapper["_target_"] for wrapper in recipe.wrappers)]
    named += [recipe.baseline] if recipe.baseline else []
    code = {name: targets.locate(name) for name in named if targets.is_in_memory(name)}
    spec = gym.registry.get(recipe.id)  # the program may have registered it
    stored = {
        name: STORED[name] for name in (recipe.opponent, *recipe.fixed.values()) if name in STORED
    }
    opponent = [(name, policy.blueprint, policy.state_dict()) for name, policy in stored.items()]
    contents = objects, code, spec, opponent, secrets.typed_in(arguments)
    inner = pack(contents, "The env, or one of its wrappers or arguments,")
    return pickle.dumps(([*filter(is_users_file, map(os.path.abspath, sys.path))], inner))


def unpack_ingredients(parcel: bytes) -> None:
    """Makes the recipe of `pack_ingredients` work in this process."""
    folders, inner = unpack(parcel)
    targets.extend_path(folders)
    objects, code, spec, opponent, typed = unpack(inner)
    secrets.learn(typed)
    for name, value in objects.items():
        values.keep_as(name, value)
    for target, thing in code.items():
        targets.keep_as(target, thing)
    for name, blueprint, state in opponent:
        STORED[name] = blueprint()
        STORED[name].load_state_dict(state)
    if spec:
        try:
            find_env(spec.id)  # its package may register it
        except ConfigError:
            gym.registry[spec.id] = spec
