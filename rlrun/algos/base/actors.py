"""The random policy of the on-policy and the offline algorithms."""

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
