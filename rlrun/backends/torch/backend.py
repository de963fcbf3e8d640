"""The torch backend: its learner, its device and its global settings."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from rlrun.backend import Backend
from rlrun.backends.torch.device.arrays import DeviceArray
from rlrun.backends.torch.device.capture import Graphs
from rlrun.backends.torch.device.launch import torch_type
from rlrun.backends.torch.device.queue import Queue
from rlrun.backends.torch.graph_learner import TorchGraphLearner
from rlrun.errors import ConfigError, RunError
from rlrun.nn.learner import TracedAlgorithm
from rlrun.spaces.spaces import Spaces


class TorchBackend(Backend):
    """Any network, on any device."""

    name = "torch"

    def learner(self, algo: TracedAlgorithm, spaces: Spaces, seed: int) -> TorchGraphLearner:
        return TorchGraphLearner(algo, spaces, seed, self.queue)

    @functools.cached_property
    def queue(self) -> Queue | None:
        """On a GPU, all work goes through it."""
        return None if self.device == "cpu" else Queue(self.device, Graphs(self.device))

    @property
    def pays_for_each_op(self) -> bool:
        return True  # a GPU too, for each value that the host keeps from acting is a read

    def free_bytes(self) -> int | None:
        if not self.queue:
            return None
        unused = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + unused

    def keep(self, array: np.ndarray, rows: int | None = None) -> Any:
        if not (self.queue and array.size):
            return array
        tensor = torch.zeros(array.shape, dtype=torch_type(array.dtype), device=self.device)
        tensor[:rows] = torch.from_numpy(array[:rows])
        return DeviceArray.of(self.queue, tensor, lasting=True)

    def adopt(self, given: Any) -> Any:
        assert self.queue
        tensor = given.detach() if isinstance(given, torch.Tensor) else from_dlpack(given)
        return DeviceArray.of(self.queue, tensor.to(self.device, copy=True))

    def release(self, array: Any) -> Any:
        assert self.queue
        if not isinstance(array, DeviceArray):
            return torch.tensor(array, device=self.device)
        return array.tensor.clone() if array.value.lasting else array.tensor.contiguous()

    def submit(self) -> None:
        if self.queue:
            self.queue.submit()

    def gpu(self) -> str | None:
        if self.device == "cpu":
            return None
        name, cudnn = torch.cuda.get_device_name(self.device), torch.backends.cudnn.version()
        return f"{name}, CUDA {torch.version.cuda}, cuDNN {cudnn}"

    @contextmanager
    def working(self) -> Iterator[None]:
        """Changes torch's global settings, and puts them back for the program around rlrun."""
        cudnn = torch.backends.cudnn
        before = torch.get_num_threads(), cudnn.deterministic, cudnn.benchmark
        torch.set_num_threads(self.threads)
        # Left to choose, cuDNN adds up a convolution's gradients in a different order each time.
        cudnn.deterministic, cudnn.benchmark = True, False
        try:
            yield
        except torch.OutOfMemoryError:
            raise RunError(
                "The GPU is out of memory. Lower algo.batch_size or n_envs, run fewer jobs on that "
                "GPU, or use device=cpu."
            ) from None
        finally:
            torch.set_num_threads(before[0])
            cudnn.deterministic, cudnn.benchmark = before[1:]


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
