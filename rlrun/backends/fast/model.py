"""Some MLPs and plain vectors in one flat array, which one Adam trains."""

import itertools
import math

import numpy as np

from rlrun.backends.fast.jit import aligned_zeros
from rlrun.backends.fast.mlp import Mlp, padded
from rlrun.state import State


class Model:
    def __init__(
        self,
        mlps: dict[str, list[int]],
        activation: str = "relu",
        vectors: dict[str, int] | None = None,
    ) -> None:
        self._mlps, self._activation, self._vectors = mlps, activation, vectors or {}
        lengths = {
            name: sum(
                (inputs + 1) * padded(outputs) for inputs, outputs in itertools.pairwise(sizes)
            )
            for name, sizes in mlps.items()
        } | self._vectors
        edges = itertools.pairwise([0, *itertools.accumulate(lengths.values())])
        self._places = {name: slice(*edge) for name, edge in zip(lengths, edges, strict=True)}
        self._size = sum(lengths.values())
        self.params, self.grads = self.zeros(), self.zeros()
        self._nets: dict[str, Mlp] = {}

    def zeros(self) -> np.ndarray:
        return aligned_zeros(self._size)

    def copy(self) -> "Model":
        twin = Model(self._mlps, self._activation, self._vectors)
        twin.params[:] = self.params
        return twin

    def net(self, name: str, rows: int) -> Mlp:
        """The MLP `name`, with room for a batch of `rows`."""
        if name not in self._nets or len(self._nets[name].out) < rows:
            sizes, place = self._mlps[name], self._places[name]
            last, width, widest = len(sizes) - 2, padded(sizes[-1]), padded(max(sizes[1:]))
            acts = aligned_zeros(last + 1, rows * widest)
            deltas = aligned_zeros(last + 2, max(rows, widest) * widest)
            ends = (array[last, : rows * width].reshape(rows, width) for array in (acts, deltas))
            parts = (
                self.params[place],
                self.grads[place],
                np.array(sizes),
                self._activation == "relu",
            )
            self._nets[name] = Mlp(*parts, acts, deltas, *ends)
        return self._nets[name]

    def vector(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Its values and their gradient."""
        return self.params[self._places[name]], self.grads[self._places[name]]

    def initialize_uniformly(self, rng: np.random.Generator) -> None:
        """Within 1 / sqrt(inputs), like torch.nn.Linear."""
        for weight, bias in self._layers(self.params).values():
            bound = 1 / math.sqrt(weight.shape[1])
            for view in (weight, bias):
                view[...] = rng.uniform(-bound, bound, view.shape)

    def initialize_orthogonally(
        self, rng: np.random.Generator, output_gains: dict[str, float]
    ) -> None:
        for (name, index), (weight, _) in self._layers(self.params).items():
            gain = output_gains[name] if index == len(self._mlps[name]) - 2 else math.sqrt(2)
            q, r = np.linalg.qr(rng.standard_normal(sorted(weight.shape, reverse=True)))
            q *= gain * np.sign(np.diag(r))  # without the signs, QR favours some directions
            weight[...] = q if q.shape == weight.shape else q.T

    def export(self, flat: np.ndarray | None = None) -> State:
        """The weights, or an array laid out like them, in the torch backend's names and shapes."""
        return {name: view.copy() for name, view in self._views(flat).items()}

    def restore(self, state: State, flat: np.ndarray | None = None) -> None:
        for name, view in self._views(flat).items():
            if state[name].shape != view.shape:
                raise ValueError(f"{name} has shape {state[name].shape}, not {view.shape}")
            view[...] = state[name]

    def _views(self, flat: np.ndarray | None) -> dict[str, np.ndarray]:
        flat = self.params if flat is None else flat
        views = {name: flat[self._places[name]] for name in self._vectors}
        for (name, index), (weight, bias) in self._layers(flat).items():
            views |= {f"{name}.{index}.weight": weight, f"{name}.{index}.bias": bias}
        return views

    def _layers(self, flat: np.ndarray) -> dict[tuple[str, int], tuple[np.ndarray, np.ndarray]]:
        layers = {}
        for name, sizes in self._mlps.items():
            start = self._places[name].start
            for index, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
                end = start + (inputs + 1) * padded(outputs)
                block = flat[start:end].reshape(inputs + 1, -1)[:, :outputs]
                layers[name, index], start = (block[:-1].T, block[-1]), end
        return layers
