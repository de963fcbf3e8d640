"""Devices, threads and memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rlrun.errors import ConfigError


def pick_device(wanted: str, worth_a_gpu: bool) -> str:
    if wanted == "auto":
        return "cuda" if worth_a_gpu and torch.cuda.is_available() else "cpu"
    if wanted != "cpu":
        found = torch.cuda.device_count()
        if int(wanted.partition(":")[2] or 0) >= found:
            why = "" if torch.version.cuda else ", because this build of torch has no CUDA"
            raise ConfigError(
                f"device={wanted}, but torch finds {found} GPUs{why}. Use device=cpu."
            )
    return wanted


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """glibc hands a wide layer's activations back to the system after each update, and faults
    them in again for the next. Once it has seen a block this large freed, it keeps them."""
    torch.empty(30_000_000, dtype=torch.uint8)
