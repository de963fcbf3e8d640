"""What the rest of rlrun asks of a backend. Those in `backends/` override what they do better."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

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

    def working(self) -> AbstractContextManager[None]:
        """Wraps all that it does, with any global settings that it needs."""
        return nullcontext()

    def gpu(self) -> str | None:
        """Its name, for run.json."""
        return None
