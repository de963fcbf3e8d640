"""What the algorithms with an actor share: its random policy, and its start from another run's."""

from rlrun.nn import Categorical, Gaussian, Network, Tensor, ops
from rlrun.nn.distributions import Mixed
from rlrun.nn.networks import Observation
from rlrun.spaces.actions import Actions

RandomPolicy = Categorical | Gaussian | Mixed


def random_policy(
    model: Network, actions: Actions, obs: Observation, mask: Tensor | None, squash_mean: bool
) -> RandomPolicy:
    """The model's `actor` gives the logits and then the means, and its `log_std` the deviations.

    With `squash_mean`, tanh keeps the means within the bounds, if all of those are finite.
    """
    out, n_logits = model.actor(obs), sum(actions.counts)
    if not actions.has_reals:
        return Categorical(out, mask, actions.counts)
    means = ops.columns(out, n_logits, out.width)
    is_squashed = squash_mean and not actions.unbounded
    reals = Gaussian(ops.tanh(means) if is_squashed else means, model.log_std())
    if not n_logits:
        return reals
    return Mixed(Categorical(ops.columns(out, 0, n_logits), mask, actions.counts), reals)


def actor_share(steps: int, critic_warmup: int | None) -> float:
    """The share of the learning rate that the actor gets, after `steps` of learning.

    It is 0 for the first fifth of the warm-up, and rises to 1 over the rest.
    """
    if not critic_warmup:
        return 1.0
    return min(1.0, max(0.0, (5 * steps / critic_warmup - 1) / 4))
