"""Carries a policy's weights into and out of a network with batch renormalisation.

By its running statistics, such a layer is `slope * x + offset`, just before a linear layer.
"""

import numpy as np

from rlrun.core.state import State
from rlrun.nn.networks import RENORM_BLOCKS, RENORM_EPS

_UNFITTED = -1  # as a layer's count of steps


def renorm_layers(weights: State) -> list[str]:
    """The linear layers that have one before them."""
    suffix = ".renorm.mean"
    return [name.removesuffix(suffix) for name in weights if name.endswith(suffix)]


def folded(weights: State) -> State:
    """The same function, with each renormalisation merged into its linear layer."""
    plain = {name: array for name, array in weights.items() if ".renorm." not in name}
    for layer in renorm_layers(weights):
        (slope, offset), matrix = _affine(weights, layer), weights[f"{layer}.weight"]
        plain[f"{layer}.weight"] = matrix * slope
        plain[f"{layer}.bias"] = weights[f"{layer}.bias"] + matrix @ offset
    return plain


def with_identities(weights: State, layers: list[str]) -> State:
    """The same function, with a renormalisation that changes nothing before each of `layers`."""
    added, blocks = {}, RENORM_BLOCKS | {"variance": 1 - RENORM_EPS, "steps": _UNFITTED}
    for layer in (each for each in layers if f"{each}.weight" in weights):
        for block, value in blocks.items():
            width = 1 if block == "steps" else weights[f"{layer}.weight"].shape[1]
            added[f"{layer}.renorm.{block}"] = np.full(width, value, np.float32)
    return weights | added


def is_unfitted(weights: State) -> bool:
    """Whether its statistics are still those of `with_identities`."""
    return any(weights[f"{each}.renorm.steps"] == _UNFITTED for each in renorm_layers(weights))


def acting_as(model: State, weights: State, steps: int) -> State:
    """`weights`, with the gains and biases under which its statistics give `model`'s function."""
    changed = {}
    for layer in renorm_layers(weights):
        (slope, offset), name = _affine(model, layer), f"{layer}.renorm"
        changed[f"{name}.weight"] = slope * np.sqrt(weights[f"{name}.variance"] + RENORM_EPS)
        changed[f"{name}.bias"] = offset + slope * weights[f"{name}.mean"]
        changed[f"{name}.steps"] = np.full(1, steps, np.float32)
    return weights | changed


def _affine(weights: State, layer: str) -> tuple[np.ndarray, np.ndarray]:
    block = {name: weights[f"{layer}.renorm.{name}"] for name in RENORM_BLOCKS}
    slope = block["weight"] / np.sqrt(block["variance"] + RENORM_EPS)
    return slope, block["bias"] - slope * block["mean"]
