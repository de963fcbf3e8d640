"""Log-probabilities and entropies of actions. Each result has shape (B,)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)

# Its probability is exactly 0, and unlike -inf it leaves 0 * log(0) and its gradient finite.
_ILLEGAL = -1e30


def categorical(
    logits: Tensor, mask: Tensor | None, counts: list[int], action: Tensor
) -> tuple[Tensor, Tensor]:
    """Independent heads of `counts` choices, side by side. Returns log-probability and entropy."""
    if mask is not None:
        logits = logits.masked_fill(~mask, _ILLEGAL)
    heads = [head.log_softmax(dim=1) for head in logits.split(counts, dim=1)]
    taken = [head.gather(1, action[:, index, None]) for index, head in enumerate(heads)]
    log_probs = torch.cat(heads, dim=1)
    return torch.cat(taken, dim=1).sum(dim=1), -(log_probs.exp() * log_probs).sum(dim=1)


def gaussian(mean: Tensor, log_std: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """One `log_std` for all states. Returns log-probability and entropy."""
    entropy = (log_std + 0.5 + _LOG_SQRT_2PI).sum().expand(len(mean))
    return _log_density((action - mean) / log_std.exp(), log_std), entropy


def squashed_gaussian(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The action tanh(mean + std * noise), and its log-probability."""
    raw = mean + log_std.exp() * noise
    # log(1 - tanh(x)^2), in a form that stays exact where tanh saturates.
    log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
    return raw.tanh(), _log_density(noise, log_std) - log_slope.sum(dim=1)


def _log_density(standard: Tensor, log_std: Tensor) -> Tensor:
    return (-0.5 * standard.square() - log_std - _LOG_SQRT_2PI).sum(dim=1)
