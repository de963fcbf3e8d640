"""Devices, threads and memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rlrun.errors import ConfigError, RunError


def pick_device(wanted: str, worth_a_gpu: bool) -> str:
    """The device for the `device` key. Refuses a GPU that is not there."""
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


def gpu_name(device: str) -> str:
    cudnn = torch.backends.cudnn.version()
    return f"{torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}, cuDNN {cudnn}"


@contextmanager
def working(threads: int) -> Iterator[None]:
    """Changes torch's global settings, and puts them back for the program around rlrun."""
    cudnn = torch.backends.cudnn
    before = torch.get_num_threads(), cudnn.deterministic, cudnn.benchmark
    torch.set_num_threads(threads)
    # Left to choose, cuDNN adds up a convolution's gradients in a different order each time.
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    except torch.OutOfMemoryError:
        raise RunError(
            "The GPU is out of memory. Lower algo.batch_size, run fewer jobs on that GPU, "
            "or use device=cpu."
        ) from None
    finally:
        torch.set_num_threads(before[0])
        cudnn.deterministic, cudnn.benchmark = before[1:]


def keep_freed_memory() -> None:
    """glibc hands a wide layer's activations back to the system after each update, and faults
    them in again for the next. Once it has seen a block this large freed, it keeps them."""
    torch.empty(30_000_000, dtype=torch.uint8)
