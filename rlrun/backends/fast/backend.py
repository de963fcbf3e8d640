"""The fast backend's parts. Each is imported when it is asked for, since that loads its kernels."""

import functools
from typing import Any, cast

from rlrun.backend import Backend
from rlrun.envs.batch import Envs
from rlrun.experience.collector import Agent, Collector
from rlrun.experience.returns import ReturnFunctions
from rlrun.experience.samplers.priorities import PrioritizedSampler
from rlrun.experience.samplers.uniform import Sampler
from rlrun.nn.learner import GraphLearner, TracedAlgorithm
from rlrun.spaces.spaces import Spaces


class FastBackend(Backend):
    """Compiled code on the CPU."""

    name = "fast"

    @staticmethod
    def preload() -> None:
        """Loads the usual kernels, for a process that forks many runs."""
        from rlrun.backends.fast.collect import compiled, python  # noqa: F401
        from rlrun.backends.fast.runtime.jit import load_all
        from rlrun.backends.fast.samplers import uniform  # noqa: F401

        load_all()

    def learner(self, algo: TracedAlgorithm, spaces: Spaces, seed: int) -> GraphLearner[Any]:
        from rlrun.backends.fast.learner import FastLearner

        return FastLearner(algo, spaces, seed)

    def collector(self, envs: Envs, agent: Agent) -> Collector:
        if not isinstance(agent.exploration.policy.learner, GraphLearner):
            return super().collector(envs, agent)
        if envs.is_python:
            from rlrun.backends.fast.collect.python import FastPythonCollector

            return FastPythonCollector(envs, agent)
        from rlrun.backends.fast.collect.compiled import CompiledCollector

        return CompiledCollector(cast(Any, envs), agent)

    def uniform_sampler(self) -> type[Sampler]:
        from rlrun.backends.fast.samplers.uniform import FastSampler

        return FastSampler

    def prioritized_sampler(self) -> type[PrioritizedSampler]:
        from rlrun.backends.fast.samplers.priorities import FastPrioritizedSampler

        return FastPrioritizedSampler

    @staticmethod
    @functools.cache  # a small update would notice the import
    def returns() -> ReturnFunctions:
        from rlrun.backends.fast.kernels.returns import RETURNS

        return RETURNS
