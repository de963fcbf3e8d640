"""Finds wrappers that normalise by running statistics, which `normalize.*` must do in their place.

Each copy of an env would have statistics of its own, and evaluation would begin with none.
"""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from rlrun.resuming.inventory import Inventory

# Gymnasium's wrappers keep them under these names, and so do their subclasses and copies.
_KEYS = {"obs_rms": "normalize.obs", "return_rms": "normalize.reward"}
_ENVS = (gym.Env, gym.vector.VectorEnv)


def refusal_of_statistics(env: Any, reset: Callable[[], object]) -> str | None:
    """For such a wrapper at any depth: also in a vector env, or in an env that another holds.

    `reset` resets the env, which shows whether statistics of observations move or are fixed.
    """
    for layer in _layers(env, set()):
        for attribute, key in _KEYS.items():
            is_async = isinstance(layer, gym.vector.AsyncVectorEnv)
            is_inside = is_async and layer.call("has_wrapper_attr", attribute)[0]
            is_moving = attribute in vars(layer) and getattr(layer, "update_running_mean", True)
            if is_moving and attribute == "obs_rms":
                before = Inventory([layer.obs_rms]).checksums
                reset()
                is_moving = before != Inventory([layer.obs_rms]).checksums
            if is_inside or is_moving:
                return (
                    f"{'A wrapper in ' * is_inside}{type(layer).__name__} keeps statistics that no "
                    f"checkpoint holds, so scores would not repeat. Remove it, and set {key}=true."
                )
    return None


def _layers(env: Any, seen: set[int]) -> Iterator[Any]:
    seen.add(id(env))
    yield env
    for value in list(vars(env).values()):
        is_list = type(value) in (list, tuple) and value and isinstance(value[0], _ENVS)
        for held in value if is_list else [value]:
            if isinstance(held, _ENVS) and id(held) not in seen:
                yield from _layers(held, seen)
