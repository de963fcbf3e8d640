"""The torch backend: its learner, its device and its global settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rlrun.backend import Backend
from rlrun.backends.torch.graph_learner import TorchGraphLearner
from rlrun.errors import ConfigError, RunError
from rlrun.nn.learner import TracedAlgorithm
from rlrun.spaces.spaces import Spaces


class TorchBackend(Backend):
    """Any network, on any device."""

    name = "torch"

    def learner(self, algo: TracedAlgorithm, spaces: Spaces, seed: int) -> TorchGraphLearner:
        return TorchGraphLearner(algo, spaces, seed, self.device)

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
                "The GPU is out of memory. Lower algo.batch_size, run fewer jobs on that GPU, "
                "or use device=cpu."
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
