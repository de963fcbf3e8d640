"""Actions as algorithms see them: choices counted from 0, or reals in [-1, 1]."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rlrun.errors import ConfigError

_LOWEST, _HIGHEST = np.array(-1, np.float32), np.array(1, np.float32)


@dataclass(frozen=True)
class Actions:
    """An action space. An action is a row of independent choices, called heads, and then reals."""

    kind: Literal["Discrete", "MultiDiscrete", "MultiBinary", "Box", "Dict", "Tuple"]
    shape: list[int]
    dtype: str
    low: list[float]
    high: list[float]  # inclusive

    @cached_property
    def n_choices(self) -> int:
        """The numbers in one action that are choices."""
        return 0 if self.kind == "Box" else self.size

    @property
    def continuous(self) -> bool:
        """Whether all its numbers are reals."""
        return not self.n_choices

    @property
    def has_reals(self) -> bool:
        return self.n_choices < self.size

    @property
    def is_mixed(self) -> bool:
        """Whether it has both choices and reals. The choices are then held as floats."""
        return 0 < self.n_choices < self.size

    @property
    def size(self) -> int:
        """Numbers in one action."""
        return len(self.low)

    @property
    def exact_type(self) -> type[np.float64 | np.int64]:
        """A type that holds any algorithm's action without rounding."""
        return np.float64 if self.has_reals else np.int64

    @cached_property
    def counts(self) -> list[int]:
        """Choices of each head."""
        return [int(self.high[at] - self.low[at]) + 1 for at in range(self.n_choices)]

    @cached_property
    def heads(self) -> list[slice]:
        """Where each head lies in a mask or a row of logits."""
        edges = [0, *itertools.accumulate(self.counts)]
        return [slice(start, stop) for start, stop in itertools.pairwise(edges)]

    @property
    def unbounded(self) -> list[int]:
        """The dimensions that have an infinite bound."""
        return [i for i in range(self.size) if math.isinf(self.high[i] - self.low[i])]

    def decode(self, action: np.ndarray) -> Any:
        """A member of the env's space, from an algorithm's action of shape (size,)."""
        if self.kind == "Discrete":
            return int(action.item(0) + self.low[0])
        return self._in_units(action).reshape(self.shape)

    def decode_each(self, actions: np.ndarray) -> list[Any]:
        """As `decode`, for each row of actions of shape (N, size)."""
        if self.kind == "Discrete" and not self.low[0]:
            return actions.ravel().tolist()
        if self.kind == "Box" and self.shape:
            return list(self.decode_batch(actions))
        return [self.decode(action) for action in actions]

    def decode_batch(self, actions: np.ndarray) -> Any:
        """As `decode`, for a vector env and actions of shape (N, size)."""
        if self.kind == "Discrete":
            return (actions[:, 0] + int(self.low[0])).astype(self.dtype, copy=False)
        return self._in_units(actions).reshape(len(actions), *self.shape)

    def flat_mask(self, given: Any) -> np.ndarray:
        """A mask as one row. It may come as a list with an array for each head."""
        if isinstance(given, list | tuple) and given and np.ndim(given[0]):
            given = np.concatenate([np.ravel(head) for head in given])
        return np.asarray(given).ravel()

    def noise(self, uniform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What a policy samples with: `uniform` for the choices, and normals for the reals."""
        if not self.has_reals:
            return uniform
        noise = rng.standard_normal(uniform.shape)
        noise[..., : self.n_choices] = uniform[..., : self.n_choices]
        return noise

    @cached_property
    def _is_unit_box(self) -> bool:
        is_real = self.continuous and self.dtype.startswith("float")
        return is_real and {*self.low} == {-1} and {*self.high} == {1}

    def _in_units(self, action: np.ndarray) -> np.ndarray:
        low, high, centre, radius = self.bounds
        if self._is_unit_box:  # the usual case, in half the calls
            return np.minimum(np.maximum(action, _LOWEST), _HIGHEST).astype(self.dtype, copy=False)
        if self.continuous:
            value = np.minimum(np.maximum(centre + radius * action, low), high)
            value = value if self.dtype.startswith("float") else np.rint(value)
        else:
            value = action + low
        return value.astype(self.dtype)

    def pick(self, weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Samples each head in proportion to `weights` (N, sum(counts)), by inverting its
        distribution at `uniform` (N, size). A weight of zero is never picked."""
        picked = np.empty(uniform.shape, np.int64)
        for index, head in enumerate(self.heads):
            running = weights[:, head].cumsum(axis=1, dtype=np.float64)
            picked[:, index] = (running <= uniform[:, index, None] * running[:, -1:]).sum(axis=1)
        return picked

    def sample(
        self, logits: np.ndarray, mask: np.ndarray | None, uniform: np.ndarray
    ) -> np.ndarray:
        """Samples each head from the softmax over its legal choices."""
        logits = logits.astype(np.float64) if mask is None else np.where(mask, logits, -np.inf)
        for head in self.heads:
            logits[:, head] -= logits[:, head].max(axis=1, keepdims=True)
        return self.pick(np.exp(logits), uniform)

    def best(self, scores: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """The legal choice with the highest score in each head. Shape (N, size)."""
        if mask is not None:
            scores = np.where(mask, scores, -np.inf)
        if self.size == 1:
            return scores.argmax(axis=1)[:, None]
        return np.stack([scores[:, head].argmax(axis=1) for head in self.heads], axis=1)

    def random(self, uniform: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Uniformly random legal actions, from `uniform` (N, size) in [0, 1)."""
        if self.continuous:
            return (2 * uniform - 1).astype(np.float32)
        for_heads, for_reals = uniform[:, : self.n_choices], uniform[:, self.n_choices :]
        if mask is None:
            choices = (for_heads * self.counts).astype(np.int64)
        else:
            choices = self.pick(mask, for_heads)
        if not self.has_reals:
            return choices
        return np.concatenate([choices, 2 * for_reals - 1], axis=1, dtype=np.float32)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, ...]:
        """Low, high, and the centre and radius that an action in [-1, 1] is scaled by."""
        low, high = np.array(self.low), np.array(self.high)
        # A dimension with an infinite bound cannot be rescaled, so it is only clipped.
        finite = np.isfinite(high - low)
        start, stop = np.where(finite, low, -1.0), np.where(finite, high, 1.0)
        return low, high, (start + stop) / 2, (stop - start) / 2


def describe_plain_actions(space: spaces.Space[Any]) -> Actions:
    """The `Actions` of a space that holds no others. Refuses a kind that is not supported."""
    shape, dtype = [int(size) for size in space.shape or ()], str(space.dtype)
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return Actions("Discrete", shape, dtype, [start], [start + int(space.n) - 1])
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start.ravel().tolist(), (space.start + space.nvec - 1).ravel().tolist()
        return Actions("MultiDiscrete", shape, dtype, low, high)
    if isinstance(space, spaces.MultiBinary):
        return Actions("MultiBinary", shape, dtype, [0] * math.prod(shape), [1] * math.prod(shape))
    if isinstance(space, spaces.Box):
        bounds = np.array([space.low.ravel(), space.high.ravel()], float)
        # Envs also write "no bound" as the largest float.
        low, high = np.where(np.abs(bounds) > 1e30, np.copysign(np.inf, bounds), bounds).tolist()
        return Actions("Box", shape, dtype, low, high)
    raise ConfigError(
        f"No algorithm takes {type(space).__name__} actions. Turn them into Discrete, "
        "MultiDiscrete, MultiBinary or Box, or a Dict or Tuple of those, with a wrapper in "
        "env.wrappers."
    )
