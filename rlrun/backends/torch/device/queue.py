"""Gathers ops on the device's arrays, and sends them off together, with one upload.

A *job* is all that was gathered since the last one. Jobs with the same ops and shapes share a
`Launch`, which soon replays them as a CUDA graph. Every number from the host is an input of the
job, so none is frozen into a graph.
"""

import itertools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from rlrun.backends.torch.device.capture import Graphs
from rlrun.backends.torch.device.launch import Launch, Operation, Step

_MOST_OPS, _MOST_LAUNCHES = 1000, 256


class Value:
    """An array that a queued op will compute, or has. A `lasting` one is written in place."""

    __slots__ = ("holder", "lasting", "tensor")

    def __init__(self, tensor: torch.Tensor | None = None, lasting: bool = False) -> None:
        self.tensor, self.lasting = tensor, lasting
        self.holder: Callable[[], object] = lambda: None  # a weak reference to its handle

    def held_by(self, handle: object) -> Self:
        self.holder = weakref.ref(handle)
        return self


class _Queued(NamedTuple):
    operation: Operation
    operands: Sequence[Value | np.ndarray]
    results: Sequence[Value]


class Queue:
    """Without `graphs`, every job runs one op at a time. It counts its uploads and its reads."""

    def __init__(self, device: str, graphs: Graphs | None) -> None:
        self.device, self._graphs = torch.device(device), graphs
        self.n_uploads = self.n_uploaded_bytes = self.n_reads = 0
        self._ops: list[_Queued] = []
        self._learning: set[Operation] = set()  # the queued ones that change weights
        self._launches: dict[Hashable, Launch] = {}

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def add(
        self, operation: Operation, operands: Sequence[Value | np.ndarray], n_results: int = 1
    ) -> list[Value]:
        """An array among the `operands` must not change afterwards."""
        if len(self._ops) >= _MOST_OPS or operation in self._learning:
            self.submit()
        if operation.changes:
            self._learning.add(operation)
        self._ops.append(
            _Queued(operation, operands, results := [Value() for _ in range(n_results)])
        )
        return results

    def begin_batch(self) -> None:
        """Sends off any gradient step before it, so that each job holds one."""
        if self._learning:
            self.submit()

    def submit(self) -> None:
        """Starts all that is queued, and waits for none of it."""
        ops, self._ops = _needed(self._ops), []
        self._learning.clear()
        if not ops:
            return
        places: dict[Value, int] = {}
        count, steps = itertools.count(), []
        arrays, tensors, lasting = dict[int, np.ndarray](), dict[int, Any](), dict[int, Any]()
        for operation, operands, results in ops:
            sources = []
            for each in operands:
                if isinstance(each, np.ndarray):
                    arrays[place := next(count)] = each
                elif (place := places.get(each, -1)) < 0:
                    places[each] = place = next(count)
                    (lasting if each.lasting else tensors)[place] = each.tensor
                sources.append(place)
            places.update(zip(results, count, strict=False))
            steps.append(Step(operation, tuple(sources), tuple(map(places.__getitem__, results))))
        wanted = [each for op in ops for each in op.results if each.holder() is not None]
        outputs = tuple(map(places.__getitem__, wanted))
        shapes = [(at, each.shape, each.dtype) for at, each in (arrays | tensors).items()]
        key = (*steps, outputs, *shapes, *map(id, lasting.values()))
        if (launch := self._launches.get(key)) is None:
            if len(self._launches) >= _MOST_LAUNCHES:
                self._launches = {k: each for k, each in self._launches.items() if each.is_captured}
            graphs = self._graphs if len(self._launches) < _MOST_LAUNCHES // 2 else None
            launch = self._launches[key] = Launch(
                steps, arrays, lasting, outputs, self.device, graphs
            )
        self.n_uploads += bool(arrays)
        self.n_uploaded_bytes += launch.n_bytes
        for value, tensor in zip(wanted, launch.run(arrays, tensors), strict=True):
            value.tensor = tensor

    def tensor(self, value: Value) -> torch.Tensor:
        """The value as it is after all queued ops."""
        if value.tensor is None or value.lasting:
            self.submit()
        assert value.tensor is not None
        return value.tensor

    def read(self, tensor: torch.Tensor) -> np.ndarray:
        self.n_reads += 1
        return tensor.to("cpu", copy=True).numpy()


def _needed(ops: list[_Queued]) -> list[_Queued]:
    """Without those that change nothing, and whose results nobody holds."""
    wanted: set[Value] = set()
    kept = []
    for op in reversed(ops):
        has_effect = op.operation.changes or op.operation.writes
        if has_effect or any(each in wanted or each.holder() is not None for each in op.results):
            wanted.update(each for each in op.operands if isinstance(each, Value))
            kept.append(op)
    return kept[::-1]
