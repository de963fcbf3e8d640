"""`critic_warmup`: new critics learn for a while before an actor that is good already may move."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from rlrun.experience.samplers.uniform import Batch
from rlrun.nn import ops
from rlrun.nn.graph import Operand, Tensor, active_graph
from rlrun.nn.networks import Network

_LAST_TIE = 1e-3  # its weight at the end of the warm-up, as a share of its first

Method = TypeVar("Method", bound=Callable[..., Any])


def actor_share(steps: int, critic_warmup: int | None) -> float:
    """The share of the learning rate that the actor gets, after `steps` of learning.

    It is 0 for the first fifth of the warm-up, and rises to 1 over the rest.
    """
    if not critic_warmup:
        return 1.0
    return min(1.0, max(0.0, (5 * steps / critic_warmup - 1) / 4))


def sparing_the_actor(algo: Any, step: int, batch: Batch[np.ndarray], method: Method) -> Method:
    """A traced `method` of an off-policy algorithm, as it is to run at this step.

    During the warm-up, all but the critics learn at a share of their rate, and the actor is tied
    to `first_model`. Critics that have seen only one policy's actions are wrong about others, and
    a free actor would find just those.
    """
    share = actor_share(step - algo.first_learning_step, algo.critic_warmup)
    if share == 1:
        return method
    spared = _spared(cast(Any, method).__func__)
    return cast(Method, lambda *more: algo.learner.call(spared, (share, batch, *more), {}))


@functools.cache  # a learner knows its programs by their functions
def _spared(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def spared(algo: Any, share: Tensor, batch: Batch[Tensor], *arguments: Any) -> Any:
        def adjust(network: Network, loss: Tensor, lr: Operand) -> tuple[Tensor, Operand]:
            loss = loss + _tie(algo, batch, share) if network is algo.model else loss
            return loss, lr if network is algo.critics else share * lr

        active_graph().adjust_step = adjust
        return method(algo, *arguments)

    return spared


def _tie(algo: Any, batch: Batch[Tensor], share: Tensor) -> Tensor:
    """As in TD3+BC, the size of the critics' values sets its weight."""
    action = [] if algo.learner.spaces.actions.counts else [batch.action]
    size = ops.mean(ops.abs(algo.critics.q1(batch.obs, *action)))
    drift = algo.model.actor(batch.obs) - ops.stop_gradient(algo.first_model.actor(batch.obs))
    return ops.stop_gradient(size * ops.exp(share * math.log(_LAST_TIE))) * ops.mean(drift**2)
