"""The base of the replay algorithms whose actor climbs its critics' values."""

import math
from dataclasses import dataclass

from rlrun.algos.base.actors import actor_share
from rlrun.algos.base.deep import Widths
from rlrun.algos.base.off_policy import ReplayAlgorithm
from rlrun.core.arguments import CountOrZero
from rlrun.nn import Network, Optimizer, Target, Tensor, ops
from rlrun.nn.networks import Observation

_LAST_ANCHOR = 1e-3  # its weight at the end of the warm-up, as a share of its first


@dataclass(kw_only=True)
class ActorCritic(ReplayAlgorithm):
    """It can spare an actor that is good already, while new critics warm up."""

    critic_hidden: Widths | None = None  # null: as `hidden`
    critic_warmup: CountOrZero | None = None

    def build_actor(self, model: Network, beta1: float = 0.9) -> None:
        self.model = model
        self.actor_optimizer = Optimizer(model, self.max_grad_norm, beta1=beta1)
        if self.critic_warmup:
            self.first_model = Target(model)

    def warmup_share(self, step: int) -> float | None:
        """How far the actor has been let go, from 0 to 1. None once it is free."""
        share = actor_share(step - self.first_learning_step, self.critic_warmup)
        return share if share < 1 else None

    def improve_actor(
        self, loss: Tensor, obs: Observation, value: Tensor, lr: Tensor, share: Tensor | None
    ) -> None:
        """One step down `loss`. During the warm-up, the actor is also tied to its first weights.

        Critics that have seen only one policy's actions are wrong about others, and a free actor
        would find just those. As in TD3+BC, the size of their `value` sets that of the tie.
        """
        if share is not None:
            drift = self.model.actor(obs) - ops.stop_gradient(self.first_model.actor(obs))
            weight = ops.mean(ops.abs(value)) * ops.exp(share * math.log(_LAST_ANCHOR))
            loss, lr = loss + ops.stop_gradient(weight) * ops.mean(drift**2), lr * share
        self.actor_optimizer.minimize(loss, lr)
