"""The learner of any traced algorithm on torch. It runs a graph one op at a time."""

import copy
import functools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.backends.torch.adam import Adam
from rlrun.backends.torch.modules import ModuleLearner
from rlrun.backends.torch.networks import NetworkModule, polyak_updater
from rlrun.backends.torch.recurrent import Recalled, recur
from rlrun.backends.torch.rules import VALUES, VALUES_WITH_DETAIL
from rlrun.nn import graph as graphs
from rlrun.nn.learner import GraphLearner, TracedAlgorithm
from rlrun.nn.networks import POLICY_NETWORK, Target
from rlrun.spaces.spaces import Spaces


class _Step(NamedTuple):
    function: Callable[..., Any]
    operands: list[int]  # places in the list of values
    result: int
    needs_gradient: bool


class TorchProgram:
    """The steps of a graph, each with the function that computes it."""

    def __init__(self, graph: graphs.Graph, learner: "TorchGraphLearner") -> None:
        nodes = graph.needed_nodes()
        places = {node: place for place, node in enumerate(nodes)}
        learned = _differentiated_nodes(graph, nodes)
        self._device = learner.device
        self._constants: list[Any] = [None] * len(nodes)
        self._inputs: list[tuple[int, int, tuple[int, ...] | None]] = []
        self._steps: list[_Step] = []
        for node, place in places.items():
            if node.op == "constant":
                row = graphs.constant_row(node)
                self._constants[place] = torch.from_numpy(row).to(learner.device)
            elif node.op in ("input", "image"):
                shape = node.shape if node.op == "input" else None
                self._inputs.append((place, node.detail[0], shape))
            else:
                function = learner.function_of(node, learned.get(node, set()))
                operands = [places[each] for each in node.inputs]
                self._steps.append(_Step(function, operands, place, node in learned))
        self._outputs = [(places[node], node.rows, node.width) for node in graph.outputs]
        self._mode = torch.no_grad if learned or graph.versions.total() else torch.inference_mode

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        values = self._constants.copy()
        with self._mode():
            for place, index, shape in self._inputs:
                array = (
                    np.asarray(inputs[index], np.float32).reshape(shape) if shape else inputs[index]
                )
                values[place] = torch.from_numpy(array).to(self._device)
            is_recording = False
            for function, operands, result, needs_gradient in self._steps:
                if needs_gradient != is_recording:
                    torch.set_grad_enabled(is_recording := needs_gradient)
                values[result] = function(*[values[place] for place in operands])
        return [_as_python(values[place], rows, width) for place, rows, width in self._outputs]


class TorchGraphLearner(GraphLearner[TorchProgram], ModuleLearner):
    """Holds a module for each of the algorithm's networks, and an Adam for each optimizer."""

    network: NetworkModule

    def __init__(self, algo: TracedAlgorithm, spaces: Spaces, seed: int, device: str) -> None:
        super().__init__(algo, spaces)
        self._networks: dict[str, NetworkModule] = {}
        self._adams: dict[str, Adam] = {}
        with self._building(seed, device):
            for name, network in self.networks.items():
                if isinstance(network, Target):
                    source = self._networks[network.source.name]
                    module = copy.deepcopy(source).requires_grad_(False)
                else:
                    module = NetworkModule(network, spaces.observations, algo.network)
                self._networks[name] = module.to(self.device)
        self.network = self._networks[POLICY_NETWORK]
        for name, each in self.optimizers.items():
            trained = self._networks[each.network.name]
            self._adams[name] = Adam(trained, each.eps, each.max_grad_norm, each.beta1)

    def compile(self, graph: graphs.Graph) -> TorchProgram:
        return TorchProgram(graph, self)

    def function_of(self, node: graphs.Tensor, learners: set[str]) -> Callable[..., Any]:
        """What computes a node from its inputs. `learners` are the networks that learn from it."""
        match node.op, node.detail:
            case "features", (network, names):
                return self._encoding(self._networks[network], names, network in learners)
            case "mlp", (network, name, training):
                mlp = getattr(self._networks[network], name).forward
                mlp = functools.partial(mlp, training=True) if training else mlp
                if node.inputs[0].op == "recurrent":
                    return lambda recalled, *more: mlp(torch.cat([recalled.output, *more], 1))
                return mlp if len(node.inputs) == 1 else lambda *parts: mlp(torch.cat(parts, 1))
            case "recurrent", (network, name):
                return functools.partial(
                    recur, cast(nn.RNNCellBase, self._networks[network].cells[name])
                )
            case "memory", _:
                return Recalled.state
            case "parameter", (network, name):
                parameter = getattr(self._networks[network], name)
                return lambda: parameter[None].clone()  # so that a later step does not change it
            case op, detail if op in VALUES_WITH_DETAIL:
                return functools.partial(VALUES_WITH_DETAIL[op], detail)
            case "minimize", (_, name):
                adam = self._adams[name]
                return lambda loss, lr, only_if: adam.minimize(loss, lr.item()) if only_if else None
            case "polyak_update", (target, source):
                return polyak_updater(self._networks[target], self._networks[source])
        return VALUES[node.op]

    def _encoding(
        self, module: NetworkModule, names: tuple[str, ...], is_learned_from: bool
    ) -> Callable[..., Tensor]:
        if module.encoder.is_identity:
            return lambda vector: vector
        mode = self._training if is_learned_from and self.algo.network else nullcontext

        def encode(*parts: Tensor) -> Tensor:
            with mode():
                return module.encoder(dict(zip(names, parts, strict=True)))

        return encode

    def _parts(self) -> dict[str, nn.Module | Adam]:
        return {**self._networks, **self._adams}


def _differentiated_nodes(
    graph: graphs.Graph, nodes: list[graphs.Tensor]
) -> dict[graphs.Tensor, set[str]]:
    """The nodes that a gradient passes through, each with the networks that it is bound for."""
    found: dict[graphs.Tensor, set[str]] = {}
    for step in (node for node in nodes if node.op == "minimize"):
        for node in graph.gradient_path(step.inputs[0], step.detail[0]):
            found.setdefault(node, set()).add(step.detail[0])
    return found


def _as_python(value: Tensor, rows: int | None, width: int) -> Any:
    if rows is None and width == 1:
        return value.item()
    array = value.numpy(force=True).copy()
    return array if rows else array[0]
