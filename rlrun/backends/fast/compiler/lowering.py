"""Turns a graph into a tape. Gradients come from reverse-mode differentiation, done here once."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from rlrun.backends.fast.compiler import blocks, convolutions, items, layers, rules
from rlrun.backends.fast.compiler.matrix import Matrix, TapeWriter
from rlrun.backends.fast.compiler.recurrent import Recurrence
from rlrun.backends.fast.compiler.weights import AdamState, Weights
from rlrun.backends.fast.kernels import elementwise
from rlrun.backends.fast.runtime.jit import aligned_zeros
from rlrun.backends.fast.runtime.tape import Storage, Tape, TapeStep
from rlrun.nn.graph import Graph, Tensor, constant_row
from rlrun.nn.networks import Mlp, Optimizer, uses_batch_statistics

Key = TypeVar("Key")


class FastProgram:
    """A tape, with the arrays that it reads its inputs from and leaves its outputs in."""

    def __init__(
        self,
        graph: Graph,
        weights: dict[str, Weights],
        optimizers: dict[str, tuple[Optimizer, AdamState]],
    ) -> None:
        self.inputs = [aligned_zeros(*node.shape) for node in graph.inputs]
        self.outputs = [aligned_zeros(*node.shape) for node in graph.outputs]
        lowering = _Lowering(graph, self.inputs, weights, optimizers)
        for node, array in zip(graph.outputs, self.outputs, strict=True):
            lowering.values[node].store_in(array)
        self.tape = Tape(_without_dead_steps(lowering.writer.steps))

        self._slots = [
            (index, array.reshape(node.detail[1]))
            for index, (node, array) in enumerate(zip(graph.inputs, self.inputs, strict=True))
            if node in lowering.values
        ]
        self._readers = [
            array.copy if node.rows else array.item if node.width == 1 else array.flatten
            for node, array in zip(graph.outputs, self.outputs, strict=True)
        ]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        for index, slot in self._slots:
            slot[...] = inputs[index]
        self.tape.run()
        return [read() for read in self._readers]


class _Lowering:
    """Records the steps of each node of a graph. `values` has the matrix of each."""

    def __init__(
        self,
        graph: Graph,
        inputs: list[np.ndarray],
        weights: dict[str, Weights],
        optimizers: dict[str, tuple[Optimizer, AdamState]],
    ) -> None:
        self._graph = graph
        self._inputs = inputs
        self._weights = weights
        self._optimizers = optimizers
        self._mlp_backwards: dict[Tensor, layers.Backward] = {}
        self._encoder_backwards: dict[Tensor, convolutions.EncoderBackward] = {}
        self._recurrences: dict[Tensor, Recurrence] = {}
        self._attentions: dict[Tensor, items.Attention] = {}
        self.writer = TapeWriter()
        self.values: dict[Tensor, Matrix] = {}
        for node in graph.needed_nodes():
            operands = [self.values[each] for each in node.inputs]
            if node.op == "minimize":
                self._minimize(node, *operands[1:])
            elif node.op == "polyak_update":
                target, source = (self._flat(weights[name].values) for name in node.detail)
                self.writer.emit(elementwise.polyak_update, target, source, *operands, target.width)
            else:
                self.values[node] = self._value(node, operands)

    def _value(self, node: Tensor, operands: list[Matrix]) -> Matrix:
        match node.op:
            case "input" | "image":
                return self.writer.wrap(self._inputs[node.detail[0]])
            case "constant":
                row = constant_row(node)
                return self.writer.wrap(row) if row.size > 1 else self.writer.constant(row.item())
            case "features":
                obs = dict(zip(node.detail[1], operands, strict=True))
                encoded = convolutions.encoder(obs, self._weights[node.detail[0]])
                features, self._encoder_backwards[node] = encoded
                return features
            case "recurrent":
                weights, name = self._weights[node.detail[0]], node.detail[1]
                layer = Recurrence(weights.cells[name], weights, f"cells.{name}", *operands)
                self._recurrences[node] = layer
                return layer.output()
            case "memory":
                return self._recurrences[node.inputs[0]].state()
            case "parameter":
                weights, name = self._weights[node.detail[0]], node.detail[1]
                # A copy, so that a later step of the optimizer does not change this value.
                return self.writer.wrap(weights.stored(name)).copy()
            case "mlp":
                weights, name = self._weights[node.detail[0]], node.detail[1]
                spec, joined = weights.parts[name], self.writer.concat(operands)
                assert isinstance(spec, Mlp)
                passes = layers.mlp(joined, weights, name, spec, uses_batch_statistics(node))
                result, self._mlp_backwards[node] = passes
                return result
            case "columns":
                return operands[0].columns(*node.detail)
            case "attention":
                self._attentions[node] = items.Attention(*node.detail, *operands)
                return self._attentions[node].output
            case op if op in items.MOVES:
                return items.move(op, *operands)
            case op if op in blocks.OPS:
                return blocks.value(node, operands)
        return rules.VALUES[node.op](*operands)

    def _minimize(self, node: Tensor, lr: Matrix, only_if: Matrix) -> None:
        network, name = node.detail
        weights, (optimizer, state) = self._weights[network], self._optimizers[name]
        found = self._weight_gradients(node.inputs[0], network)
        for block_name, block in weights.blocks.items():
            grad = found.get(block_name) or self.writer.constant(0, *block.stored_shape)
            grad.store_in(block.stored(weights.grads))
        limits = np.array([[optimizer.eps, optimizer.max_grad_norm or math.inf]], np.float32)
        settings = self.writer.concat([lr, only_if, self.writer.wrap(limits)])
        arrays = weights.values, state.mean, state.square, state.steps, weights.grads
        rest = settings, np.array([optimizer.beta1], np.float64), len(weights.values)
        self.writer.emit(elementwise.adam_step, *map(self._flat, arrays), *rest)

    def _weight_gradients(self, loss: Tensor, network: str) -> layers.WeightGradients:
        """Carries the gradient back from the loss, one node at a time."""
        path = self._graph.gradient_path(loss, network)
        on_path = set(path)
        grads = {loss: self.writer.constant(1)}
        found: layers.WeightGradients = {}
        for node in reversed(path):
            operands = [self.values[each] for each in node.inputs]
            wanted = [index for index, each in enumerate(node.inputs) if each in on_path]
            own: layers.WeightGradients = {}
            if node.op == "parameter":
                own[node.detail[1]] = grads[node]
            elif node.op == "features":
                self._encoder_backwards[node](grads[node], own)
            elif node.op == "recurrent":
                at_input = self._recurrences[node].backward(grads[node], own)
                _accumulate(grads, node.inputs[0], at_input)
            elif node.op == "attention":
                at_inputs = self._attentions[node].backward(grads[node])
                for each, grad in zip(node.inputs, at_inputs, strict=False):
                    _accumulate(grads, each, grad)
            elif node.op in items.MOVES:
                grad = items.move(items.MOVES[node.op], grads[node], operands[1])
                _accumulate(grads, node.inputs[0], grad)
            elif node.op == "mlp":
                is_its_own = node.detail[0] == network
                at_input = self._mlp_backwards[node](grads[node], own if is_its_own else None)
                for index in wanted:
                    start = sum(each.width for each in operands[:index])
                    part = at_input.columns(start, start + operands[index].width)
                    _accumulate(grads, node.inputs[index], part)
            else:
                for index in wanted:
                    grad = rules.gradient(node, index, grads[node], self.values[node], operands)
                    _accumulate(grads, node.inputs[index], grad)
            for name, grad in own.items():
                _accumulate(found, name, grad)
        return found

    def _flat(self, array: np.ndarray) -> Matrix:
        return self.writer.wrap(array.reshape(1, -1))


def _accumulate(totals: dict[Key, Matrix], key: Key, more: Matrix) -> None:
    totals[key] = totals[key] + more if key in totals else more


def _without_dead_steps(steps: list[TapeStep]) -> list[TapeStep]:
    """Drops a step whose results nothing reads, such as the gradient at an observation."""
    read: set[Storage] = set()
    kept = []
    for step in reversed(steps):
        outs: Any = step.arguments[: step.instruction.n_results]
        if any(out.array is not None or out in read for out in outs):
            kept.append(step)
            read.update(each for each in step.arguments if isinstance(each, Storage))
    return kept[::-1]
