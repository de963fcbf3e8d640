"""A network's weights in one flat array, and Adam's moments laid out in the same way."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from rlrun.backends.fast.compiler.matrix import NARROW
from rlrun.backends.fast.kernels.tiles import padded
from rlrun.backends.fast.runtime.jit import aligned_zeros
from rlrun.core.state import State
from rlrun.nn.cnn import Convolution, cnn_layers, encoder_size
from rlrun.nn.networks import (
    CELL_BLOCKS,
    RENORM_BLOCKS,
    Cell,
    Mlp,
    Network,
    Parameter,
    all_parts,
    cells_of,
    summary_width,
)
from rlrun.spaces.observations import Observations

_HIDDEN_GAIN = math.sqrt(2)


class Block(NamedTuple):
    """Where one tensor of weights lies in the flat array.

    A layer's matrix is stored as (inputs, outputs), and that of a narrow output layer as (outputs,
    inputs). The rows are padded. Padding starts at zero and gets no gradient, so it stays there.
    """

    start: int
    stored_shape: tuple[int, int]
    shape: tuple[int, ...]  # as torch has it, and as a checkpoint does
    is_transposed: bool = False
    patch: tuple[int, ...] = ()  # (height, width, channels) of inputs that have the channels last

    def stored(self, flat: np.ndarray) -> np.ndarray:
        size = math.prod(self.stored_shape)
        return flat[self.start : self.start + size].reshape(self.stored_shape)

    def view(self, flat: np.ndarray) -> np.ndarray:
        """Without padding, in torch's order. It has torch's shape, unless it is of a `patch`."""
        if self.patch:
            return self.stored(flat).reshape(*self.patch, -1).transpose(3, 2, 0, 1)
        stored = self.stored(flat).T if self.is_transposed else self.stored(flat)
        if len(self.shape) == 1:
            return stored[0, : self.shape[0]]
        return stored[: self.shape[0], : math.prod(self.shape[1:])].reshape(self.shape)


class Weights:
    """The values of one network, and room for their gradients. Names are those of torch."""

    def __init__(self, network: Network, observations: Observations) -> None:
        self.parts = all_parts(network)
        self.observations = observations
        self.blocks: dict[str, Block] = {}
        self.cnns: dict[str, list[Convolution]] = {}  # for each image
        self._size = 0
        if any(isinstance(part, Mlp) for part in self.parts.values()):
            for image in observations.images:
                self._add_cnn(image)
        features = encoder_size(observations)[1] + summary_width(network)
        for name, part in self.parts.items():
            if isinstance(part, Parameter):
                self._add(name, (1, part.size), (part.size,))
            else:
                self._add_mlp(name, part, features)
        self.cells = cells_of(network)
        for name, cell in self.cells.items():
            self._add_cell(name, cell, features)
        self.values = self.zeros()
        self.grads = self.zeros()

    def zeros(self) -> np.ndarray:
        return aligned_zeros(self._size)

    def stored(self, name: str) -> np.ndarray:
        """The values of one block, as they lie."""
        return self.blocks[name].stored(self.values)

    def initialize(self, rng: np.random.Generator) -> None:
        mlps = [part for part in self.parts.values() if isinstance(part, Mlp)]
        is_orthogonal = any(mlp.output_gain is not None for mlp in mlps)
        for layer in itertools.chain(*self.cnns.values()):
            self._initialize_layer(rng, layer.name, _HIDDEN_GAIN if is_orthogonal else None)
        for name, part in self.parts.items():
            if isinstance(part, Parameter):
                self._view(name)[...] = part.initial
                continue
            for index in range(len(part.hidden) + 1) if part.renorm else ():
                for block, initial in RENORM_BLOCKS.items():
                    self._view(f"{name}.{index}.renorm.{block}")[...] = initial
            for index in range(len(part.hidden)):
                gain = None if part.output_gain is None else _HIDDEN_GAIN
                self._initialize_layer(rng, f"{name}.{index}", gain)
                if part.layer_norm:
                    self._view(f"{name}.{index}.norm.weight")[...] = 1
            self._initialize_layer(rng, f"{name}.{len(part.hidden)}", part.output_gain)
        for name, cell in self.cells.items():
            for block in CELL_BLOCKS:
                view = self._view(f"cells.{name}.{block}")
                view[...] = rng.uniform(-1, 1, view.shape) / math.sqrt(cell.size)

    def export(self, flat: np.ndarray | None = None) -> State:
        """The values, or an array that is laid out like them, by name."""
        flat = self.values if flat is None else flat
        blocks = self.blocks.items()
        return {name: block.view(flat).copy().reshape(block.shape) for name, block in blocks}

    def restore(self, state: State, flat: np.ndarray | None = None) -> None:
        """The inverse of `export`."""
        if unknown := state.keys() - self.blocks.keys():
            raise KeyError(min(unknown))
        for name, block in self.blocks.items():
            if state[name].shape != block.shape:
                raise ValueError(f"{name} has shape {state[name].shape}, not {block.shape}")
            view = block.view(self.values if flat is None else flat)
            view[...] = state[name].reshape(view.shape)

    def _view(self, name: str) -> np.ndarray:
        return self.blocks[name].view(self.values)

    def _initialize_layer(self, rng: np.random.Generator, layer: str, gain: float | None) -> None:
        """Orthogonally with a `gain`, and otherwise as torch does."""
        weight, bias = self._view(f"{layer}.weight"), self._view(f"{layer}.bias")
        inputs = weight[0].size
        if gain is None:
            bound = 1 / math.sqrt(inputs)
            weight[...] = rng.uniform(-bound, bound, weight.shape)
            bias[...] = rng.uniform(-bound, bound, bias.shape)
        else:
            weight[...] = gain * _orthogonal(rng, (len(weight), inputs)).reshape(weight.shape)

    def _add_cnn(self, image: str) -> None:
        self.cnns[image] = layers = cnn_layers(self.observations, image)
        for layer in layers:
            is_dense = layer is layers[-1]
            inputs = (layer.inputs,) if is_dense else (layer.input_shape[0], *layer.kernel)
            stored = layer.inputs, layer.filters  # filters come in whole vectors, so none is padded
            patch = () if layer is layers[0] else (*layer.kernel, layer.input_shape[0])
            self._add(f"{layer.name}.weight", stored, (layer.filters, *inputs), True, patch)
            self._add(f"{layer.name}.bias", (1, layer.filters), (layer.filters,))

    def _add_mlp(self, name: str, mlp: Mlp, features: int) -> None:
        for index, (inputs, outputs) in enumerate(itertools.pairwise(mlp.sizes(features))):
            layer, is_hidden = f"{name}.{index}", index < len(mlp.hidden)
            if outputs <= NARROW and not is_hidden:
                self._add(f"{layer}.weight", (outputs, padded(inputs)), (outputs, inputs))
                self._add(f"{layer}.bias", (1, outputs), (outputs,))
            else:
                self._add(f"{layer}.weight", (inputs, padded(outputs)), (outputs, inputs), True)
                self._add(f"{layer}.bias", (1, padded(outputs)), (outputs,))
            for block in RENORM_BLOCKS if mlp.renorm else ():
                size = 1 if block == "steps" else inputs
                self._add(f"{layer}.renorm.{block}", (1, size), (size,))
            if mlp.layer_norm and is_hidden:
                self._add(f"{layer}.norm.weight", (1, outputs), (outputs,))
                self._add(f"{layer}.norm.bias", (1, outputs), (outputs,))

    def _add_cell(self, name: str, cell: Cell, features: int) -> None:
        width = padded(cell.gates)
        for source, inputs in (("ih", features), ("hh", cell.size)):
            self._add(f"cells.{name}.weight_{source}", (inputs, width), (cell.gates, inputs), True)
            self._add(f"cells.{name}.bias_{source}", (1, width), (cell.gates,))

    def _add(
        self,
        name: str,
        stored: tuple[int, int],
        shape: tuple[int, ...],
        transposed: bool = False,
        patch: tuple[int, ...] = (),
    ) -> None:
        self.blocks[name] = Block(self._size, stored, shape, transposed, patch)
        self._size += padded(math.prod(stored))


class AdamState:
    """The moments of one network's gradients, and how many steps they are from."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.mean = weights.zeros()
        self.square = weights.zeros()
        self.steps = np.zeros((1, 1), np.int64)

    def export(self) -> State:
        mean, square = self._weights.export(self.mean), self._weights.export(self.square)
        return {"step": self.steps.item(), "mean": mean, "square": square}

    def restore(self, state: State) -> None:
        self.steps[...] = state["step"]
        self._weights.restore(state["mean"], self.mean)
        self._weights.restore(state["square"], self.square)


def _orthogonal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal(sorted(shape, reverse=True)))
    q *= np.sign(np.diag(r))  # without the signs, QR favours some directions
    return q if q.shape == shape else q.T
