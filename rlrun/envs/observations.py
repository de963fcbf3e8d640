"""Any Gymnasium observation as one float vector and some channel-first images."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rlrun.errors import ConfigError, RunError

Obs = dict[str, np.ndarray]
"""Encoded observations: "vector" (..., D) and "image0", "image1", ... (..., C, H, W)."""

Path = list[str | int]

_SMALLEST_IMAGE = 8  # smaller grids, such as MiniGrid's 7x7 codes, suit an MLP
_SMALLEST_GRID = 6  # a smaller matrix is more likely a table of features
_FEW = 64  # numbers
_DIM = 16  # a frame of fractions that stays below this loses too much as whole numbers


@dataclass(frozen=True)
class Entry:
    """One leaf of the observation space."""

    path: Path
    kind: Literal["real", "binary", "one_hot", "image"]
    shape: list[int]
    counts: list[int] = field(default_factory=list)  # one_hot: values per element
    starts: list[int] = field(default_factory=list)
    dtype: str = "float32"
    brightest: float = 1.0
    channels_last: bool = False

    @property
    def label(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @cached_property
    def width(self) -> int:
        return sum(self.counts) if self.kind == "one_hot" else math.prod(self.shape)

    @property
    def image_shape(self) -> tuple[int, ...]:
        height, width = self.shape[-3:-1] if self.channels_last else self.shape[-2:]
        return (math.prod(self.shape) // (height * width), height, width)

    def encode(self, observation: Any) -> np.ndarray:
        value = self._read(observation)
        if self.kind == "one_hot":
            return self._one_hot(value)
        if value.ndim != 1:
            value = value.ravel()
        # A sum is finite only if all its terms are, and Python adds a few faster than NumPy starts.
        is_finite = len(value) <= _FEW and math.isfinite(sum(value.tolist()))
        if not (is_finite or self.dtype == "uint8" or np.isfinite(value).all()):
            raise RunError(f"the {self.label} holds NaN or inf")
        if self.kind != "image":
            return value
        value = value.reshape(self.shape)
        value = np.moveaxis(value, -1, -3) if self.channels_last else value
        return np.ascontiguousarray(value).reshape(self.image_shape)

    def _read(self, observation: Any) -> np.ndarray:
        """A copy of this entry, since envs may reuse their arrays."""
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
        return value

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

    @cached_property
    def flat(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind != "image"]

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
    def _usual_layout(self) -> tuple[tuple[int], np.dtype[Any]] | None:
        """The shape and type of an observation that is its own encoding, if one can be."""
        entry, *others = self.entries
        if others or entry.path or entry.kind != "real" or entry.shape != [entry.width]:
            return None
        return ((entry.width,), np.dtype(entry.dtype)) if entry.width <= _FEW else None

    def notices(self) -> Iterator[str]:
        """How each grid is read, since its space alone may leave that open."""
        for entry in self.entries:
            grid = f"{entry.label} of shape {tuple(entry.shape)}"
            if entry.kind == "image":
                channels, height, width = entry.image_shape
                yield f"The {grid} is an image: {height}x{width}, in {channels} channels"
            elif (
                entry.kind != "one_hot" and sum(size >= _SMALLEST_GRID for size in entry.shape) > 1
            ):
                yield f"The {grid} is flattened. For a CNN, set env.image=true"

    def real_valued(self) -> np.ndarray:
        """Which elements of the vector are measurements rather than flags. Shape (D,)."""
        real = np.array([entry.kind == "real" for entry in self.flat], bool)
        return np.tile(np.repeat(real, [entry.width for entry in self.flat]), self.stack)

    def encode(self, observation: Any) -> Obs:
        """One frame, not yet stacked."""
        # The usual short vector that is just as its space says takes the shortest way.
        is_array = type(observation) is np.ndarray
        is_usual = is_array and (observation.shape, observation.dtype) == self._usual_layout
        if is_usual and math.isfinite(sum(observation.tolist())):
            return {"vector": observation.copy()}
        if len(self.entries) == 1:
            return {"vector" if self.flat else "image0": self.entries[0].encode(observation)}
        encoded = {name: entry.encode(observation) for name, entry in self.images.items()}
        if self.flat:
            encoded["vector"] = np.concatenate([entry.encode(observation) for entry in self.flat])
        return encoded


def stack_frames(frames: list[Obs]) -> Obs:
    """Joins frames, oldest first."""
    if len(frames) == 1:
        return frames[0]
    return {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}


def describe_observations(
    space: spaces.Space[Any],
    stack: int = 1,
    skip: str | None = None,
    dtype: str = "float32",
    image: bool | None = None,
) -> tuple[Observations, list[str]]:
    """The encoding of `space` without its top-level key `skip`, and the entries left out.

    `image` says whether grids are images. By default their type, bounds and size decide.
    """
    entries, left_out = [], []
    for path, leaf in _leaves(space, []):
        if skip is not None and path[:1] == [skip]:
            continue
        if entry := _image(path, leaf, image) or _entry(path, leaf, dtype):
            entries.append(entry)
        else:
            left_out.append(f"{Entry(path, 'real', []).label} ({type(leaf).__name__})")
    if not entries:
        raise ConfigError(
            f"Nothing in the observation space {space} can be fed to a network. "
            "Turn it into numbers with a wrapper in env.wrappers."
        )
    if image and not any(entry.kind == "image" for entry in entries):
        raise ConfigError(
            f"env.image=true needs a Box or MultiBinary of 2 to 4 axes, and {space} has none."
        )
    return Observations(entries, stack, dtype), left_out


def _leaves(space: spaces.Space[Any], path: Path) -> Iterator[tuple[Path, spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict):
        for key, child in space.spaces.items():
            yield from _leaves(child, [*path, key])
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space.spaces):
            yield from _leaves(child, [*path, index])
    else:
        yield path, space


def _entry(path: Path, space: spaces.Space[Any], dtype: str) -> Entry | None:
    shape = [int(size) for size in space.shape or ()]
    if isinstance(space, spaces.Box):
        return Entry(path, "real", shape, dtype=dtype)
    if isinstance(space, spaces.MultiBinary):
        return Entry(path, "binary", shape)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        return Entry(path, "one_hot", shape, counts, np.ravel(space.start).tolist(), "float64")
    return None


def _image(path: Path, space: spaces.Space[Any], wanted: bool | None) -> Entry | None:
    shape = [int(size) for size in space.shape or ()]
    is_grid = isinstance(space, spaces.Box | spaces.MultiBinary) and len(shape) in (2, 3, 4)
    if not is_grid or wanted is False:
        return None
    channels_last = len(shape) > 2 and _ends_in_channels(*shape[-3:])
    sides = shape[-3:-1] if channels_last else shape[-2:]
    if not (wanted or (min(sides) >= _SMALLEST_IMAGE and _looks_like_an_image(space))):
        return None
    brightest = float(space.high.max()) if isinstance(space, spaces.Box) else 1.0
    is_bytes = isinstance(space, spaces.MultiBinary) or space.dtype in (np.uint8, np.bool_)
    return Entry(
        path,
        "image",
        shape,
        dtype="uint8" if is_bytes else "float32",
        brightest=brightest if 0 < brightest < 1e6 else 1.0,  # or else it has no real bound
        channels_last=channels_last,
    )


def _looks_like_an_image(space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Box) or space.low.any():
        return False
    shape, brightest = space.shape, space.high.max()
    if space.dtype == np.uint8:
        return bool(brightest == 255 or (len(shape) > 2 and brightest > 0))
    return len(shape) == 3 and brightest in (1, 255) and min(shape[0], shape[2]) <= 4


def _ends_in_channels(first: int, middle: int, last: int) -> bool:
    """Two equal neighbours are the sides of a square. Otherwise the channels are the fewer."""
    return middle != last and (first == middle or last < first)
