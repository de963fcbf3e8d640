"""Finding an env's action mask, and checking it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rlrun.errors import ConfigError, RunError
from rlrun.spaces.actions import Actions

_PLACES = ("method", "info", "obs")
ITEMS = "items"  # the place of a mask that allows the present items of a picked set


@dataclass(frozen=True)
class MaskSource:
    """Where an env keeps its action mask."""

    place: str
    name: str

    def __str__(self) -> str:
        if self.place == ITEMS:
            return f"the items that {self.name} holds"
        return f"{self.name}()" if self.place == "method" else f'{self.place}["{self.name}"]'

    def read(self, env: gym.Env[Any, Any], observation: Any, info: Mapping[str, Any]) -> Any:
        """The mask as the env gives it, or None."""
        if self.place == "method":
            found = env.get_wrapper_attr(self.name) if env.has_wrapper_attr(self.name) else None
            return found() if callable(found) else found
        holder = info if self.place == "info" else observation
        return holder.get(self.name) if isinstance(holder, Mapping) else None


_USUAL = (
    MaskSource("method", "action_masks"),
    MaskSource("info", "action_mask"),
    MaskSource("obs", "action_mask"),
)
USUAL_PLACES = ", ".join(map(str, _USUAL))


def find_mask(
    setting: str | bool | None, env: gym.Env[Any, Any], observation: Any, info: Mapping[str, Any]
) -> MaskSource | None:
    """The source that `env.mask` names, looked for in an env that was just reset."""
    if not setting or setting in ("none", "off"):
        return None
    candidates: tuple[MaskSource, ...] = _USUAL
    if isinstance(setting, str) and setting != "auto":
        place, _, name = setting.rpartition(":")
        if place not in ("", *_PLACES):
            raise ConfigError(f"env.mask={setting} must start with method:, info: or obs:.")
        candidates = tuple(MaskSource(p, name) for p in _PLACES if place in ("", p))
    for source in candidates:
        if source.read(env, observation, info) is not None:
            return source
    if setting == "auto":
        return None
    raise ConfigError(
        f"env.mask={setting}, but after reset the env has none of "
        f"{', '.join(map(str, candidates))}. Correct the name, or set env.mask=none."
    )


def key_in_info(setting: str | bool | None) -> str:
    """The key under which `find_mask` would look for a mask in `info`."""
    is_named = isinstance(setting, str) and setting not in ("auto", "none", "off")
    return str(setting).rpartition(":")[2] if is_named else "action_mask"


def check_mask(given: Any, actions: Actions, live: bool = True) -> np.ndarray:
    """`given` as a fresh bool array of shape (sum(counts),).

    A state in which the episode has ended needs no legal action; then all count as legal.
    """
    size = sum(actions.counts)
    if type(given) is np.ndarray and given.shape == (size,) and given.itemsize == 1:
        flags = given.tobytes()  # the usual mask, which bytes check quicker than NumPy starts
        if actions.n_choices == 1 and 1 in flags and not flags.translate(None, b"\0\1"):
            return given.astype(bool)
    if given is None:
        if live:
            raise RunError("the action mask is missing")
        return np.ones(size, bool)
    try:
        values = actions.flat_mask(given)
    except ValueError:
        raise RunError("the action mask is not an array") from None
    if values.size != size:
        raise RunError(
            f"the action mask has {values.size} entries, and these {actions.kind} actions "
            f"need {size}, one for each choice"
        )
    mask = values.astype(bool) if values.dtype.kind in "biuf" else None
    if mask is None or np.count_nonzero(mask != values):
        raise RunError("the action mask must hold only 0 and 1, or False and True")
    for head in actions.heads:
        if not np.count_nonzero(mask[head]):
            if live:
                raise RunError("the action mask allows no action, and the episode has not ended")
            mask[head] = True
    return mask
