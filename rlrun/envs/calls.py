"""Calls to an env's methods and attributes, through any wrappers and into a vector env."""

import copy
import inspect
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.core.state import State, Unstorable, split
from rlrun.envs.interface import Adapter, VectorAdapter, layers_of, wrappers_of
from rlrun.errors import ConfigError, nearest
from rlrun.spaces.spaces import Spaces
from rlrun.spaces.structured import describe_actions

COMPILED = "A callback called the envs, which are compiled. Set env.native=false."


@dataclass(frozen=True)
class Call:
    """A method to call, or an attribute to read. An assignment sets it to its one argument."""

    name: str  # dots lead into the env's objects, dicts and lists
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    is_assignment: bool = False

    @staticmethod
    def assignment(name: str, value: Any) -> "Call":
        return Call(name, (value,), is_assignment=True)

    @property
    def is_storable(self) -> bool:
        try:
            split(self.to_state())
        except (Unstorable, RecursionError):
            return False
        return True

    def to_state(self) -> State:
        return dict(vars(self))

    def copy(self) -> "Call":
        """With its own copy of plain arguments, which an env or a callback may go on to change."""
        if not self.is_storable:
            return self
        return replace(self, args=copy.deepcopy(self.args), kwargs=copy.deepcopy(self.kwargs))


def apply(call: Call, env: Any) -> list[Any]:
    """The result for each copy of the env, or the one result of a vector env's own method.

    The result of an assignment is the value that it replaced.
    """
    first, *path = call.name.split(".")
    layers = list(_layers(env))
    for adapter in [each for each in layers if isinstance(each, VectorAdapter)]:
        adapter.before_call()
        layers.remove(adapter)
    if (holder := _owner(first, layers)) is not None:
        return [_apply_to(call.copy(), holder, [first, *path])]
    core = layers[-1]
    if isinstance(core, gym.vector.SyncVectorEnv):
        return [result for inner in core.envs for result in apply(call, inner)]
    is_async = isinstance(core, gym.vector.AsyncVectorEnv)
    if is_async and not path and core.call("has_wrapper_attr", first)[0]:
        return _apply_in_processes(call, core)
    raise _missing(call, first, [name for layer in layers for name in dir(layer)])


def check_actions_unchanged(call: Call, space: gym.Space[Any], spaces: Spaces) -> None:
    """The policy would go on sending the old actions. Observations are checked at each step."""
    if describe_actions(space) != spaces.actions:
        raise ConfigError(
            f"{call.name} has changed the env's actions to {space}. One policy must fit all "
            "stages, so keep the space, and mask the actions that a stage lacks."
        )


def _layers(env: Any) -> Iterator[Any]:
    """From the outermost inwards."""
    if isinstance(env, gym.vector.VectorEnv):
        yield from layers_of(env)
    else:
        yield from (*wrappers_of(env), core := env.unwrapped)
        yield from core.inner_layers() if isinstance(core, Adapter) else ()


def _owner(name: str, layers: list[Any]) -> Any:
    """Never a wrapper whose `__getattr__` only passes it on, where an assignment would stay."""
    absent = object()
    owners = [each for each in layers if inspect.getattr_static(each, name, absent) is not absent]
    return next(iter(owners or [each for each in reversed(layers) if hasattr(each, name)]), None)


def _apply_to(call: Call, holder: Any, path: list[str]) -> Any:
    found: Any = holder
    key: Any = None
    for name in path:
        holder = found
        key = _key_in(holder, name, call)
        found = getattr(holder, name) if key is None else holder[key]
    if inspect.ismethod(found) or (callable(found) and not call.is_assignment):
        result = found(*call.args, **call.kwargs)
        return None if call.is_assignment else result
    if not call.is_assignment:
        if call.args or call.kwargs:
            raise ConfigError(
                f"The env's {call.name} is no method. To set it, use run.set_env_attr."
            )
    elif key is None:
        try:
            setattr(holder, path[-1], *call.args)
        except AttributeError as error:
            raise ConfigError(f"The env's {call.name} cannot be set: {error}.") from None
    elif isinstance(holder, MutableMapping | list | np.ndarray):
        holder[key] = call.args[0]
    else:
        raise ConfigError(f"The env's {call.name} cannot be set in a {type(holder).__name__}.")
    return Call(call.name, (found,)).copy().args[0]  # as from a worker, and not the env's own


def _key_in(holder: Any, name: str, call: Call) -> str | int | None:
    """The index under which `holder` has `name`, or None if that is an attribute."""
    if isinstance(holder, Mapping) and name in holder:
        return name
    if isinstance(holder, list | tuple | np.ndarray) and name.isdecimal():
        with suppress(IndexError):
            holder[int(name)]
            return int(name)
    if hasattr(holder, name):
        return None
    raise _missing(
        call, name, list(map(str, holder)) if isinstance(holder, Mapping) else dir(holder)
    )


def _apply_in_processes(call: Call, env: Any) -> list[Any]:
    if not call.is_assignment:
        return list(env.call(call.name, *call.args, **call.kwargs))
    before = list(env.call("get_wrapper_attr", call.name))
    if inspect.ismethod(before[0]):
        env.call(call.name, *call.args)
        return [None] * env.num_envs
    env.set_attr(call.name, [call.args[0]] * env.num_envs)
    return before


def _missing(call: Call, name: str, known: list[str]) -> ConfigError:
    match = nearest(name, (each for each in known if not each.startswith("__")))
    advice = f" Did you mean {match}?" if match else ""
    where = f" in {call.name}" if name != call.name else ""
    return ConfigError(f"The env has no method or attribute {name!r}{where}.{advice}")
