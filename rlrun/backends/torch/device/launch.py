"""Runs one kind of job: one op at a time at first, and then as a graph that has been checked."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlrun.backends.torch.device.capture import Graphs
from rlrun.errors import located, warn_once

_WARM_RUNS = 3  # they make cuBLAS's and cuDNN's workspaces, and show that the job will recur
_ALIGNMENT = 64  # bytes


class Operation(NamedTuple):
    """`function` takes the `details` and then tensors, and gives a tensor or a list of them."""

    function: Callable[..., Any]
    details: tuple[Hashable, ...] = ()
    changes: Callable[[], list[Tensor]] | None = None  # gives all weights that it may change
    writes: bool = False  # to its first operand; it then returns what would undo that, if asked


class Step(NamedTuple):
    """An operation, with the places of its operands and of its results in a list of tensors."""

    operation: Operation
    sources: tuple[int, ...]
    targets: tuple[int, ...]


def torch_type(dtype: np.dtype[Any]) -> torch.dtype:
    return getattr(torch, dtype.name)


class Launch:
    """The host's `arrays` travel in one block. The `lasting` tensors are used where they lie."""

    def __init__(
        self,
        steps: Sequence[Step],
        arrays: Mapping[int, np.ndarray],
        lasting: Mapping[int, Tensor],
        outputs: Sequence[int],
        device: torch.device,
        graphs: Graphs | None,
    ) -> None:
        self._steps, self._outputs, self._graphs = steps, outputs, graphs
        sizes = [-(-each.nbytes // _ALIGNMENT) * _ALIGNMENT for each in arrays.values()]
        self.n_bytes = sum(sizes)
        self._staging = torch.zeros(self.n_bytes, dtype=torch.uint8)
        self._block = torch.zeros(self.n_bytes, dtype=torch.uint8, device=device)
        self._slots: list[np.ndarray] = []
        self._fixed = dict(lasting)
        for (place, array), start in zip(
            arrays.items(), np.cumsum([0, *sizes]).tolist(), strict=False
        ):
            span, kind = slice(start, start + array.nbytes), torch_type(array.dtype)
            self._slots.append(self._staging.numpy()[span].view(array.dtype).reshape(array.shape))
            self._fixed[place] = self._block[span].view(kind).view(array.shape)
        self._n_runs = 0
        self._replay: Callable[[], None] | None = None

    @property
    def is_captured(self) -> bool:
        return self._replay is not None

    def run(self, arrays: Mapping[int, np.ndarray], tensors: Mapping[int, Tensor]) -> list[Tensor]:
        """The outputs are copies, since the next run writes over its own."""
        for slot, array in zip(self._slots, arrays.values(), strict=True):
            slot[...] = array
        if arrays:
            # A new pinned block each time, for the host runs ahead of the copies.
            staged = self._staging.pin_memory() if self._block.is_cuda else self._staging
            self._block.copy_(staged, non_blocking=True)
        self._n_runs += 1
        if self._replay:
            if tensors:
                torch._foreach_copy_(list(self._inputs.values()), list(tensors.values()))
            self._replay()
            results = self._results
        elif self._graphs and self._n_runs == _WARM_RUNS + 1:
            results = self._capture(self._graphs, tensors)
        else:
            results = self._compute(tensors)
        return [each.clone() for each in results]

    def _compute(
        self, tensors: Mapping[int, Tensor], undoing: list[Callable[[], object]] | None = None
    ) -> list[Tensor]:
        values = {**self._fixed, **tensors}
        with torch.no_grad():
            for (function, details, _, writes), sources, targets in self._steps:
                operands = map(values.__getitem__, sources)
                if writes:
                    function(*details, *operands, undoing=undoing)
                else:
                    found = function(*details, *operands)
                    values.update(
                        zip(targets, found if isinstance(found, list) else [found], strict=True)
                    )
        return [values[place].detach() for place in self._outputs]

    def _capture(self, graphs: Graphs, tensors: Mapping[int, Tensor]) -> list[Tensor]:
        """Runs the job once. From the same state, its replay must give what the ops do singly."""
        self._inputs = {place: each.clone() for place, each in tensors.items()}
        owners = {step.operation.changes for step in self._steps} - {None}
        weights = [each.detach() for owner in owners if owner for each in owner()]
        before, generator = [each.clone() for each in weights], graphs.generator_state()
        undoing: list[Callable[[], object]] = []

        def go_back() -> None:
            for undo in reversed(undoing):
                undo()
            for weight, old in zip(weights, before, strict=True):
                weight.copy_(old)
            graphs.set_generator_state(generator)

        try:
            with graphs.forbidding_reads():  # which would spoil a capture half-way
                expected = [
                    each.clone() for each in (*self._compute(self._inputs, undoing), *weights)
                ]
            go_back()
            replay, self._results = graphs.capture(lambda: self._compute(self._inputs))
            go_back()
            replay()
            if all(map(_are_close, (*self._results, *weights), expected)):
                self._replay = replay
                return self._results
            why = "gives other results as a CUDA graph"
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            why = f"cannot be captured as a CUDA graph: {located(error)}"
        warn_once(f"A part of training runs one op at a time, which is slower. It {why}.")
        go_back()
        return self._compute(tensors)


def _are_close(found: Tensor, expected: Tensor) -> bool:
    if not found.is_floating_point():
        return torch.equal(found, expected)
    return torch.allclose(found, expected, rtol=1e-5, atol=1e-7, equal_nan=True)
