"""What the rest of rlrun asks of a backend. Those in `backends/` override what they do better."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rlrun.envs.batch import Envs
from rlrun.experience.collector import Agent, Collector, PythonCollector
from rlrun.experience.returns import ReturnFunctions
from rlrun.experience.samplers.priorities import PrioritizedSampler
from rlrun.experience.samplers.uniform import Sampler
from rlrun.nn.learner import GraphLearner, TracedAlgorithm
from rlrun.spaces.spaces import Spaces


@dataclass(frozen=True)
class Backend:
    """Where the maths runs, and why there. This one is plain NumPy, and has no networks."""

    name: ClassVar[str] = "numpy"

    reason: str
    device: str = "cpu"
    threads: int = 1

    @property
    def pays_for_each_op(self) -> bool:
        """Whether it calls a graph's ops one by one."""
        return False

    def learner(self, algo: TracedAlgorithm, spaces: Spaces, seed: int) -> GraphLearner[Any]:
        raise NotImplementedError

    def collector(self, envs: Envs, agent: Agent) -> Collector:
        return PythonCollector(envs, agent)

    def uniform_sampler(self) -> type[Sampler]:
        return Sampler

    def prioritized_sampler(self) -> type[PrioritizedSampler]:
        return PrioritizedSampler

    def returns(self) -> ReturnFunctions:
        return ReturnFunctions()

    def free_bytes(self) -> int | None:
        """On its device. None if it works in the host's memory."""
        return None

    def keep(self, array: np.ndarray, rows: int | None = None) -> Any:
        """An array to use in place of this one, which is on the device if there is one. With
        `rows`, only so many hold anything but zeros."""
        return array

    def adopt(self, given: Any) -> Any:
        """The handle of a copy of a tensor that an env has given. It takes a device."""
        raise NotImplementedError

    def release(self, array: Any) -> Any:
        """A torch tensor with the values of a handle, for an env. It takes a device."""
        raise NotImplementedError

    def submit(self) -> None:
        """Has the device start on all that it has been given."""

    def working(self) -> AbstractContextManager[None]:
        """Wraps all that it does, with any global settings that it needs."""
        return nullcontext()

    def gpu(self) -> str | None:
        """Its name, for run.json."""
        return None
