"""Each op in torch. Autograd finds the gradients, and so checks those of the fast backend."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlrun.backends.torch import items

_HIGHEST_UNIFORM = 1 - 2**-53  # rounding to float32 may have made it 1


def _take(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(1, index.long())


def _clip(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """At a bound the gradient passes. torch.clamp's does or does not, by torch's version."""
    raised = torch.where(x < low, low, x)
    return torch.where(raised > high, high, raised)


def _sample(weights: Tensor, uniform: Tensor) -> Tensor:
    """Inverts each row's distribution at its `uniform`. NumPy is quicker on so few numbers."""
    running = weights.numpy(force=True).cumsum(axis=1, dtype=np.float64)
    level = (
        np.minimum(uniform.numpy(force=True), _HIGHEST_UNIFORM, dtype=np.float64) * running[:, -1:]
    )
    picked = (running <= level).sum(axis=1, keepdims=True, dtype=np.float32)
    return torch.from_numpy(picked).to(weights.device)


def sample_unread(weights: Tensor, uniform: Tensor) -> Tensor:
    """The same, where the numbers must stay on their device."""
    running = weights.detach().double().cumsum(1)
    level = uniform.double().clamp(max=_HIGHEST_UNIFORM) * running[:, -1:]
    return (running <= level).sum(1, keepdim=True).float()


def _quantile_huber(quantiles: Tensor, samples: Tensor) -> Tensor:
    count = quantiles.shape[1]
    fractions = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    own, given = torch.broadcast_tensors(quantiles[:, :, None], samples.detach()[:, None])
    weight = torch.where(given < own, 1 - fractions, fractions)
    loss = weight * functional.smooth_l1_loss(own, given, reduction="none")
    return loss.sum((1, 2))[:, None] / samples.shape[1]


def _take_block(size: int, x: Tensor, index: Tensor) -> Tensor:
    return x.gather(1, index.long() * size + torch.arange(size, device=x.device))


# These take the node's `detail` first.
VALUES_WITH_DETAIL: dict[str, Callable[..., Tensor]] = {
    "attention": items.attention,
    "columns": lambda span, x: x[:, span[0] : span[1]],
    "rows": lambda span, x: x[span[0] : span[1]],
    "block_sums": lambda size, x: x.unflatten(1, (-1, size)).sum(2),
    "take_block": _take_block,
}

VALUES: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "subtract": torch.sub,
    "multiply": torch.mul,
    "divide": torch.div,
    "greater": lambda a, b: torch.gt(a, b).float(),
    "minimum": torch.minimum,
    "maximum": torch.maximum,
    "clip": _clip,
    "where": lambda condition, a, b: torch.where(condition.bool(), a, b),
    "exp": torch.exp,
    "log": torch.log,
    "sqrt": torch.sqrt,
    "tanh": torch.tanh,
    "softplus": functional.softplus,
    "huber": lambda x: functional.smooth_l1_loss(x, torch.zeros_like(x), reduction="none"),
    "stop_gradient": Tensor.detach,
    "sum": lambda x: x.sum(1, keepdim=True),
    "mean": lambda x: x.mean((0, 1), keepdim=True),
    "argmax": lambda x: x.argmax(1, keepdim=True).float(),
    "take": _take,
    "sort": lambda x: x.detach().sort(1).values,
    "quantile_huber": _quantile_huber,
    "sample": _sample,
    "log_softmax": lambda x: x.log_softmax(1),
    "concat": lambda *parts: torch.cat(parts, 1),
    **items.MOVES,
}
