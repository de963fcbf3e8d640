"""The base of the algorithms that learn from recorded data alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from rlrun.algos.base.algorithm import Cadence
from rlrun.algos.base.deep import DeepAlgorithm
from rlrun.core.arguments import Count
from rlrun.nn import Network, Optimizer, Parameter, Tensor
from rlrun.nn.distributions import RandomPolicy, random_policy
from rlrun.nn.networks import Observation
from rlrun.spaces.spaces import Spaces


@dataclass(kw_only=True)
class OfflineAlgorithm(DeepAlgorithm):
    """Its buffer holds the data, and each step of the run is one gradient step."""

    changeable: ClassVar[Sequence[str]] = ("batch_size",)

    needs_rewards: ClassVar[bool] = True
    """Whether the data must say what each action led to."""

    batch_size: Count
    squash_mean: bool = True

    def cadence(self, n_envs: int) -> Cadence:
        return Cadence(period=1, memory=1, memory_key="data")

    def build(self, spaces: Spaces) -> None:
        self._actions = actions = spaces.actions
        n_reals = actions.size - actions.n_choices
        self.model = Network(
            actor=self.mlp(sum(actions.counts) + n_reals),
            log_std=Parameter(n_reals, -1.0) if n_reals else None,
        )
        self.actor_optimizer = Optimizer(self.model, self.max_grad_norm)

    def policy(self, obs: Observation, mask: Tensor | None) -> RandomPolicy:
        return random_policy(self.model, self._actions, obs, mask, self.squash_mean)
