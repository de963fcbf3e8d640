"""All that needs CUDA itself, so that the tests can put a stand-in in its place."""

import functools
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


class Graphs:
    """Captures CUDA graphs on one device."""

    def __init__(self, device: str) -> None:
        self._device = torch.device(device)

    @functools.cached_property
    def _stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self._device)

    def capture(self, work: Callable[[], list[Tensor]]) -> tuple[Callable[[], None], list[Tensor]]:
        """Records the work without doing it. Returns what replays it, and where its results go."""
        graph = torch.cuda.CUDAGraph()
        with (
            torch.cuda.device(self._device),
            torch.cuda.stream(torch.cuda.current_stream()),  # a failed capture leaves its own set
            torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
        ):
            results = work()
        return graph.replay, results

    @contextmanager
    def forbidding_reads(self) -> Iterator[None]:
        """Inside it, an op that waits for the device raises a RuntimeError."""
        usual = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # torch calls this a prototype
            torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(usual)

    def generator_state(self) -> Tensor:
        return torch.cuda.get_rng_state(self._device)

    def set_generator_state(self, state: Tensor) -> None:
        torch.cuda.set_rng_state(state, self._device)
