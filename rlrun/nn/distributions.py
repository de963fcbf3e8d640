"""Distributions over actions. An algorithm's `policy` returns one.

Actions have shape (batch, size): choices counted from 0, or reals scaled to [-1, 1]. Noise has
that shape too, and is uniform for choices and standard normal for reals. Log-probabilities and
entropies are columns, of shape (batch, 1).
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from rlrun.errors import ConfigError
from rlrun.nn import ops
from rlrun.nn.graph import Operand, Tensor, as_tensor, record
from rlrun.nn.networks import Network, Observation
from rlrun.spaces.actions import Actions

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Distribution(ABC):
    """How a policy turns a network's outputs into actions."""

    @abstractmethod
    def mode(self) -> Tensor:
        """The action that evaluation and the exported policy take."""

    @abstractmethod
    def sample(self, noise: Tensor) -> Tensor:
        """The action that training takes."""


class Greedy(Distribution):
    """Always the legal choice with the highest score.

    For MultiDiscrete and MultiBinary actions, `counts` is `spaces.actions.counts`: how many of
    the columns belong to each of the independent heads.
    """

    def __init__(
        self, scores: Tensor, mask: Tensor | None = None, counts: Sequence[int] | None = None
    ) -> None:
        self.scores = ops.masked(scores, mask, -math.inf)
        self.counts = list(counts or [scores.width])
        if sum(self.counts) != scores.width:
            raise ConfigError(f"The counts {self.counts} do not add up to {scores.width} columns.")

    def mode(self) -> Tensor:
        return ops.concat(*map(ops.argmax, self._heads(self.scores)))

    def sample(self, noise: Tensor) -> Tensor:
        return self.mode()

    def _heads(self, x: Tensor) -> list[Tensor]:
        edges = itertools.pairwise([0, *itertools.accumulate(self.counts)])
        return [ops.columns(x, start, stop) for start, stop in edges]


class Categorical(Greedy):
    """Each legal choice, with a probability in proportion to exp(logit)."""

    def __init__(
        self, logits: Tensor, mask: Tensor | None = None, counts: Sequence[int] | None = None
    ) -> None:
        super().__init__(logits, mask, counts)
        if as_tensor(logits).op == "exp" and logits.inputs[0].op == "log_softmax":
            raise ConfigError("Categorical takes logits, and not probabilities. Drop ops.softmax.")
        masks = [None] * len(self.counts) if mask is None else self._heads(mask)
        self._log_probs = list(map(ops.log_softmax, self._heads(logits), masks))

    def sample(self, noise: Tensor) -> Tensor:
        heads = self._paired_with(noise)
        return ops.concat(*(record("sample", [ops.exp(p), u], p.rows, 1) for p, u in heads))

    def log_prob(self, action: Tensor) -> Tensor:
        """The log-probability of each row's action."""
        return ops.sum(ops.concat(*itertools.starmap(ops.take, self._paired_with(action))))

    def entropy(self) -> Tensor:
        """The entropy of each row, summed over the heads."""
        log_probs = ops.concat(*self._log_probs)
        return -ops.sum(ops.exp(log_probs) * log_probs)

    def _paired_with(self, x: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each head's log-probabilities, with that head's column of `x`."""
        wanted = self.scores.shape[0], len(self.counts)
        if as_tensor(x).shape != wanted:
            raise ConfigError(f"This distribution needs shape {wanted} here, and got {x.shape}.")
        return [(head, ops.columns(x, at, at + 1)) for at, head in enumerate(self._log_probs)]


class Gaussian(Distribution):
    """Independent normal distributions, one for each dimension of the action."""

    def __init__(self, mean: Tensor, log_std: Operand) -> None:
        self.mean = as_tensor(mean)
        self.log_std = as_tensor(log_std)
        if self.log_std.width != self.mean.width:
            self.log_std = ops.concat(*[self.log_std] * self.mean.width)

    def mode(self) -> Tensor:
        return self.mean

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + ops.exp(self.log_std) * noise

    def log_prob(self, action: Tensor) -> Tensor:
        """The log-density of each row's action."""
        standard = (action - self.mean) / ops.exp(self.log_std)
        return ops.sum(-0.5 * standard**2 - (self.log_std + _LOG_SQRT_2PI))

    def entropy(self) -> Tensor:
        """The entropy of each row, summed over the dimensions."""
        return ops.sum(self.log_std + (0.5 + _LOG_SQRT_2PI))


class Mixed(Distribution):
    """Independent choices and reals, for Dict and Tuple actions. The choices come first."""

    def __init__(self, choices: Categorical, reals: Gaussian) -> None:
        self.choices, self.reals = choices, reals

    def mode(self) -> Tensor:
        return ops.concat(self.choices.mode(), self.reals.mode())

    def sample(self, noise: Tensor) -> Tensor:
        uniform, normal = self._split(noise)
        return ops.concat(self.choices.sample(uniform), self.reals.sample(normal))

    def log_prob(self, action: Tensor) -> Tensor:
        """The log-probability of each row's choices, plus the log-density of its reals."""
        chosen, reals = self._split(action)
        return self.choices.log_prob(chosen) + self.reals.log_prob(reals)

    def entropy(self) -> Tensor:
        """The entropy of each row, summed over all parts."""
        return self.choices.entropy() + self.reals.entropy()

    def _split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        heads = len(self.choices.counts)
        return ops.columns(x, 0, heads), ops.columns(x, heads, x.width)


def choices_of(distribution: Distribution) -> Greedy | None:
    """The part of a distribution that picks among choices, if it has one."""
    if isinstance(distribution, Mixed):
        return distribution.choices
    return distribution if isinstance(distribution, Greedy) else None


class SquashedGaussian(Distribution):
    """The tanh of a `Gaussian`, which keeps actions within their bounds."""

    def __init__(self, mean: Tensor, log_std: Operand) -> None:
        self._normal = Gaussian(mean, log_std)

    def mode(self) -> Tensor:
        return ops.tanh(self._normal.mode())

    def sample(self, noise: Tensor) -> Tensor:
        return ops.tanh(self._normal.sample(noise))

    def log_prob_of_sample(self, noise: Tensor) -> Tensor:
        """The log-density of `sample(noise)`."""
        minus_twice = -2 * self._normal.sample(noise)
        # log(1 - tanh(x)^2) = log(4) - 2x - 2 softplus(-2x), which stays exact where tanh is flat.
        log_slope = minus_twice - 2 * ops.softplus(minus_twice)
        constant = _LOG_SQRT_2PI + math.log(4)
        return ops.sum(-0.5 * noise**2 - constant - self._normal.log_std - log_slope)


class NoisyAction(Distribution):
    """A fixed action in [-1, 1], to which training adds normal noise of deviation `std`."""

    def __init__(self, action: Tensor, std: Operand) -> None:
        self._action, self._std = as_tensor(action), std

    def mode(self) -> Tensor:
        return self._action

    def sample(self, noise: Tensor) -> Tensor:
        return ops.clip(self._action + noise * self._std, -1, 1)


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
