"""The learner of any traced algorithm on torch. It runs a graph one op at a time, or queues it."""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.backends.torch.adam import Adam
from rlrun.backends.torch.device.arrays import DeviceArray
from rlrun.backends.torch.device.launch import Operation
from rlrun.backends.torch.device.queue import Queue
from rlrun.backends.torch.modules import ModuleLearner
from rlrun.backends.torch.networks import NetworkModule, polyak_updater
from rlrun.backends.torch.recurrent import Recalled, recur
from rlrun.backends.torch.rules import VALUES, VALUES_WITH_DETAIL, sample_unread
from rlrun.core.state import State
from rlrun.nn import graph as graphs
from rlrun.nn.learner import GraphLearner, TracedAlgorithm
from rlrun.nn.networks import POLICY_NETWORK, Target, uses_batch_statistics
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
        with self._mode():
            arrays = (
                np.asarray(inputs[index], np.float32).reshape(shape) if shape else inputs[index]
                for _, index, shape in self._inputs
            )
            values = self._evaluate(map(torch.from_numpy, arrays))
        return [_as_python(values[place], rows, width) for place, rows, width in self._outputs]

    def _evaluate(self, inputs: Iterable[Tensor]) -> list[Any]:
        """The value of each node. Call it with gradients off, in a block that restores that."""
        values = self._constants.copy()
        for (place, _, _), tensor in zip(self._inputs, inputs, strict=True):
            values[place] = tensor
        is_recording = False
        for function, operands, result, needs_gradient in self._steps:
            if needs_gradient != is_recording:
                torch.set_grad_enabled(is_recording := needs_gradient)
            values[result] = function(*[values[place] for place in operands])
        return values


class QueuedProgram(TorchProgram):
    """Joins the device's queue. It takes handles as well as arrays, and gives handles."""

    def __init__(self, graph: graphs.Graph, learner: "TorchGraphLearner", queue: Queue) -> None:
        super().__init__(graph, learner)
        self._queue, self._learner = queue, learner
        # PPO's `update` branches on one of these, which must not cost a read.
        self._known = {
            at: _as_python(torch.from_numpy(graphs.constant_row(node)), None, node.width)
            for at, node in enumerate(graph.outputs)
            if node.op == "constant"
        }
        self._shapes = [
            (rows, width) if rows else (width,) * (width > 1) for _, rows, width in self._outputs
        ]
        is_learning = graph.versions.total() > 0 or any(
            map(uses_batch_statistics, graph.needed_nodes())
        )
        self._operation = Operation(self._compute, changes=learner.tensors if is_learning else None)
        self._draws = is_learning and learner.has_users_code

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        operands = [
            given.value
            if isinstance(given := inputs[index], DeviceArray)
            else np.array(given, np.float32 if shape else None)
            for _, index, shape in self._inputs
        ]
        values = self._queue.add(self._operation, operands, len(self._outputs))
        results = [
            self._known[at]
            if at in self._known
            else DeviceArray(self._queue, value, shape, np.float32)
            for at, (value, shape) in enumerate(zip(values, self._shapes, strict=True))
        ]
        if self._draws:  # a graph cannot seed a generator, but it does follow one
            with self._learner.seeding_dropout():
                self._queue.submit()
        return results

    def _compute(self, *inputs: Tensor) -> list[Tensor]:
        with torch.no_grad():
            values = self._evaluate(
                each.float().reshape(shape) if shape else each
                for each, (_, _, shape) in zip(inputs, self._inputs, strict=True)
            )
        outputs = zip(self._outputs, self._shapes, strict=True)
        return [values[place].detach().reshape(shape) for (place, _, _), shape in outputs]


class TorchGraphLearner(GraphLearner[TorchProgram], ModuleLearner):
    """Holds a module for each of the algorithm's networks, and an Adam for each optimizer."""

    network: NetworkModule

    def __init__(
        self, algo: TracedAlgorithm, spaces: Spaces, seed: int, queue: Queue | None = None
    ) -> None:
        """With a `queue`, it is on that one's device, and no op reads from there."""
        super().__init__(algo, spaces)
        self._queue = queue
        self._networks: dict[str, NetworkModule] = {}
        self._adams: dict[str, Adam] = {}
        with self._building(seed, str(queue.device) if queue else "cpu"):
            for name, network in self.networks.items():
                if isinstance(network, Target):
                    source = self._networks[network.source.name]
                    module = copy.deepcopy(source).requires_grad_(False)
                else:
                    module = NetworkModule(network, self.encoded, algo.network)
                self._networks[name] = module.to(self.device)
        self.network = self._networks[POLICY_NETWORK]
        for name, each in self.optimizers.items():
            trained = self._networks[each.network.name]
            self._adams[name] = Adam(trained, each.eps, each.max_grad_norm, each.beta1)

    def compile(self, graph: graphs.Graph) -> TorchProgram:
        return QueuedProgram(graph, self, self._queue) if self._queue else TorchProgram(graph, self)

    def tensors(self) -> list[Tensor]:
        """All that learning changes."""
        modules = self._networks.values()
        found = [each for module in modules for each in (*module.parameters(), *module.buffers())]
        return found + [each for adam in self._adams.values() for each in adam.tensors()]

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
                cell = cast(nn.RNNCellBase, self._networks[network].cells[name])
                return functools.partial(recur, cell, may_read=not self._queue)
            case "memory", _:
                return Recalled.state
            case "parameter", (network, name):
                parameter = getattr(self._networks[network], name)
                return lambda: parameter[None].clone()  # so that a later step does not change it
            case op, detail if op in VALUES_WITH_DETAIL:
                return functools.partial(VALUES_WITH_DETAIL[op], detail)
            case "minimize", (_, name):
                adam = self._adams[name]
                if self._queue:
                    return adam.minimize_unread
                return lambda loss, lr, only_if: adam.minimize(loss, lr.item()) if only_if else None
            case "polyak_update", (target, source):
                update = polyak_updater(self._networks[target], self._networks[source])
                if node.inputs[0].op == "constant":
                    tau = graphs.constant_row(node.inputs[0]).item()
                    return lambda _: update(tau)
                return update if self._queue else lambda tau: update(tau.item())
            case "sample", _ if self._queue:
                return sample_unread
        return VALUES[node.op]

    def _encoding(
        self, module: NetworkModule, names: tuple[str, ...], is_learned_from: bool
    ) -> Callable[..., Tensor]:
        if module.encoder.is_identity:
            return lambda vector: vector
        training = self._in_training_mode if self._queue else self._training
        mode = training if is_learned_from and self.algo.network else nullcontext

        def encode(*parts: Tensor) -> Tensor:
            with mode():
                return module.encoder(dict(zip(names, parts, strict=True)))

        return encode

    def weights(self) -> State:
        self._catch_up()
        return super().weights()

    def load_weights(self, weights: State) -> None:
        self._catch_up()
        super().load_weights(weights)

    def state_dict(self) -> State:
        self._catch_up()
        return super().state_dict()

    def _catch_up(self) -> None:
        if self._queue:
            self._queue.submit()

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
