"""Gymnasium's interface: an env's layers, and calls to it that explain their failures."""

import logging
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from rlrun.errors import Abandoned, ConfigError, RunError, located, missing_extra, warn_once
from rlrun.spaces.observations import LARGEST_FLOAT32
from rlrun.spaces.table import TableEncoding
from rlrun.usercode.sandbox import Sandbox

if TYPE_CHECKING:
    VectorEnv = gym.vector.VectorEnv[Any, Any, Any]
else:
    VectorEnv = gym.vector.VectorEnv

log = logging.getLogger(__name__)

OLD_GYM_ADVICE = (
    "To run such an env as it is, `pip install shimmy`, and name a function that returns "
    "shimmy.GymV21CompatibilityV0(env=YourEnv())."
)

REJECTED = "rlrun/rejected"  # in `info`: the round says nothing about the chosen arm


class Adapter(gym.Env[Any, Any]):
    """Shows another kind of env as a Gymnasium env."""

    def inner_layers(self) -> list[Any]:
        """Those of the env that it stands for, from the outermost inwards."""
        raise NotImplementedError


class VectorAdapter(VectorEnv):
    """Shows a simulator of tensors as a vector env of NumPy arrays."""

    def inner_layers(self) -> list[Any]:
        """Those of the simulator, from the outermost inwards."""
        raise NotImplementedError

    def to_numpy(self, tree: Any) -> Any:
        """Something that the simulator has given, as this env would give it."""
        raise NotImplementedError

    def before_call(self) -> None:
        """Raises a ConfigError if a callback must not change the simulator."""


class Rows(NamedTuple):
    """Some rows of a table. `contexts` gives the observations of those at some places in it."""

    contexts: Callable[[np.ndarray], np.ndarray]
    lines: np.ndarray  # in the file
    arm: np.ndarray  # the label, or the logged action
    reward: np.ndarray | None  # these two are None unless it is a log
    propensity: np.ndarray | None


class RowEnv(gym.Env[Any, Any]):
    """Its observations are a table's rows. A log's steps may be `REJECTED`."""

    encoding: TableEncoding
    is_log: bool

    def rows(self, held_out: bool) -> Rows:
        """Those that training never sees, or else those that it does."""
        raise NotImplementedError


def wrappers_of(env: gym.Env[Any, Any]) -> Iterator[gym.Wrapper[Any, Any, Any, Any]]:
    """An env's wrappers, from the outermost inwards."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def layers_of(env: Any) -> Iterator[Any]:
    """A vector env's wrappers from the outermost inwards, and then the env itself."""
    while isinstance(env, gym.vector.VectorWrapper):
        yield env
        env = env.env
    yield env
    if isinstance(env, VectorAdapter):
        yield from env.inner_layers()


def reset_mode(env: VectorEnv) -> AutoresetMode:
    """When the env resets a copy whose episode has ended. A wrong guess would learn in silence."""
    # ALE writes its mode into the metadata that all vector envs inherit, so that cannot be trusted.
    is_inherited = env.metadata is gym.vector.VectorEnv.metadata
    declared = None if is_inherited else env.metadata.get("autoreset_mode")
    try:
        return AutoresetMode(declared or getattr(env.unwrapped, "autoreset_mode", None))
    except ValueError:
        raise ConfigError(
            f"{type(env.unwrapped).__name__} must say when it resets an env whose episode has "
            'ended. Give its class `metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}`, or '
            "SAME_STEP or DISABLED, from gymnasium.vector."
        ) from None


@contextmanager
def explaining_pygame() -> Iterator[None]:
    """Turns Gymnasium's complaint about pygame into the command that installs it."""
    try:
        yield
    except gym.error.DependencyNotInstalled as error:
        if "pygame" in str(error):
            raise missing_extra("Rendering", "render", "pygame-ce") from None
        raise


def reset_env(env: Any, seed: int | None, options: Any = None) -> tuple[Any, dict[str, Any]]:
    """`env.reset`, with a clear error for an env that follows the old Gym's interface."""
    try:
        with explaining_pygame():
            result = env.reset(seed=seed, **({} if options is None else {"options": options}))
    except TypeError as error:
        if re.search(r"reset\(\) got an unexpected keyword argument '(seed|options)'", str(error)):
            raise RunError(
                "it needs `def reset(self, *, seed=None, options=None)`, which the old `gym` did "
                f"not. {OLD_GYM_ADVICE[:-1]}"
            ) from None
        raise
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise RunError("reset() must return (observation, info), as in Gymnasium")
    return result


def step_env(env: Any, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
    """`env.step`, with a clear error for an env that follows the old Gym's interface."""
    result: Any = None
    try:
        result = env.step(action)
    except ValueError as error:  # a wrapper unpacks the result before rlrun sees it
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        in_gymnasium = frame.f_globals.get("__name__", "").startswith("gymnasium.")
        if not (in_gymnasium and "values to unpack (expected 5" in str(error)):
            raise
    if not isinstance(result, tuple) or len(result) != 5 or not isinstance(result[4], dict):
        raise RunError("step() must return (observation, reward, terminated, truncated, info dict)")
    return result


def close_env(env: Any, sandbox: Sandbox) -> None:
    """By now its work is done, so a failure here must not spoil that, or hide an earlier one."""
    try:
        with sandbox:
            env.close()
    except Abandoned:
        log.warning("The env's close() hangs.")
    except Exception as error:
        warn_once(f"The env's close() failed: {located(error)}.")


def one_number(given: Any, field: str) -> float:
    """`given` as a float that float32 can hold. `field` names it in an error."""
    try:
        value = float(given.item() if isinstance(given, np.ndarray) else given)
    except (TypeError, ValueError):
        raise RunError(f"the {field} must be one number, not {given!r}") from None
    if not abs(value) <= LARGEST_FLOAT32:
        raise RunError(f"the {field} is {value}")
    return value
