"""Where SB3's first layer finds each input of rlrun's, and how SB3 has scaled it."""

import math
import re
from dataclasses import dataclass

import numpy as np

from rlrun.core.state import State
from rlrun.errors import ConfigError
from rlrun.nn.cnn import cnn_layers
from rlrun.sb3.archive import Model
from rlrun.sb3.statistics import Statistics
from rlrun.spaces.observations import Entry, Observations
from rlrun.spaces.scalers import CLIP

_NO_CLIP = 1e6


@dataclass(frozen=True)
class Inputs:
    """rlrun's input i, times `factors[i]`, is SB3's input `columns[i]`, of `width` in all."""

    columns: np.ndarray
    factors: np.ndarray
    width: int


def key_of(entry: Entry) -> str | None:
    return str(entry.path[0]) if entry.path else None


def match_inputs(model: Model, observations: Observations, features: dict[str, int]) -> Inputs:
    """`features` is the size of each image's CNN in the model."""
    images = {key_of(entry): name for name, entry in observations.images.items()}
    starts, width = {}, 0
    for entry in _in_their_order(model, observations.entries):
        starts[key := key_of(entry)] = width
        width += features[images[key]] if key in images else entry.width * observations.stack

    columns, factors = [], []
    for frame in range(observations.stack):
        for entry in observations.flat:
            is_image = not entry.path and _was_an_image(model)
            places = _places(entry, observations.stack, frame, is_image)
            columns.append(starts[key_of(entry)] + places)
            is_scaled = is_image and model.policy_kwargs.get("normalize_images", True)
            factors.append(np.full(entry.width, 1 / 255 if is_scaled else 1.0))
    for name, entry in observations.images.items():
        units = np.arange(cnn_layers(observations, name)[-1].filters)
        columns.append(starts[key_of(entry)] + units % features[name])
        factors.append(units < features[name])  # those that SB3's CNN lacks stay silent
    return Inputs(np.concatenate(columns), np.concatenate(factors), width)


def normalizer_of(statistics: Statistics, observations: Observations) -> tuple[State, np.ndarray]:
    """The state of rlrun's normaliser, and the factor that makes each of its outputs SB3's.

    rlrun clips at 10 deviations, so another limit becomes a wider deviation and a factor.
    """
    moments, stack = statistics.moments, observations.stack
    if unknown := moments.keys() - {key_of(e) for e in observations.flat if e.kind == "real"}:
        what = repr(key) if (key := unknown.pop()) else "the whole observation"
        raise ConfigError(
            f"VecNormalize has statistics for {what}, which here is an image or is missing. rlrun "
            "does not normalise images."
        )
    means, deviations, factors = [], [], []
    for frame in range(stack):
        for entry in observations.flat:
            mean, deviation = moments.get(
                key_of(entry), (np.zeros(entry.width), np.ones(entry.width))
            )
            if mean.size not in (entry.width, entry.width * stack):
                raise ConfigError(
                    f"VecNormalize has statistics of shape {mean.shape}, and the {entry.label} "
                    f"has shape {tuple(entry.shape)}. Give this model's file, with --vecnormalize."
                )
            # It may have come before the frame stack, or after it.
            places = _places(entry, stack, frame) if mean.size > entry.width else slice(None)
            clip = min(statistics.clip, _NO_CLIP) if key_of(entry) in moments else _NO_CLIP
            factor = clip / CLIP if entry.kind == "real" else 1.0
            means.append(mean.ravel()[places])
            deviations.append(deviation.ravel()[places] * factor)
            factors.append(np.full(entry.width, factor))
    variance = np.maximum(np.concatenate(deviations) ** 2 - 1e-8, 0)
    state = {"count": statistics.count, "mean": np.concatenate(means), "variance": variance}
    return state, np.concatenate(factors)


def padding_of(statistics: Statistics | None, observations: Observations) -> str | list[float]:
    """VecFrameStack pads with zeros. If VecNormalize came before it, those stand for the means."""
    moments = statistics.moments if statistics else {}
    means = [moments.get(key_of(e), [np.zeros(e.width)])[0].ravel() for e in observations.flat]
    if not moments or [each.size for each in means] != [e.width for e in observations.flat]:
        return "zeros"
    return np.concatenate(means).tolist()


def numbers_in(printed: object) -> np.ndarray:
    """Of an array that NumPy has printed. A long one has only its ends."""
    return np.array(re.findall(r"-?(?:inf|\d[\d.]*(?:e[-+]?\d+)?)", str(printed)), float)


def _in_their_order(model: Model, entries: list[Entry]) -> list[Entry]:
    listed = model.attributes["observation_space"].get("spaces")
    theirs = re.findall(r"""['"]([^'"]*)['"][:,] [A-Z]\w+\(""", str(listed)) if listed else [None]
    by_key = {key_of(entry): entry for entry in entries}
    if set(theirs) != by_key.keys() or len(by_key) != len(entries):
        ours = ", ".join(entry.label for entry in entries)
        raise ConfigError(
            f"{model.path} takes {f'the keys {theirs}' if listed else 'one array'}, and this env "
            f"gives its network {ours}. Give the env and the wrappers that it was trained with."
        )
    return [by_key[key] for key in theirs]


def _places(entry: Entry, stack: int, frame: int, is_image: bool = False) -> np.ndarray:
    """Where a frame's values lie, once SB3 has stacked and flattened them.

    It stacks along the last axis, and an image along its channels, which it then puts first.
    """
    shape = [entry.width] if entry.kind == "one_hot" else entry.shape or [1]
    places = np.arange(stack * entry.width)
    if not is_image:
        return places.reshape(math.prod(shape[:-1]), stack, shape[-1])[:, frame].ravel()
    places = places.reshape(stack, -1)[frame]
    is_channels_first = np.argmin(shape) == 0
    return places if is_channels_first else places.reshape(shape[-1], -1).T.ravel()


def _was_an_image(model: Model) -> bool:
    """By SB3's rule, which holds for its MLPs too."""
    space = model.attributes["observation_space"]
    shape = numbers_in(space.get("_shape") or space.get("shape"))  # the second before gym 0.21
    is_bytes = space.get("dtype") == "uint8" and len(shape) == 3
    return is_bytes and not numbers_in(space["low"]).any() and all(numbers_in(space["high"]) == 255)
