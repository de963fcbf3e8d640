"""Runs the GPU's path on CPU tensors, with a stand-in for CUDA graphs.

The stand-in records torch's own ops, and replays them on the same tensors. So, as under a CUDA
graph, Python's numbers are frozen at the capture, a replay overwrites its outputs, and a read on
the host is an error.
"""

import functools
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rlrun.backends.torch.backend import TorchBackend
from rlrun.backends.torch.device.queue import Queue

_WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class _Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        is_by_numbers = op is torch.ops.aten.index.Tensor and all(
            each is None or each.dtype != torch.bool for each in args[1]
        )
        if _WAITING & set(op.tags) and not is_by_numbers:
            raise RuntimeError(f"{op} waits for the device")
        result = op(*args, **(kwargs or {}))
        if not op.is_view:
            self.calls.append((op, args, kwargs or {}, result))
        return result

    def replay(self):
        with torch.no_grad():
            for op, args, kwargs, kept in self.calls:
                for old, new in zip(
                    tree_leaves(kept), tree_leaves(op(*args, **kwargs)), strict=True
                ):
                    if isinstance(new, torch.Tensor) and old.data_ptr() != new.data_ptr():
                        old.data.copy_(new)


class _NoCopies(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        is_upload = function.__name__ in ("tensor", "as_tensor", "new_tensor")
        if is_upload or function.__name__ in ("numpy", "tolist", "cpu"):
            raise RuntimeError(f"{function.__name__} waits for the device")
        return function(*args, **(kwargs or {}))


class RecordedGraphs:
    def __init__(self):
        self.n_captures = self.n_replays = 0

    def capture(self, work):
        with _NoCopies(), _Recording() as recording:
            results = work()
        self.n_captures += 1

        def replay():
            self.n_replays += 1
            recording.replay()

        return replay, results

    @contextmanager
    def forbidding_reads(self):
        with _NoCopies(), _Recording():
            yield

    generator_state = staticmethod(torch.get_rng_state)
    set_generator_state = staticmethod(torch.set_rng_state)


def use_stand_in(monkeypatch, free_bytes=2**33):
    """Every later torch backend has a queue. Returns the graphs, which count their replays."""
    graphs = RecordedGraphs()
    queue = functools.cached_property(lambda self: Queue("cpu", graphs))
    queue.__set_name__(TorchBackend, "queue")
    monkeypatch.setattr(TorchBackend, "queue", queue)
    monkeypatch.setattr(TorchBackend, "free_bytes", lambda self: free_bytes)
    return graphs
