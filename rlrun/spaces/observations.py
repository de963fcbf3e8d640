"""Any Gymnasium observation as one float vector and some channel-first images."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from rlrun.errors import RunError

Obs = dict[str, np.ndarray]
"""Encoded observations: "vector" (..., D) and "image0", "image1", ... (..., C, H, W)."""

Path = list[str | int]

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)

_SMALLEST_GRID = 6  # a smaller matrix is more likely a table of features
_FEW = 64  # numbers
_DIM = 16  # a frame of fractions that stays below this loses too much as whole numbers


def name_of(path: Path) -> str:
    """An entry's name in `env.drop`, such as `orders` or `sensors.1`. The whole is `obs`."""
    return ".".join(map(str, path)) or "obs"


@dataclass(frozen=True)
class Entry:
    """One leaf of the observation space."""

    path: Path
    kind: Literal["real", "binary", "one_hot", "image", "set"]
    shape: list[int]
    counts: list[int] = field(default_factory=list)  # one_hot: values per element
    starts: list[int] = field(default_factory=list)
    dtype: str = "float32"
    brightest: float = 1.0
    channels_last: bool = False
    sees_edges: bool = False  # whether the small CNN covers the last cells of an odd side
    critic_only: bool = False
    cnn_layers: list[list[int]] | None = None  # None: the usual ones for its size

    @property
    def label(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def name(self) -> str:
        return name_of(self.path)

    @cached_property
    def alone(self) -> "Entry":
        """As it would be if it were the whole observation."""
        return replace(self, path=[])

    @cached_property
    def width(self) -> int:
        return sum(self.counts) if self.kind == "one_hot" else math.prod(self.shape)

    @property
    def image_shape(self) -> tuple[int, ...]:
        height, width = self.shape[-3:-1] if self.channels_last else self.shape[-2:]
        return (math.prod(self.shape) // (height * width), height, width)

    def real_valued(self) -> np.ndarray:
        """Which of its encoded numbers are measurements rather than flags."""
        return np.full(self.width, self.kind == "real")

    def notice(self) -> str | None:
        """How it is read, if its space alone may leave that open."""
        grid = f"{self.label} of shape {tuple(self.shape)}"
        if self.kind == "image":
            channels, height, width = self.image_shape
            return f"The {grid} is an image: {height}x{width}, in {channels} channels"
        if self.kind != "one_hot" and sum(size >= _SMALLEST_GRID for size in self.shape) > 1:
            return f"The {grid} is flattened. For a CNN, set env.image=true"
        return None

    def part_of(self, whole: Any) -> Any:
        """Its part of an observation, of a batch of them, or of their space."""
        return functools.reduce(operator.getitem, self.path, whole)

    def encode(self, observation: Any) -> np.ndarray:
        value, is_whole = self._read(observation)
        if self.kind == "one_hot":
            return self._one_hot(value)
        if value.ndim != 1:
            value = value.ravel()
        # A sum is finite only if all its terms are, and Python adds a few faster than NumPy starts.
        is_finite = is_whole or (len(value) <= _FEW and math.isfinite(sum(value.tolist())))
        if not (is_finite or self.dtype == "uint8" or np.isfinite(value).all()):
            raise RunError(f"the {self.label} holds NaN or inf")
        if self.kind != "image":
            return value
        value = value.reshape(self.shape)
        value = np.moveaxis(value, -1, -3) if self.channels_last else value
        return np.ascontiguousarray(value).reshape(self.image_shape)

    def encode_batch(self, batch: Any, count: int) -> np.ndarray | None:
        """As `encode`, for `count` observations at once. None if any needs a closer look."""
        try:
            given = np.asarray(self.part_of(batch))
        except (LookupError, TypeError, ValueError):
            return None
        kinds = "b" if self.dtype == "uint8" else "biuf"
        is_numeric = given.dtype == self._numpy_type or given.dtype.kind in kinds
        if not is_numeric or given.shape != (count, *self.shape):
            return None
        values = given.astype(self._numpy_type, copy=False)
        if not (self.dtype == "uint8" or np.isfinite(values).all()):
            return None
        if self.kind == "image":
            values = np.moveaxis(values, -1, -3) if self.channels_last else values
            return values.reshape(count, *self.image_shape)
        values = values.reshape(count, -1)
        if self.kind != "one_hot":
            return values
        choices = values - self.starts
        if not ((choices >= 0) & (choices < self.counts) & (choices % 1 == 0)).all():
            return None
        encoded, offsets = np.zeros((count, self.width), np.float32), np.cumsum([0, *self.counts])
        np.put_along_axis(encoded, choices.astype(np.int64) + offsets[:-1], 1, axis=1)
        return encoded

    def _read(self, observation: Any) -> tuple[np.ndarray, bool]:
        """A copy of this entry, since envs may reuse their arrays, and whether it came as an array
        of whole numbers."""
        try:
            for key in self.path:
                observation = observation[key]
            if observation is None:
                raise RunError(f"the {self.label} is None, which only a terminated step may give")
            if self.dtype == "uint8":
                self._check_fits_in_bytes(np.asarray(observation))
            value = np.array(observation, self._numpy_type)
        except (KeyError, IndexError, TypeError, ValueError, OverflowError):
            raise RunError(f"the {self.label} is missing or not numeric") from None
        if value.shape != self._shape and value.squeeze().shape != self._squeezed:
            raise RunError(
                f"the {self.label} has shape {value.shape}, and its space says {tuple(self.shape)}"
            )
        return value, type(observation) is np.ndarray and observation.dtype.kind in "biu"

    def _check_fits_in_bytes(self, given: np.ndarray) -> None:
        if given.dtype.kind == "b" or given.dtype == np.uint8:
            return
        low, high = given.min(), given.max()
        if not 0 <= low <= high < 256 or (high < _DIM and (given % 1).any()):
            raise RunError(
                f"the {self.label} holds {given.dtype} values from {low:g} to {high:g}, which the "
                "cast to its space's uint8 would spoil. Scale it to whole numbers from 0 to 255, "
                "or make the space float32"
            )

    @cached_property
    def _numpy_type(self) -> np.dtype[Any]:
        return np.dtype(self.dtype)

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return tuple(self.shape)

    @property
    def _squeezed(self) -> tuple[int, ...]:
        return tuple(size for size in self.shape if size != 1)

    def _one_hot(self, value: np.ndarray) -> np.ndarray:
        encoded, offset = np.zeros(self.width, np.float32), 0
        for item, start, count in zip(
            value.ravel().tolist(), self.starts, self.counts, strict=True
        ):
            if not (start <= item < start + count and item.is_integer()):
                raise RunError(
                    f"the {self.label} is {item:g}, and its space has only the whole numbers "
                    f"{start}..{start + count - 1}"
                )
            encoded[offset + int(item) - start] = 1
            offset += count
        return encoded


@dataclass(frozen=True)
class Observations:
    """How the observations of one space are encoded."""

    entries: list[Entry]
    stack: int = 1
    dtype: str = "float32"  # of the vector
    # The vector that pads a stack, beside black images. None repeats the episode's first frame.
    padding: list[float] | None = None

    @cached_property
    def flat(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind != "image"]

    @cached_property
    def has_sets(self) -> bool:
        return any(entry.kind == "set" for entry in self.entries)

    def placed(self) -> Iterator[tuple[Entry, slice]]:
        """Each entry of the vector, with its place in one frame."""
        start = 0
        for entry in self.flat:
            yield entry, slice(start, start := start + entry.width)

    @cached_property
    def images(self) -> dict[str, Entry]:
        found = [entry for entry in self.entries if entry.kind == "image"]
        return {f"image{index}": entry for index, entry in enumerate(found)}

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each encoded part, with stacked frames along the first axis."""
        single: dict[str, tuple[int, ...]] = {n: e.image_shape for n, e in self.images.items()}
        if self.flat:
            single = {"vector": (sum(entry.width for entry in self.flat),)} | single
        return {name: (shape[0] * self.stack, *shape[1:]) for name, shape in single.items()}

    @property
    def width(self) -> int:
        return self.shapes.get("vector", (0,))[0]

    @cached_property
    def plain_layouts(self) -> tuple[tuple[tuple[int], np.dtype[Any]], ...]:
        """The shapes and types of a short observation that a cast alone would encode."""
        entry, *others = self.entries
        if others or entry.path or entry.kind != "real" or entry.shape != [entry.width]:
            return ()
        types = map(np.dtype, ["float32", "float64"] if entry.width <= _FEW else [])
        return tuple(((entry.width,), each) for each in types)

    @cached_property
    def acting(self) -> "Observations":
        """What a policy acts on: all but the entries that only critics see."""
        if not (hidden := self.spans(critic_only=True)):
            return self
        is_seen = np.ones(self.width, bool)
        for start, stop in hidden:
            is_seen[start:stop] = False
        padding = self.padding and np.array(self.padding)[is_seen[: len(self.padding)]].tolist()
        entries = [entry for entry in self.entries if not entry.critic_only]
        return replace(self, entries=entries, padding=padding)

    def spans(self, critic_only: bool) -> list[tuple[int, int]]:
        """The stretches of the vector that only critics see, or else the others."""
        found, start = [], 0
        for kind, entries in itertools.groupby(self.flat * self.stack, lambda e: e.critic_only):
            stop = start + sum(entry.width for entry in entries)
            found += [(start, stop)] * (kind == critic_only)
            start = stop
        return found

    def widened(self, obs: Obs) -> Obs:
        """A frame or a stack of `acting`, with zeros for what only critics see."""
        if self.acting is self:
            return obs
        is_seen = np.repeat([not e.critic_only for e in self.flat], [e.width for e in self.flat])
        if "vector" not in obs:
            image = next(iter(obs.values()))
            frames = image.shape[-3] // next(iter(self.images.values())).image_shape[0]
            return obs | {
                "vector": np.zeros((*image.shape[:-3], frames * len(is_seen)), self.dtype)
            }
        is_seen = np.tile(is_seen, obs["vector"].shape[-1] // is_seen.sum())
        vector = np.zeros((*obs["vector"].shape[:-1], len(is_seen)), self.dtype)
        vector[..., is_seen] = obs["vector"]
        return obs | {"vector": vector}

    def notices(self) -> Iterator[str]:
        return filter(None, (entry.notice() for entry in self.entries))

    def real_valued(self) -> np.ndarray:
        """Which elements of the vector are measurements rather than flags. Shape (D,)."""
        real = [np.zeros(0, bool), *(entry.real_valued() for entry in self.flat)]
        return np.tile(np.concatenate(real), self.stack)

    def encode(self, observation: Any) -> Obs:
        """One frame, not yet stacked."""
        is_array = type(observation) is np.ndarray
        is_plain = is_array and (observation.shape, observation.dtype) in self.plain_layouts
        if is_plain and math.hypot(*observation.tolist()) < LARGEST_FLOAT32:
            return {"vector": observation.astype(self.dtype)}
        if len(self.entries) == 1:
            return {"vector" if self.flat else "image0": self.entries[0].encode(observation)}
        encoded = {name: entry.encode(observation) for name, entry in self.images.items()}
        if self.flat:
            encoded["vector"] = np.concatenate([entry.encode(observation) for entry in self.flat])
        return encoded

    def first_stack(self, frame: Obs, axis: int = 0) -> Obs:
        """The stack with which an episode begins. For a batch of frames, `axis` is 1."""
        if self.stack == 1:
            return frame
        before = frame
        if self.padding is not None:
            before = {name: np.zeros_like(part) for name, part in frame.items()}
            if self.flat:
                before["vector"][...] = self.padding
        frames = [*[before] * (self.stack - 1), frame]
        return {name: np.concatenate([each[name] for each in frames], axis) for name in frame}

    def next_stack(self, stack: Obs, frame: Obs, axis: int = 0) -> Obs:
        """`stack` without its oldest frame, and with `frame` as its newest."""
        if self.stack == 1:
            return frame
        rows = (slice(None),) * axis
        return {
            name: np.concatenate([stack[name][*rows, part.shape[axis] :], part], axis)
            for name, part in frame.items()
        }

    def encode_batch(self, batch: Any, count: int) -> Obs | None:
        """As `encode`, for a vector env's batch, whose memory the result may share. None if any
        of its `count` observations needs a closer look."""
        parts = []
        for entry in [*self.images.values(), *self.flat]:
            if (part := entry.encode_batch(batch, count)) is None:
                return None
            parts.append(part)
        encoded = dict(zip(self.images, parts, strict=False))
        if flat := parts[len(self.images) :]:
            encoded["vector"] = flat[0] if len(flat) == 1 else np.concatenate(flat, axis=1)
        return encoded
