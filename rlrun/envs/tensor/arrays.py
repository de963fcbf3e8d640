"""Passes arrays between a simulator's library and NumPy. It imports no such library itself."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

_DLPACK_CUDA = 2


def is_tensor(value: object) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, Mapping | tuple):
        for part in tree.values() if isinstance(tree, Mapping) else tree:
            yield from leaves(part)
    else:
        yield tree


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """Dicts and tuples like those of `tree`, with each leaf changed."""
    if isinstance(tree, Mapping):
        return {key: mapped(change, part) for key, part in tree.items()}
    return tuple(mapped(change, part) for part in tree) if isinstance(tree, tuple) else change(tree)


def device_of(tensor: Any) -> str:
    """As torch would name it."""
    kind, index = tensor.__dlpack_device__()
    return f"cuda:{index}" if kind == _DLPACK_CUDA else "cpu"


def to_numpy(tensor: Any) -> np.ndarray:
    """On the CPU, it shares the tensor's memory."""
    return tensor.numpy(force=True) if _is_torch(tensor) else np.asarray(tensor)


def like(example: Any, array: Any) -> Any:
    """A NumPy array or a torch tensor, in the library and on the device of `example`."""
    if _is_torch(example):
        return sys.modules["torch"].as_tensor(array, device=example.device)
    library = example.__array_namespace__()
    return library.from_dlpack(array) if is_tensor(array) else library.asarray(array)


def seed_gpus(seed: int) -> None:
    """A sandbox holds torch's generator for the CPU alone."""
    if torch := sys.modules.get("torch"):
        torch.cuda.manual_seed_all(seed)


def keeping_gpu_generator(device: str) -> AbstractContextManager[None]:
    """Whatever is drawn or seeded inside it, torch's generator there goes on as before."""
    torch = sys.modules.get("torch")
    return torch.random.fork_rng([device]) if torch and device != "cpu" else nullcontext()


def _is_torch(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


class Host:
    """Has the methods by which a backend takes tensors to its device, for NumPy."""

    def keep(self, array: np.ndarray, rows: int | None = None) -> Any:
        return array

    def adopt(self, given: Any) -> Any:
        return to_numpy(given)

    def release(self, array: Any) -> Any:
        return array
