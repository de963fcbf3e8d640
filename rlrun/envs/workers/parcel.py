"""Python objects on their way between a trainer and its own env workers.

A closure or a notebook's class cannot be imported, so only cloudpickle can take it there. These
bytes cross a private socket between a process and its child, and never reach a file.
"""

import pickle
import sys
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from rlrun.core import secrets, values
from rlrun.envs.games.opponents import STORED
from rlrun.envs.making.lookup import find_env
from rlrun.envs.recipe import Recipe
from rlrun.errors import ConfigError, summary
from rlrun.usercode import targets


def pack(thing: Any, what: str) -> np.ndarray:
    """`thing` as bytes. `what` names it in an error."""
    for name, module in list(sys.modules.items()):
        if name.startswith(targets.USER_FILE) and module.__name__ == name:  # no import finds these
            cloudpickle.register_pickle_by_value(module)
    try:
        return np.frombuffer(cloudpickle.dumps(thing), np.uint8)
    except Exception as error:
        raise ConfigError(
            f"{what} cannot be sent between processes ({summary(error)}). Have the env open what "
            "it needs itself, or set env.workers=0."
        ) from None


def unpack(parcel: np.ndarray) -> Any:
    return pickle.loads(parcel.tobytes())  # noqa: S301


def pack_ingredients(recipe: Recipe) -> np.ndarray:
    """All that a recipe names and only this process has."""
    arguments = [recipe.kwargs, recipe.wrappers]
    objects = {name: values.kept(name) for name in values.tagged_in(arguments, "object")}
    named = [recipe.id, recipe.opponent, *(wrapper["_target_"] for wrapper in recipe.wrappers)]
    code = {name: targets.locate(name) for name in named if targets.is_in_memory(name)}
    spec = gym.registry.get(recipe.id)  # the program may have registered it
    policy = STORED.get(recipe.opponent)
    opponent = policy and (recipe.opponent, policy.blueprint, policy.state_dict())
    return pack(
        (objects, code, spec, opponent, secrets.typed_in(arguments)),
        "The env, or one of its wrappers or arguments,",
    )


def unpack_ingredients(parcel: np.ndarray) -> None:
    """Makes the recipe of `pack_ingredients` work in this process."""
    objects, code, spec, opponent, typed = unpack(parcel)
    secrets.learn(typed)
    for name, value in objects.items():
        values.keep_as(name, value)
    for target, thing in code.items():
        targets.keep_as(target, thing)
    if opponent:
        name, blueprint, state = opponent
        STORED[name] = blueprint()
        STORED[name].load_state_dict(state)
    if spec:
        try:
            find_env(spec.id)  # its package may register it
        except ConfigError:
            gym.registry[spec.id] = spec
